//! Sorts the values of a JSON text into arrays while it is parsed.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, ensure};
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::array::{Array, Index, Value};
use crate::inputs::cells::number;

/// The one key of the object in which TensorFlow Serving takes bytes.
const BASE64_KEY: &str = "b64";

/// The arrays of a text, in the order in which they first appear.
#[derive(Default)]
pub struct Document {
    pub arrays: Vec<(Option<String>, Array)>,
    /// The signature that a request for TensorFlow Serving names.
    pub signature: Option<String>,
    sample_count: usize,
}

impl Document {
    /// Several values in a row, as JSON Lines has them, are one list.
    pub(super) fn read(text: &str) -> Result<Self> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        let count = values.try_fold(0, |count, value| value.map(|_| count + 1))?;
        let (mut document, mut parser) = (Self::default(), serde_json::Deserializer::from_str(text));
        if count == 1 {
            Part::Whole(&mut document).deserialize(&mut parser)?;
        } else {
            (0..count).try_for_each(|_| Part::Sample(&mut document).deserialize(&mut parser))?;
            document.end_samples()?;
        }
        Ok(document)
    }

    fn add(&mut self, name: Option<String>) -> Result<&mut Array> {
        let is_new = self.arrays.iter().all(|(known, _)| *known != name);
        ensure!(is_new, "there are two values named {:?}", name.unwrap_or_default());
        let position = self.arrays.len();
        self.arrays.push((name, Array::default()));
        Ok(&mut self.arrays[position].1)
    }

    /// The array that holds this field of every sample. `likely` is where to look first.
    fn column(&mut self, name: Option<&str>, likely: usize) -> Result<&mut Array> {
        let mut order = [likely].into_iter().chain(0..self.arrays.len());
        let is_named = |&position: &usize| self.arrays.get(position).is_some_and(|(own, _)| own.as_deref() == name);
        let number = self.sample_count + 1;
        let Some(position) = order.find(is_named) else {
            ensure!(number == 1, "record {number} has {:?}, which the first lacks", name.unwrap_or("no fields"));
            let array = self.add(name.map(str::to_owned))?;
            array.begin_list();
            return Ok(array);
        };
        let array = &mut self.arrays[position].1;
        ensure!(array.items_so_far() < number, "record {number} has {:?} twice", name.unwrap_or_default());
        Ok(array)
    }

    fn end_sample(&mut self) -> Result<()> {
        self.sample_count += 1;
        for (name, array) in &self.arrays {
            let (number, name) = (self.sample_count, name.as_deref().unwrap_or_default());
            ensure!(array.items_so_far() == number, "record {number} has no {name:?}");
        }
        Ok(())
    }

    fn end_samples(&mut self) -> Result<()> {
        if self.arrays.is_empty() {
            self.column(None, 0)?;
        }
        self.arrays.iter_mut().for_each(|(_, array)| array.end_list());
        Ok(())
    }

    /// Spoils the columns that pandas labelled, unless they are sure to make a table.
    fn check_indexes(&mut self) {
        let indexes = Vec::from_iter(self.arrays.iter().filter_map(|(_, array)| array.index));
        let is_number = |name: &Option<String>| name.as_deref().and_then(number).is_some();
        let fault = if indexes.windows(2).any(|pair| pair[0] != pair[1]) {
            "the columns do not have the same rows in the same order"
        } else if indexes.iter().any(|index| index.has_words) && self.arrays.iter().all(|(name, _)| is_number(name)) {
            "the outer keys may stand for rows or for columns; save it with orient=\"records\""
        } else {
            return;
        };
        self.arrays.iter_mut().filter(|(_, array)| array.index.is_some()).for_each(|(_, array)| array.spoil(fault));
    }

    /// Makes an array of each column, if this is what pandas saves with `orient="split"`.
    fn join_split(&mut self) -> Result<()> {
        let find = |wanted: &str| self.arrays.iter().find(|(name, _)| name.as_deref() == Some(wanted));
        let (Some((_, names)), Some((_, rows))) = (find("columns"), find("data")) else { return Ok(()) };
        if self.arrays.len() != 2 + usize::from(find("index").is_some()) {
            return Ok(());
        }
        let name = |value| match value {
            Value::Text(name) => Some(name.to_owned()),
            _ => Some(String::new()),
        };
        let columns = rows.columns(names.values().count())?;
        self.arrays = names.values().map(name).zip(columns).collect();
        Ok(())
    }
}

