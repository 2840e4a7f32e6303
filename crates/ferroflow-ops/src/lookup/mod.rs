//! `tf.lookup`: tables from keys to values. Clones share a table, and traced functions may capture one.
//!
//! ```
//! # use ferroflow as tf;
//! use tf::lookup::{KeyValueTensorInitializer, StaticHashTable};
//!
//! let table = StaticHashTable::new(KeyValueTensorInitializer::new(["a", "b"], [7, 8])?, -1)?;
//! assert_eq!(table.lookup(["b", "z"])?.to_vec::<i32>()?, [8, -1]);
//! # tf::Result::<()>::Ok(())
//! ```

pub mod experimental;
pub(crate) mod ops;

use std::path::Path;

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, ByteString, DType, IntoTensor, Result, Tensor, ensure, init_scope, options};

use crate::strings;

/// Where a static table gets its entries: a [`KeyValueTensorInitializer`] or a [`TextFileInitializer`].
pub trait TableInitializer {
    /// Of the keys and of the values.
    #[doc(hidden)]
    fn dtypes(&self) -> [DType; 2];

    #[doc(hidden)]
    fn initialize(&self, handle: &Tensor) -> Result<()>;
}

/// Entries from two tensors.
#[derive(Clone, Debug)]
pub struct KeyValueTensorInitializer([Tensor; 2]);

impl KeyValueTensorInitializer {
    /// `keys[i]` maps to `values[i]`.
    pub fn new(keys: impl IntoTensor, values: impl IntoTensor) -> Result<Self> {
        Ok(Self([keys.into_tensor()?, values.into_tensor()?]))
    }
}

impl TableInitializer for KeyValueTensorInitializer {
    fn dtypes(&self) -> [DType; 2] {
        self.0.each_ref().map(Tensor::dtype)
    }

    fn initialize(&self, handle: &Tensor) -> Result<()> {
        op("LookupTableImportV2").input(handle).inputs(&self.0).unpack().map(|[]| ())
    }
}

/// Which part of a line is a key or a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextFileIndex {
    /// All of it.
    WholeLine,
    /// Its number, from 0.
    LineNumber,
    /// One of its fields, from 0.
    Column(u32),
}

options! {
    /// The keyword arguments of [`TextFileInitializer::new`].
    TextFile {
        /// How many lines to read; all by default.
        vocab_size: usize as some = None,
        /// What separates the fields of a line; a tab by default.
        delimiter: char = '\t',
        /// What is added to line numbers.
        value_index_offset: i64 = 0,
    }
}

/// Entries from a text file, one on each line.
#[derive(Clone, Debug)]
pub struct TextFileInitializer {
    filename: ByteString,
    columns: [(DType, TextFileIndex); 2],
    options: TextFile,
}

impl TextFileInitializer {
    /// The file is read when a table is made from this.
    pub fn new(
        filename: impl AsRef<Path>,
        key_dtype: DType,
        key_index: TextFileIndex,
        value_dtype: DType,
        value_index: TextFileIndex,
        options: impl Into<TextFile>,
    ) -> Self {
        let filename = filename.as_ref().as_os_str().as_encoded_bytes().into();
        Self { filename, columns: [(key_dtype, key_index), (value_dtype, value_index)], options: options.into() }
    }
}

impl TableInitializer for TextFileInitializer {
    fn dtypes(&self) -> [DType; 2] {
        self.columns.map(|(dtype, _)| dtype)
    }

    fn initialize(&self, handle: &Tensor) -> Result<()> {
        let [key_index, value_index] = self.columns.map(|(_, index)| match index {
            TextFileIndex::WholeLine => -2,
            TextFileIndex::LineNumber => -1,
            TextFileIndex::Column(column) => i64::from(column),
        });
        let TextFile { vocab_size, delimiter, value_index_offset } = self.options;
        let call = op("InitializeTableFromTextFileV2").input(handle).input(&self.filename);
        let call = vocab_size.into_iter().fold(call, |call, size| call.attr("vocab_size", size));
        let call =
            call.attr("key_index", key_index).attr("value_index", value_index).attr("offset", value_index_offset);
        call.attr("delimiter", delimiter.to_string()).unpack().map(|[]| ())
    }
}

/// A table that never changes once it is made.
#[derive(Clone, Debug)]
pub struct StaticHashTable {
    handle: Tensor,
    key_dtype: DType,
    default_value: Tensor,
}

impl StaticHashTable {
    /// Keys are integers or strings. One that is missing gives `default_value`.
    ///
    /// # Errors
    /// If the entries cannot be read, or a key has two different values.
    pub fn new(initializer: impl TableInitializer, default_value: impl IntoTensor) -> Result<Self> {
        let table = Self::empty("HashTableV2", initializer.dtypes(), default_value)?;
        init_scope(|| initializer.initialize(&table.handle))?;
        Ok(table)
    }

