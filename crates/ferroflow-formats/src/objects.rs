//! The objects of a pickled NumPy array, as arrays.

use crate::array::element_count;
use crate::error::{ensure, error};
use crate::npy::{Content, Header};
use crate::pickle::{Node, Pickle, Value, malformed};
use crate::{ArrayData, DataType, RawArray, Result, memory};

/// Also what ends a list that holds itself.
const MAX_DEPTH: usize = 32;
/// Shared objects let a short pickle stand for much data. This is about as much as compression allows.
const MAX_EXPANSION: usize = 1024;

pub(crate) fn decode(bytes: &[u8]) -> Result<Content> {
    let (pickle, root) = Pickle::parse(bytes)?;
    let budget = bytes.len().saturating_mul(MAX_EXPANSION).min(crate::DEFAULT_MAX_BYTES);
    Decoder { pickle: &pickle, budget }.content(root, 0)
}

struct Decoder<'a> {
    pickle: &'a Pickle<'a>,
    /// The bytes that may still be made.
    budget: usize,
}

impl<'a> Decoder<'a> {
    /// The name, arguments and state of one of the calls by which NumPy's values are pickled.
    fn call(&self, value: Value) -> Result<(&'a [u8], &'a [Value], Value)> {
        let Some(&Node::Call { function, arguments, state }) = self.pickle.node(value) else {
            return Err(error!(Unsupported, "its pickle holds more than numbers, strings, lists and arrays"));
        };
        let Some(&Node::Global(module, name)) = self.pickle.node(function) else { return Err(malformed()) };
        let is_known = matches!(
            (module, name),
            (b"numpy.core.multiarray" | b"numpy._core.multiarray", b"_reconstruct" | b"scalar")
                | (b"numpy", b"dtype")
                | (b"_codecs", b"encode")
        );
        let (module, shown) = (String::from_utf8_lossy(module), String::from_utf8_lossy(name));
        ensure!(is_known, Unsupported, "its pickle calls `{module:.60}.{shown:.60}`, and code is never run");
        Ok((name, self.pickle.list(arguments)?, state))
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        ensure!(bytes <= self.budget, TooLarge, "its pickle stands for too much data");
        self.budget -= bytes;
        Ok(())
    }

    fn bytes(&mut self, value: Value) -> Result<Vec<u8>> {
        let bytes = match self.pickle.bytes(value) {
            Ok(bytes) => memory::copied(bytes)?,
            // Protocol 2 has no bytes, so Python 3 writes them as Latin-1 text.
            Err(_) => {
                let (b"encode", &[text, _], _) = self.call(value)? else { return Err(malformed()) };
                String::from_utf8_lossy(self.pickle.bytes(text)?).chars().map(|char| char as u8).collect()
            }
        };
        self.spend(bytes.len()).map(|()| bytes)
    }

    /// A dtype as a file's header spells it, such as `<f4`.
    fn descr(&self, dtype: Value) -> Result<String> {
        let (b"dtype", &[code, ..], state) = self.call(dtype)? else { return Err(malformed()) };
        let &[_, order, ..] = self.pickle.list(state)? else { return Err(malformed()) };
        Ok(String::from_utf8_lossy(&[self.pickle.bytes(order)?, self.pickle.bytes(code)?].concat()).into())
    }

    /// An array or a scalar of NumPy's.
    fn content(&mut self, value: Value, depth: usize) -> Result<Content> {
        let (shape, dtype, is_fortran, data) = match self.call(value)? {
            (b"scalar", &[dtype, data], _) => (&[][..], dtype, Value::None, data),
            (b"_reconstruct", _, state) => match *self.pickle.list(state)? {
                [_, shape, dtype, is_fortran, data] => (self.pickle.list(shape)?, dtype, is_fortran, data),
                _ => return Err(malformed()),
            },
            _ => return RawArray::from_strings(Vec::new(), vec![self.bytes(value)?]).map(Content::Array),
        };
        let size = |size: &Value| if let Value::Int(size) = *size { size.try_into().ok() } else { None };
        let shape: Vec<usize> = shape.iter().map(size).collect::<Option<_>>().ok_or_else(malformed)?;
        let (descr, count) = (self.descr(dtype)?, element_count(&shape)?);
        let header = Header { descr: &descr, fortran_order: matches!(is_fortran, Value::Bool(true)), shape };
        if header.holds_objects() {
            let items = self.items(self.pickle.list(data)?, depth)?;
            return if items.len() == count {
                Ok(Content::Objects { shape: header.shape, items })
            } else {
                Err(malformed())
            };
        }
        let bytes = self.bytes(data)?;
        let array = header.read_elements(|len| if len == bytes.len() { Ok(bytes) } else { Err(malformed()) })?;
        self.spend(if array.dtype == DataType::String { count * memory::STRING_OVERHEAD } else { 0 })?;
        Ok(Content::Array(array))
    }