/// What the next JSON value is a part of.
enum Part<'a> {
    /// The whole text, or the `instances` or `inputs` of a request.
    Whole(&'a mut Document),
    /// One item of the outermost list: a record, or a row of the one array.
    Sample(&'a mut Document),
    /// An array, or something inside one.
    Array(&'a mut Array),
}

fn checked<T, E: Error>(result: Result<T>) -> Result<T, E> {
    result.map_err(E::custom)
}

impl Part<'_> {
    /// Fills the array that a value without a name belongs to.
    fn unnamed<E: Error>(self, fill: impl FnOnce(&mut Array) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Whole(document) => fill(checked(document.add(None))?),
            Self::Sample(document) => {
                fill(checked(document.column(None, 0))?).and_then(|()| checked(document.end_sample()))
            }
            Self::Array(array) => fill(array),
        }
    }

    fn value<E: Error>(self, value: Value) -> Result<(), E> {
        self.unnamed(|array| checked(array.push(value)))
    }
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.value(Value::Null)
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<(), E> {
        self.visit_str(&flag.to_string())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.visit_str(&format!("{number:?}"))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.value(Value::Text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if let Self::Whole(document) = self {
            while items.next_element_seed(Part::Sample(document))?.is_some() {}
            return checked(document.end_samples());
        }
        self.unnamed(|array| {
            array.begin_list();
            while items.next_element_seed(Part::Array(array))?.is_some() {}
            array.end_list();
            Ok(())
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let first = fields.next_key::<String>()?;
        if first.as_deref() == Some(BASE64_KEY) {
            return self.value(Value::Base64(&fields.next_value::<String>()?));
        }
        match self {
            Self::Whole(document) => read_named(document, first, fields),
            Self::Sample(document) => read_record(document, first, fields),
            Self::Array(array) if array.is_untouched() => read_indexed(array, first, fields),
            Self::Array(array) => {
                array.push_object();
                if first.is_some() {
                    fields.next_value::<IgnoredAny>()?;
                    while fields.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {}
                }
                Ok(())
            }
        }
    }
}

fn read_record<'de, A: MapAccess<'de>>(
    document: &mut Document,
    mut key: Option<String>,
    mut fields: A,
) -> Result<(), A::Error> {
    let mut position = 0;
    while let Some(name) = key {
        fields.next_value_seed(Part::Array(checked(document.column(Some(&name), position))?))?;
        position += 1;
        key = fields.next_key()?;
    }
    checked(document.end_sample())
}

/// Reads a column as pandas saves it by default: an object from each row's label to its value.
fn read_indexed<'de, A: MapAccess<'de>>(
    array: &mut Array,
    mut key: Option<String>,
    mut fields: A,
) -> Result<(), A::Error> {
    let (mut labels, mut has_words) = (DefaultHasher::new(), false);
    array.begin_list();
    while let Some(label) = key {
        label.hash(&mut labels);
        has_words |= number(&label).is_none();
        fields.next_value_seed(Part::Array(array))?;
        key = fields.next_key()?;
    }
    array.index = Some(Index { hash: labels.finish(), has_words });
    array.end_list();
    Ok(())
}

/// Reads an object of arrays, a request for TensorFlow Serving, or records under the key `data`.
fn read_named<'de, A: MapAccess<'de>>(
    document: &mut Document,
    mut key: Option<String>,
    mut fields: A,
) -> Result<(), A::Error> {
    let mut requests = Vec::new();
    while let Some(name) = key {
        match name.to_ascii_lowercase().as_str() {
            "signature_name" => document.signature = Some(fields.next_value::<String>()?).filter(|key| !key.is_empty()),
            "instances" | "inputs" | "data" => {
                let mut request = Document::default();
                fields.next_value_seed(Part::Whole(&mut request))?;
                requests.push((name, request));
            }
            _ => fields.next_value_seed(Part::Array(checked(document.add(Some(name)))?))?,
        }
        key = fields.next_key()?;
    }
    document.check_indexes();
    // Beside other arrays, `inputs` is only one more name.
    let is_alone = document.arrays.is_empty() && requests.len() == 1 && requests[0].0 != "data";
    for (key, request) in requests {
        for (name, array) in request.arrays {
            *checked(document.add(name.or_else(|| (!is_alone).then(|| key.clone()))))? = array;
        }
    }
    checked(document.join_split())
}