    fn empty(name: &str, [key_dtype, value_dtype]: [DType; 2], default_value: impl IntoTensor) -> Result<Self> {
        let default_value = default_value.into_tensor_like(value_dtype)?;
        ensure!(
            default_value.dtype() == value_dtype && default_value.rank() == Some(0),
            "the default value must be a {value_dtype} scalar, not {}",
            default_value.spec()
        );
        let handle = init_scope(|| op(name).attr("key_dtype", key_dtype).attr("value_dtype", value_dtype).output())?;
        Ok(Self { handle, key_dtype, default_value })
    }

    /// The value of each key.
    #[track_caller]
    pub fn lookup(&self, keys: impl IntoTensor) -> Result<Tensor> {
        let keys = keys.into_tensor_like(self.key_dtype);
        op("LookupTableFindV2").input(&self.handle).input(keys).input(&self.default_value).output()
    }

    /// The number of entries.
    #[track_caller]
    pub fn size(&self) -> Result<Tensor> {
        op("LookupTableSizeV2").input(&self.handle).output()
    }

    /// All the keys and their values.
    #[track_caller]
    pub fn export(&self) -> Result<(Tensor, Tensor)> {
        let call = op("LookupTableExportV2").input(&self.handle).attr("Tkeys", self.key_dtype);
        call.attr("Tvalues", self.default_value.dtype()).unpack().map(Into::into)
    }

    /// The `resource` tensor that [`raw_ops`](ferroflow_core::raw_ops) take.
    pub fn resource_handle(&self) -> &Tensor {
        &self.handle
    }
}

/// A table whose entries can be added and removed.
#[derive(Clone, Debug)]
pub struct MutableHashTable(StaticHashTable);

impl MutableHashTable {
    /// An empty table, in which a missing key gives `default_value`.
    pub fn new(key_dtype: DType, value_dtype: DType, default_value: impl IntoTensor) -> Result<Self> {
        StaticHashTable::empty("MutableHashTableV2", [key_dtype, value_dtype], default_value).map(Self)
    }

    /// Sets the value of each key.
    #[track_caller]
    pub fn insert(&self, keys: impl IntoTensor, values: impl IntoTensor) -> Result<()> {
        let pairs = [keys.into_tensor_like(self.0.key_dtype), values.into_tensor_like(self.0.default_value.dtype())];
        op("LookupTableInsertV2").input(&self.0.handle).inputs(pairs).unpack().map(|[]| ())
    }

    /// Removes those of the keys that are there.
    #[track_caller]
    pub fn remove(&self, keys: impl IntoTensor) -> Result<()> {
        op("LookupTableRemoveV2")
            .input(&self.0.handle)
            .input(keys.into_tensor_like(self.0.key_dtype))
            .unpack()
            .map(|[]| ())
    }

    /// The value of each key.
    #[track_caller]
    pub fn lookup(&self, keys: impl IntoTensor) -> Result<Tensor> {
        self.0.lookup(keys)
    }

    /// The number of entries.
    #[track_caller]
    pub fn size(&self) -> Result<Tensor> {
        self.0.size()
    }

    /// All the keys and their values.
    #[track_caller]
    pub fn export(&self) -> Result<(Tensor, Tensor)> {
        self.0.export()
    }
}

/// A table of int64 ids, in which a missing key is hashed into one of some further ids after the vocabulary's.
#[derive(Clone, Debug)]
pub struct StaticVocabularyTable {
    pub(crate) table: StaticHashTable,
    num_oov_buckets: usize,
}

impl StaticVocabularyTable {
    /// # Errors
    /// As [`StaticHashTable::new`], and if there are no buckets or the values are not int64.
    pub fn new(initializer: impl TableInitializer, num_oov_buckets: usize) -> Result<Self> {
        ensure!(num_oov_buckets > 0, "StaticVocabularyTable: num_oov_buckets must be positive");
        Ok(Self { table: StaticHashTable::new(initializer, (-1i64).into_tensor())?, num_oov_buckets })
    }

    /// The id of each key.
    #[track_caller]
    pub fn lookup(&self, keys: impl IntoTensor) -> Result<Tensor> {
        let keys = keys.into_tensor_like(self.table.key_dtype)?;
        let buckets = strings::to_hash_bucket_fast(strings::as_string(&keys, ()), self.num_oov_buckets)?;
        let ids = self.table.lookup(keys)?;
        tf::where_(ids.equal(-1), buckets + self.table.size(), ids)
    }

    /// The number of ids, with the buckets.
    #[track_caller]
    pub fn size(&self) -> Result<Tensor> {
        tf::add(self.table.size(), self.num_oov_buckets)
    }
}
