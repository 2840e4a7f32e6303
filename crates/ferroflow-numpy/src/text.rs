//! Tables of numbers in text files.

use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::str::FromStr;

use ferroflow_core::internal::UNPACKED_BYTES;
use ferroflow_core::{Element, Error};
use ferroflow_formats::{atomic, text};
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::prelude::*;

/// These look like comments, and passing over one would lose its row.
const SPREADSHEET_ERRORS: [&str; 7] = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];

options! {
    /// The keyword arguments of [`loadtxt`]. A delimiter converts into it.
    Loadtxt {
        /// The dtype: real, or `tf::string` for the cells as they are. It is float64 by default.
        dtype: DType = DType::Float64,
        /// What parts the cells of a line; any whitespace by default.
        delimiter: char as some = None,
        /// What starts a comment; `#` by default, and nothing if empty.
        comments: String as into = "#".into(),
        /// The number of lines to pass over at the start.
        skiprows: usize = 0,
        /// The column or columns to read; all by default.
        usecols: TensorOption as tensor = None,
        /// 2 gives a matrix always, and 1 at least a vector. By default axes of size 1 are dropped.
        ndmin: usize = 0,
    }
    from char => delimiter
}

/// The table in a text file, which may start with a byte-order mark and end its lines in LF, CRLF or CR. Numbers may stand
/// in double quotes and before a last delimiter, and blank lines are passed over. A name in `.gz` means gzip.
///
/// # Errors
/// With the file and the line, if a cell is not a number of the dtype or a row has another length.
pub fn loadtxt(fname: impl AsRef<Path>, options: impl Into<Loadtxt>) -> Result<NDArray> {
    read(fname.as_ref(), options.into())
}

fn read(path: &Path, options: Loadtxt) -> Result<NDArray> {
    fn parsed<T: FromStr>(cell: &str) -> Option<T> {
        cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).parse().ok()
    }

    ensure!(options.ndmin <= 2, "loadtxt: ndmin must be 0, 1 or 2, not {}", options.ndmin);
    let table = match options.dtype {
        DType::String => read_cells(path, &options, &|cell| Some(tf::ByteString::from(cell))),
        DType::UInt64 => read_cells(path, &options, &parsed::<u64>),
        dtype if dtype.is_floating() => read_cells(path, &options, &parsed::<f64>),
        dtype if dtype.is_complex() => Err(error!(Unimplemented, "loadtxt: {dtype} is not supported")),
        dtype => {
            let magnitude_bits =
                if dtype == DType::Bool { 1 } else { 8 * dtype.size() - usize::from(!dtype.is_unsigned()) };
            let least = if dtype.is_integer() && !dtype.is_unsigned() { -1 } else { 0 };
            read_cells(path, &options, &|cell| {
                parsed::<i64>(cell).filter(|n| (least..=0).contains(&(n >> magnitude_bits)))
            })
        }
    };
    let table = table?.astype(options.dtype)?;
    if options.ndmin == 2 { Ok(table) } else { crate::shapes::at_least(&np::squeeze(table, ())?, options.ndmin) }
}

/// Whether a file's name asks for gzip, which is how NumPy tells.
fn is_gzip(path: &Path) -> Result<bool> {
    match path.extension().and_then(|suffix| suffix.to_str()) {
        Some(suffix @ ("bz2" | "xz" | "lzma")) => Err(error!(Unimplemented, "{suffix} is not supported; use .gz")),
        suffix => Ok(suffix == Some("gz")),
    }
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    if !is_gzip(path)? {
        return Ok(std::fs::read(path)?);
    }
    let (limit, mut text) = (UNPACKED_BYTES.get(), Vec::new());
    MultiGzDecoder::new(std::fs::File::open(path)?).take((limit as u64).saturating_add(1)).read_to_end(&mut text)?;
    if text.len() > limit {
        return Err(error!(ResourceExhausted, "it unpacks to more than max_unpacked_bytes, which is {limit}"));
    }
    Ok(text)
}

