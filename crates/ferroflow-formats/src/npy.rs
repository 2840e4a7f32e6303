//! NumPy's `.npy` files, versions 1 to 3.
//!
//! Any byte order and Fortran order are read, and `U` strings become UTF-8. Strings are written as `S`, which cannot
//! keep zero bytes at their ends. Object arrays are pickles, which only [`read_content`] takes, and only as data.
//!
//! ```
//! use ferroflow_formats::{RawArray, npy};
//!
//! let words = RawArray::from_strings(vec![2], vec![b"to".to_vec(), b"and fro".to_vec()])?;
//! assert_eq!(npy::decode(&npy::encode(&words)?)?, words);
//! # Ok::<(), ferroflow_formats::Error>(())
//! ```

use std::borrow::Cow;
use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use crate::array::{element_count, offsets, unpadded};
use crate::error::{ensure, error, in_file};
use crate::{ArrayData, DataType, RawArray, Result, atomic, memory};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const DATA_ALIGNMENT: usize = 64;
/// Strings of width zero take no room in the file, so its length does not bound their number.
const MAX_ZERO_WIDTH_STRINGS: usize = 1 << 16;

const NUMERIC_CODES: [(&str, DataType); 14] = [
    ("b1", DataType::Bool),
    ("i1", DataType::Int8),
    ("i2", DataType::Int16),
    ("i4", DataType::Int32),
    ("i8", DataType::Int64),
    ("u1", DataType::UInt8),
    ("u2", DataType::UInt16),
    ("u4", DataType::UInt32),
    ("u8", DataType::UInt64),
    ("f2", DataType::Float16),
    ("f4", DataType::Float32),
    ("f8", DataType::Float64),
    ("c8", DataType::Complex64),
    ("c16", DataType::Complex128),
];

/// What a file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// Numbers, bools or strings.
    Array(RawArray),
    /// An object array.
    Objects {
        /// Its shape.
        shape: Vec<usize>,
        /// Its objects in row-major order: each number, string, list or array as an array.
        items: Vec<RawArray>,
    },
}

/// Reads the array in a file.
pub fn read(path: impl AsRef<Path>) -> Result<RawArray> {
    read_file(path.as_ref(), read_from)
}

/// As [`read`], and takes an object array too, if its objects are plain data.
pub fn read_content(path: impl AsRef<Path>) -> Result<Content> {
    read_file(path.as_ref(), read_content_from)
}

fn read_file<T>(path: &Path, read: fn(&mut dyn Read, u64) -> Result<T>) -> Result<T> {
    in_file(path, || {
        let mut file = fs::File::open(path)?;
        let len = file.metadata()?.len();
        read(&mut file, len)
    })
}

/// Reads the array in a file's bytes.
pub fn decode(mut bytes: &[u8]) -> Result<RawArray> {
    let len = bytes.len() as u64;
    read_from(&mut bytes, len)
}

/// Writes an array, atomically. Fails for types that NumPy lacks, such as `bfloat16`.
pub fn write(path: impl AsRef<Path>, array: &RawArray) -> Result<()> {
    in_file(path.as_ref(), || {
        let (header, data) = encode_parts(array)?;
        let mut file = atomic::File::create(&path)?;
        file.write_all(&header)?;
        file.write_all(&data)?;
        file.commit()
    })
}

/// The bytes that [`write()`] would write.
pub fn encode(array: &RawArray) -> Result<Vec<u8>> {
    encode_parts(array).map(|(header, data)| [&header, &*data].concat())
}

/// Reads an array from a stream that is known to hold `left` bytes.
pub(crate) fn read_from(input: &mut dyn Read, mut left: u64) -> Result<RawArray> {
    Header::parse(&read_header(input, &mut left)?)?.read_elements(|len| take(input, &mut left, len))
}

pub(crate) fn read_content_from(input: &mut dyn Read, mut left: u64) -> Result<Content> {
    let text = read_header(input, &mut left)?;
    let (header, rest) = (Header::parse(&text)?, memory::bounded(left, 1, usize::MAX)?);
    if header.holds_objects() {
        return crate::objects::decode(&take(input, &mut left, rest)?);
    }
    header.read_elements(|len| take(input, &mut left, len)).map(Content::Array)
}

fn take(input: &mut dyn Read, left: &mut u64, len: usize) -> Result<Vec<u8>> {
    ensure!(len as u64 <= *left, Corrupt, "truncated: {len} more bytes are needed, and {left} remain");
    *left -= len as u64;
    let mut bytes = memory::zeroed(len)?;
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_header(input: &mut dyn Read, left: &mut u64) -> Result<String> {
    let mut take = |len| take(input, left, len);
    ensure!(take(MAGIC.len())? == MAGIC, Corrupt, "not a NumPy array: it lacks the opening magic number");
    let length_bytes = match take(2)?[0] {
        1 => take(2)?,
        2 | 3 => take(4)?,
        version => return Err(error!(Unsupported, "version {version} of the npy format is not supported")),
    };
    let text = take(length_bytes.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte)))?;
    Ok(String::from_utf8_lossy(&text).into())
}