    fn items(&mut self, values: &[Value], depth: usize) -> Result<Vec<RawArray>> {
        ensure!(depth < MAX_DEPTH, Unsupported, "its objects are nested more than {MAX_DEPTH} deep");
        self.spend(values.len().saturating_mul(size_of::<RawArray>()))?;
        values.iter().map(|&value| self.array(value, depth + 1)).collect()
    }

    fn array(&mut self, value: Value, depth: usize) -> Result<RawArray> {
        let is_number = |value: &Value| matches!(value, Value::Bool(_) | Value::Int(_) | Value::Float(_));
        match self.pickle.node(value) {
            None if is_number(&value) => self.numbers(&[value], Vec::new()),
            Some(Node::Bytes(_)) => RawArray::from_strings(Vec::new(), vec![self.bytes(value)?]),
            Some(Node::List(items)) if items.iter().all(is_number) => self.numbers(items, vec![items.len()]),
            Some(Node::List(items)) => stack(vec![items.len()], self.items(items, depth)?),
            _ => match self.content(value, depth)? {
                Content::Array(array) => Ok(array),
                Content::Objects { shape, items } => stack(shape, items),
            },
        }
    }

    /// float64 if any is a float, bool if all are bools, and otherwise int64.
    fn numbers(&mut self, values: &[Value], shape: Vec<usize>) -> Result<RawArray> {
        self.spend(values.len().saturating_mul(8))?;
        let dtype = match values {
            _ if values.iter().any(|value| matches!(value, Value::Float(_))) => DataType::Float64,
            [_, ..] if values.iter().all(|value| matches!(value, Value::Bool(_))) => DataType::Bool,
            _ => DataType::Int64,
        };
        let width = dtype.fixed_size()?;
        let mut bytes = memory::with_capacity(values.len() * width)?;
        for value in values {
            let integer =
                if let Value::Int(integer) = *value { integer } else { matches!(value, Value::Bool(true)).into() };
            let word = match *value {
                Value::Float(float) => float.to_le_bytes(),
                _ if dtype == DataType::Float64 => (integer as f64).to_le_bytes(),
                _ => integer.to_le_bytes(),
            };
            bytes.extend_from_slice(&word[..width]);
        }
        RawArray::from_bytes(dtype, shape, bytes)
    }
}

/// Arrays of one type and shape, as one with the axes of `shape` in front.
fn stack(mut shape: Vec<usize>, items: Vec<RawArray>) -> Result<RawArray> {
    let (dtype, inner) =
        items.first().map_or((DataType::Int64, Vec::new()), |first| (first.dtype, first.shape.clone()));
    let (mut bytes, mut strings) = (Vec::new(), Vec::new());
    for item in items {
        ensure!(item.dtype == dtype && item.shape == inner, Unsupported, "an object's parts differ in type or length");
        match item.data {
            ArrayData::Bytes(more) => bytes.extend_from_slice(&more),
            ArrayData::Strings(more) => strings.extend(more),
        }
    }
    shape.extend(inner);
    if dtype == DataType::String {
        RawArray::from_strings(shape, strings)
    } else {
        RawArray::from_bytes(dtype, shape, bytes)
    }
}

/// The array or list of numbers under `key` in a pickled dictionary, which is how CIFAR is stored. No code is run.
///
/// # Errors
/// If the pickle is damaged, holds anything else, or has no such key.
pub fn pickled_field(bytes: &[u8], key: &str) -> Result<RawArray> {
    let (pickle, root) = Pickle::parse_with_dictionaries(bytes)?;
    let is_wanted = |pair: &&[Value]| pickle.bytes(pair[0]).is_ok_and(|name| name == key.as_bytes());
    let pair = pickle.list(root)?.chunks_exact(2).find(is_wanted);
    let pair = pair.ok_or_else(|| error!(Corrupt, "its pickle has no `{key}`"))?;
    Decoder { pickle: &pickle, budget: crate::DEFAULT_MAX_BYTES }.array(pair[1], 0)
}