fn read_cells<T: Element>(path: &Path, options: &Loadtxt, parse: &dyn Fn(&str) -> Option<T>) -> Result<NDArray> {
    let placed =
        |error: Error, line: &str| Error::new(error.kind(), format!("{}{line}: {}", path.display(), error.message()));
    let columns = options.usecols.clone().map(|columns| integers("usecols", &array(columns)?)).transpose()?;
    let (mut values, mut rows, mut width) = (Vec::new(), 0, None);
    let mut read_row = |line: &str| {
        let is_comment = |&start: &usize| !SPREADSHEET_ERRORS.iter().any(|error| line[start..].starts_with(error));
        let comment = line.find(&options.comments).filter(|_| !options.comments.is_empty()).filter(is_comment);
        let line = &line[..comment.unwrap_or(line.len())];
        let mut cells: Vec<_> = match options.delimiter {
            _ if line.chars().all(|mark| mark.is_whitespace() && Some(mark) != options.delimiter) => return Ok(()),
            Some(delimiter) if options.dtype == DType::String => line.split(delimiter).collect(),
            Some(delimiter) => line.split(delimiter).map(str::trim).collect(),
            None => line.split_whitespace().collect(),
        };
        cells.pop_if(|last| last.is_empty() && columns.is_none() && options.dtype != DType::String);
        ensure!(options.dtype == DType::String || cells.iter().any(|cell| !cell.is_empty()), "the row has no numbers");
        if let Some(columns) = &columns {
            let cell = |&column: &i64| {
                let found =
                    cells.get((if column < 0 { column + cells.len() as i64 } else { column }) as usize).copied();
                found.ok_or_else(|| error!(InvalidArgument, "there is no column {column} among {} cells", cells.len()))
            };
            cells = columns.iter().map(cell).collect::<Result<_>>()?;
        }
        let width = *width.get_or_insert(cells.len());
        ensure!(cells.len() == width, "{} cells, where the rows before have {width}", cells.len());
        for cell in cells {
            let advice = || if width == 1 { text::delimiter_advice(cell, "delimiter") } else { String::new() };
            values.push(
                parse(cell)
                    .ok_or_else(|| error!(InvalidArgument, "`{cell:.40}` is not {}{}", options.dtype, advice()))?,
            );
        }
        rows += 1;
        Ok(())
    };
    let bytes = contents(path).map_err(|error| placed(error, ""))?;
    // Replacing the bytes of another encoding could make two labels one.
    if options.dtype == DType::String && str::from_utf8(&bytes).is_err() {
        return Err(placed(error!(InvalidArgument, "the text is not UTF-8; save it as that"), ""));
    }
    for (index, line) in text::lines(&String::from_utf8_lossy(&bytes)).enumerate().skip(options.skiprows) {
        read_row(line).map_err(|error| placed(error, &format!(", line {}", index + 1)))?;
    }
    NDArray::from_vec(values, [rows, width.unwrap_or(1)])
}

options! {
    /// The keyword arguments of [`savetxt`]. A delimiter converts into it.
    Savetxt {
        /// The format of a number: `%d`, `%s` for the fewest digits that identify it, or `%f` or `%e` with an optional
        /// precision. It is `%.18e` by default.
        fmt: String as into = "%.18e".into(),
        /// What parts the cells of a line; a space by default.
        delimiter: char = ' ',
        /// Lines to write first, each after `comments`.
        header: String as into = String::new(),
        /// What starts a line of the header; `# ` by default.
        comments: String as into = "# ".into(),
    }
    from char => delimiter
}

/// Writes a matrix of real numbers as text, a row to a line, or a vector as one column. A name in `.gz` means gzip.
///
/// # Errors
/// If the array has another rank or dtype, the format is unknown, or the file cannot be written.
pub fn savetxt(fname: impl AsRef<Path>, x: impl IntoTensor, options: impl Into<Savetxt>) -> Result<()> {
    write(fname.as_ref(), NDArray::new(x)?, options.into())
}

fn write(path: &Path, x: NDArray, options: Savetxt) -> Result<()> {
    let is_real = x.dtype() != DType::String && !x.dtype().is_complex();
    ensure!(is_real && matches!(x.ndim(), 1 | 2), "savetxt: {} is not a real vector or matrix", x.spec());
    let format = formatter(&options.fmt)?;
    let write_lines = |output: &mut dyn Write| {
        let mut output = BufWriter::new(output);
        for line in options.header.lines() {
            writeln!(output, "{}{line}", options.comments)?;
        }
        for row in x.iter()? {
            writeln!(output, "{}", format(&row.ravel())?.join(&options.delimiter.to_string()))?;
        }
        Result::<()>::Ok(output.flush()?)
    };
    let mut file = atomic::File::create(path)?;
    if is_gzip(path)? {
        let mut encoder = GzEncoder::new(&mut file, flate2::Compression::default());
        write_lines(&mut encoder)?;
        encoder.finish()?;
    } else {
        write_lines(&mut file)?;
    }
    Ok(file.commit()?)
}

/// From a row to its cells.
fn formatter(fmt: &str) -> Result<impl Fn(&NDArray) -> Result<Vec<String>>> {
    let parse = || {
        let letter = fmt.chars().next_back()?;
        match (fmt.strip_prefix('%')?.strip_suffix(letter)?, letter) {
            ("", 'd' | 'i' | 's' | 'e' | 'f') => Some((letter, 6)),
            (digits, 'e' | 'f') => Some((letter, usize::from(digits.strip_prefix('.')?.parse::<u8>().ok()?))),
            _ => None,
        }
    };
    let (letter, precision) = parse()
        .ok_or_else(|| error!(Unimplemented, "savetxt: the format {fmt:?} is not one like %d, %s, %.3f or %.3e"))?;
    let cell = move |value: &f64| match letter {
        _ if value.is_nan() => "nan".to_owned(),
        'e' => match format!("{value:.precision$e}").split_once('e') {
            Some((mantissa, exponent)) => format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0)),
            None => value.to_string(),
        },
        'f' => format!("{value:.precision$}"),
        _ => format!("{:.0}", value.trunc() + 0.0),
    };
    Ok(move |row: &NDArray| {
        if letter == 's' || (matches!(letter, 'd' | 'i') && row.dtype().is_integer()) {
            return Ok(row.iter()?.map(|element| element.to_string()).collect());
        }
        Ok(row.astype(DType::Float64)?.as_slice()?.iter().map(cell).collect())
    })
}