/// The Python dictionary that describes the array.
pub(crate) struct Header<'a> {
    pub descr: &'a str,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl<'a> Header<'a> {
    pub(crate) fn holds_objects(&self) -> bool {
        self.descr.starts_with("|O")
    }

    /// The array, from the number of bytes that it asks `take` for.
    pub(crate) fn read_elements(self, take: impl FnOnce(usize) -> Result<Vec<u8>>) -> Result<RawArray> {
        let Self { descr, fortran_order, shape } = self;
        let big_endian = descr.starts_with('>');
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let (dtype, width) = element_type(code)?;
        let count = element_count(&shape)?;
        ensure!(width > 0 || count <= MAX_ZERO_WIDTH_STRINGS, TooLarge, "it declares {count} strings of width zero");
        let mut bytes = take(memory::bounded(count as u64, width, usize::MAX)?)?;
        if fortran_order && !bytes.is_empty() {
            bytes = to_row_major(&bytes, &shape, width)?;
        }
        if dtype != DataType::String {
            if big_endian {
                dtype.swap_bytes(&mut bytes);
            }
            return RawArray::from_bytes(dtype, shape, bytes);
        }
        let mut strings = memory::with_capacity(count)?;
        for cell in (0..count).map(|index| &bytes[index * width..][..width]) {
            let text = if code.starts_with('U') { Cow::Owned(to_utf8(cell, big_endian)?) } else { cell.into() };
            strings.push(memory::copied(unpadded(&text, 0))?);
        }
        RawArray::from_strings(shape, strings)
    }

    fn parse(text: &'a str) -> Result<Self> {
        const QUOTES: [char; 2] = ['\'', '"'];
        let value =
            |key| Some(text.split_once(key)?.1.strip_prefix(QUOTES)?.trim_start().strip_prefix(':')?.trim_start());
        let structured = value("descr").is_some_and(|descr| descr.starts_with('['));
        ensure!(!structured, Unsupported, "structured arrays are not supported");
        let parse = || {
            let order = value("fortran_order")?;
            let sizes = value("shape")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',').map(str::trim);
            Some(Self {
                descr: value("descr")?.strip_prefix(QUOTES)?.split_once(QUOTES)?.0,
                fortran_order: order
                    .starts_with("True")
                    .then_some(true)
                    .or(order.starts_with("False").then_some(false))?,
                // Python 2 wrote long integers with a suffix.
                shape: (sizes.filter(|size| !size.is_empty()))
                    .map(|size| size.trim_end_matches('L').parse().ok())
                    .collect::<Option<_>>()?,
            })
        };
        parse().ok_or_else(|| {
            error!(Corrupt, "expected `descr`, `fortran_order` and `shape` in the header `{:.200}`", text.trim())
        })
    }
}

/// The type and byte width of a code such as `f4` or `U12`.
fn element_type(code: &str) -> Result<(DataType, usize)> {
    if let Some(&(_, dtype)) = NUMERIC_CODES.iter().find(|(known, _)| *known == code) {
        return Ok((dtype, dtype.fixed_size()?));
    }
    let width = match code.split_at_checked(1) {
        Some(("S", len)) => len.parse().ok(),
        Some(("U", len)) => len.parse::<usize>().ok().and_then(|len| len.checked_mul(4)),
        Some(("O", _)) => {
            return Err(error!(Unsupported, "object arrays are pickles, which are never run; save numbers or strings"));
        }
        _ => None,
    };
    Ok((DataType::String, width.ok_or_else(|| error!(Unsupported, "NumPy's dtype `{code:.20}` is not supported"))?))
}

fn to_row_major(bytes: &[u8], shape: &[usize], width: usize) -> Result<Vec<u8>> {
    let strides: Vec<usize> = (0..shape.len()).map(|axis| width * shape[..axis].iter().product::<usize>()).collect();
    let mut rows = memory::with_capacity(bytes.len())?;
    offsets(shape, &strides).for_each(|offset| rows.extend_from_slice(&bytes[offset..offset + width]));
    Ok(rows)
}

fn to_utf8(utf32: &[u8], big_endian: bool) -> Result<Vec<u8>> {
    let chars = utf32.as_chunks().0.iter().map(|&unit| {
        let point = if big_endian { u32::from_be_bytes(unit) } else { u32::from_le_bytes(unit) };
        char::from_u32(point).ok_or_else(|| error!(Corrupt, "a string holds {point:#x}, which is not a character"))
    });
    chars.collect::<Result<String>>().map(String::into_bytes)
}

/// A file's header and its data, apart so that numbers need no copy.
pub(crate) fn encode_parts(array: &RawArray) -> Result<(Vec<u8>, Cow<'_, [u8]>)> {
    array.check()?;
    let (descr, data) = match &array.data {
        ArrayData::Bytes(bytes) => {
            let known = NUMERIC_CODES.iter().find(|(_, dtype)| *dtype == array.dtype);
            let (code, dtype) =
                known.ok_or_else(|| error!(Unsupported, "NumPy has no {}; cast it first", array.dtype))?;
            (format!("{}{code}", if dtype.size() == Some(1) { '|' } else { '<' }), bytes[..].into())
        }
        ArrayData::Strings(strings) => {
            let width = strings.iter().map(Vec::len).fold(1, usize::max);
            let mut cells = memory::zeroed(memory::bounded(strings.len() as u64, width, usize::MAX)?)?;
            for (cell, string) in cells.chunks_exact_mut(width).zip(strings) {
                cell[..string.len()].copy_from_slice(string);
            }
            (format!("|S{width}"), cells.into())
        }
    };
    let sizes = array.shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    let comma = if array.shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({sizes}{comma}), }}");
    // The limit on rank keeps every header within version 1's 16-bit length.
    let preamble = MAGIC.len() + 4;
    let len = (preamble + text.len() + 1).next_multiple_of(DATA_ALIGNMENT) - preamble;
    let padded = format!("{text:0$}\n", len - 1);
    Ok(([MAGIC, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat(), data))
}
