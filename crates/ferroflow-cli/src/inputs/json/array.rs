//! Nested JSON lists, kept as the text of their values until an input gives them a dtype.

use std::fmt;

use anyhow::{Result, bail, ensure};
use ferroflow::{DType, Tensor};

use crate::inputs::cells::{Cells, NonFinite};

/// These bytes are never part of UTF-8.
const END: u8 = 0xff;
const NULL: u8 = 0xfe;
const BINARY: u8 = 0xfd;

/// It takes no more memory than its JSON does, which a tree of values would many times over.
#[derive(Default)]
pub struct Array {
    /// The length of the lists at each depth, once the first has ended.
    sizes: Vec<Option<usize>>,
    /// How many items the lists that are being read have so far, outermost first.
    open: Vec<usize>,
    /// The depth of the values, once there is one.
    rank: Option<usize>,
    /// Each value's text and then [`END`]. Bytes that came in base64 stay so, after [`BINARY`].
    values: Vec<u8>,
    pub(super) index: Option<Index>,
    /// Why it is no tensor. That matters only if it is used, as a file may hold anything beside its arrays.
    fault: Option<String>,
}

/// The labels that pandas gives to the rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Index {
    pub hash: u64,
    pub has_words: bool,
}

/// One value. Numbers and booleans are text here, as they are in a table.
pub enum Value<'a> {
    Text(&'a str),
    Base64(&'a str),
    Null,
}

/// A position in an array, as `the value[2][0]`.
struct Place<'a>(&'a [usize]);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value")?;
        self.0.iter().try_for_each(|index| write!(f, "[{index}]"))
    }
}

impl Array {
    pub(super) fn is_untouched(&self) -> bool {
        self.sizes.is_empty() && self.rank.is_none()
    }

    pub(super) fn spoil(&mut self, fault: &str) {
        self.fault.get_or_insert_with(|| fault.to_owned());
    }

    /// Notes what is wrong with the item that is being read.
    fn spoil_item(&mut self, fault: impl fmt::Display) {
        self.fault.get_or_insert_with(|| format!("{} {fault}", Place(&self.open)));
    }

    pub(super) fn check(&self) -> Result<()> {
        self.fault.as_ref().map_or(Ok(()), |fault| bail!("{fault}"))
    }

    pub(super) fn begin_list(&mut self) {
        if self.rank.is_some_and(|rank| self.open.len() >= rank) {
            self.spoil_item("is a list, but the first is not");
        }
        self.open.push(0);
        self.sizes.resize(self.sizes.len().max(self.open.len()), None);
    }

    pub(super) fn end_list(&mut self) {
        let len = self.open.pop().unwrap_or(0);
        let first_len = *self.sizes[self.open.len()].get_or_insert(len);
        if len != first_len {
            self.spoil_item(format_args!("is not a list of {first_len}, as the first is"));
        }
        self.count_item();
    }

    pub(super) fn push_object(&mut self) {
        self.spoil_item("is neither a number nor text");
        self.count_item();
    }

    pub(super) fn push(&mut self, value: Value) -> Result<()> {
        if self.open.len() != self.sizes.len() {
            self.spoil_item("is not a list, as the first is");
        }
        self.rank = Some(self.open.len());
        let (mark, text) = match value {
            Value::Text(text) => (None, text),
            Value::Base64(text) => (Some(BINARY), text),
            Value::Null => (Some(NULL), ""),
        };
        ensure!(self.values.try_reserve(text.len() + 2).is_ok(), "there is no memory for all of its values");
        self.values.extend(mark.into_iter().chain(text.bytes()).chain([END]));
        self.count_item();
        Ok(())
    }

    fn count_item(&mut self) {
        self.open.last_mut().into_iter().for_each(|count| *count += 1);
    }

    /// How many items the outermost list has so far, while it is being read.
    pub(super) fn items_so_far(&self) -> usize {
        self.open.first().copied().unwrap_or(0)
    }

    /// The columns of a matrix.
    pub(super) fn columns(&self, width: usize) -> Result<Vec<Self>> {
        self.check()?;
        ensure!(
            matches!(self.dims()[..], [_, own] if own == width),
            "the rows do not have a value for each of the {width} columns"
        );
        let mut columns = Vec::from_iter((0..width).map(|_| Self::default()));
        columns.iter_mut().for_each(Self::begin_list);
        self.values().enumerate().try_for_each(|(position, value)| columns[position % width].push(value))?;
        columns.iter_mut().for_each(Self::end_list);
        Ok(columns)
    }

    pub fn dims(&self) -> Vec<usize> {
        self.sizes.iter().flatten().copied().collect()
    }

    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        self.values.split_inclusive(|&byte| byte == END).map(|stored| {
            let text = |start: usize| str::from_utf8(&stored[start..stored.len() - 1]).unwrap_or_default();
            match stored[0] {
                NULL => Value::Null,
                BINARY => Value::Base64(text(1)),
                _ => Value::Text(text(0)),
            }
        })
    }

    pub fn tensor(&self, dtype: DType, non_finite: NonFinite) -> Result<Tensor> {
        self.check()?;
        let dims = self.dims();
        let mut cells = Cells::with_capacity(dims.iter().product(), dtype, non_finite)?;
        let mut position = vec![0; dims.len()];
        for value in self.values() {
            let place = Place(&position);
            match value {
                Value::Text(text) => cells.push(text.as_bytes(), &place)?,
                Value::Base64(text) => match super::from_base64(text) {
                    Some(bytes) => cells.push(&bytes, &place)?,
                    None => bail!("{place} is not base64"),
                },
                Value::Null => bail!("{place} is null, which is neither a number nor text"),
            }
            advance(&mut position, &dims);
        }
        cells.into_tensor(&dims)
    }
}

/// Moves to the next position in row-major order.
fn advance(position: &mut [usize], dims: &[usize]) {
    for (index, &size) in position.iter_mut().zip(dims).rev() {
        *index = (*index + 1) % size;
        if *index > 0 {
            return;
        }
    }
}
