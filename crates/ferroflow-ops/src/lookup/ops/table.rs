//! What a table's handle points to.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use ferroflow_core::ByteString;
use ferroflow_core::internal::ops::region;
use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;

use super::buckets::{Buckets, claim};
use crate::cells::{Cell, cells, store};
use crate::prelude::*;

pub(super) struct Table {
    /// Of the keys and of the values.
    pub dtypes: [DType; 2],
    /// The shape of one value.
    pub row: Dims,
    pub is_mutable: bool,
    /// Only a dense table has these.
    pub buckets: Option<Buckets>,
    /// `None` until a static table is initialized.
    entries: RwLock<Option<Entries>>,
}

type Cells = SmallVec<[Cell; 1]>;
type Entries = HashMap<Cells, Cells>;

/// The keys of a table from strings to ids. As in TensorFlow Text, one whose id is -1 counts as absent.
pub(crate) struct Words<'a>(&'a Entries);

impl Words<'_> {
    pub(crate) fn contains(&self, word: &ByteString) -> bool {
        self.0.get(&[Cell::Text(word.clone())][..]).is_some_and(|id| id[..] != [Cell::Bits(-1)])
    }

    /// The length in bytes of the longest, which takes a pass over all.
    pub(crate) fn longest(&self) -> usize {
        let len = |cell: &Cell| if let Cell::Text(text) = cell { text.len() } else { 0 };
        self.0.keys().flatten().map(len).max().unwrap_or(0)
    }
}

impl Table {
    pub(super) fn new(dtypes: [DType; 2], row: &[usize], is_mutable: bool, buckets: Option<Buckets>) -> Self {
        Self { dtypes, row: row.into(), is_mutable, buckets, entries: RwLock::new(is_mutable.then(Entries::new)) }
    }

    /// The live table of this container and name, or else this one, which takes the name unless that is empty.
    pub(super) fn share(self, path: [&[u8]; 2]) -> Result<Arc<Self>> {
        static SHARED: Mutex<BTreeMap<[ByteString; 2], Weak<Table>>> = Mutex::new(BTreeMap::new());
        if path[1].is_empty() {
            return Ok(Arc::new(self));
        }
        let path = path.map(ByteString::from);
        let mut shared = SHARED.lock();
        shared.retain(|_, table| table.strong_count() > 0);
        if let Some(table) = shared.get(&path).and_then(Weak::upgrade) {
            let is_alike = (table.dtypes, &table.row, table.is_mutable) == (self.dtypes, &self.row, self.is_mutable);
            ensure!(is_alike, "a table of another kind is named {:?} already", path[1]);
            return Ok(table);
        }
        let table = Arc::new(self);
        shared.insert(path, Arc::downgrade(&table));
        Ok(table)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.read().as_ref().map_or(0, Entries::len)
    }

    fn check_dtypes(&self, [keys, values]: [DType; 2]) -> Result<()> {
        let [from, to] = self.dtypes;
        ensure!([keys, values] == self.dtypes, "the table maps {from} to {to}, not {keys} to {values}");
        Ok(())
    }

    /// The shape of one key, which in a dense table may be a vector.
    pub(super) fn key_dims(&self) -> &[usize] {
        self.buckets.as_ref().map_or(&[], |buckets| buckets.markers[0].dims())
    }

    /// The shape of the values for keys of this shape.
    pub(super) fn value_dims(&self, keys: &[usize]) -> Result<Dims> {
        let key = self.key_dims();
        let outer = keys.len().checked_sub(key.len()).filter(|&outer| dim::merge_all(&keys[outer..], key).is_some());
        let Some(outer) = outer else { bail!("keys of shape {} do not end in {}", Show(keys), Show(key)) };
        Ok(keys[..outer].iter().chain(&self.row).copied().collect())
    }

    fn split_keys(&self, keys: &Tensor) -> impl Iterator<Item = Cells> {
        let width = dim::product(self.key_dims());
        let mut cells = cells(keys);
        (0..keys.count() / width).map(move |_| cells.by_ref().take(width).collect())
    }

    fn markers(&self) -> Vec<Cells> {
        self.buckets.iter().flat_map(|buckets| &buckets.markers).map(|marker| cells(marker).collect()).collect()
    }

    fn check_keys(&self, keys: &Tensor) -> Result<Dims> {
        let dims = self.value_dims(keys.dims())?;
        let markers = self.markers();
        let has_marker = !markers.is_empty() && self.split_keys(keys).any(|key| markers.contains(&key));
        ensure!(!has_marker, "the table's empty_key and deleted_key cannot be used as keys");
        Ok(dims)
    }

    fn read<R>(&self, read: impl FnOnce(&Entries) -> Result<R>) -> Result<R> {
        read(self.entries.read().as_ref().ok_or_else(|| error!(FailedPrecondition, "the table is not initialized"))?)
    }

    pub(super) fn read_words<R>(&self, read: impl FnOnce(&Words) -> Result<R>) -> Result<R> {
        self.check_dtypes([DType::String, DType::Int64])?;
        self.read(|entries| read(&Words(entries)))
    }

    pub(super) fn find(&self, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        self.check_dtypes([keys.dtype(), default.dtype()])?;
        let dims = self.check_keys(keys)?;
        let default = if default.count() == 1 { default.reshaped(&[]) } else { default.clone() };
        ensure!(dims.ends_with(default.dims()), "a default of shape {} does not fit {}", default.shape(), Show(&dims));
        let mut values = region::broadcast(&default, &dims)?;
        values.unshare()?;
        self.read(|entries| {
            for (index, key) in self.split_keys(keys).enumerate() {
                entries.get(&key).into_iter().for_each(|row| store(&mut values, index * row.len(), row));
            }
            Ok(values)
        })
    }

    /// The keys and values, in an order that depends only on the keys.
    pub(super) fn export(&self, dtypes: [DType; 2]) -> Result<[Tensor; 2]> {
        self.check_dtypes(dtypes)?;
        self.read(|entries| {
            let sorted: BTreeMap<_, _> = entries.iter().collect();
            let (mut keys, mut values, places): (_, _, Vec<_>) = match &self.buckets {
                Some(buckets) => {
                    let count = buckets.count(entries.len());
                    let keys = region::broadcast(&buckets.markers[0], &[count, dim::product(self.key_dims())])?;
                    let values = Tensor::zeros(dtypes[1], &[count, dim::product(&self.row)])?;
                    let mut is_taken = vec![false; count];
                    (keys, values, sorted.keys().map(|key| claim(&mut is_taken, key)).collect())
                }
                None => {
                    let values = Tensor::allocate(dtypes[1], &self.value_dims(&[entries.len()])?)?;
                    (Tensor::allocate(dtypes[0], &[entries.len()])?, values, (0..entries.len()).collect())
                }
            };
            keys.unshare()?;
            for (place, (key, row)) in places.into_iter().zip(sorted) {
                store(&mut keys, place * key.len(), key);
                store(&mut values, place * row.len(), row);
            }
            Ok([keys, values])
        })
    }

    /// Pairs keys with values of shape `dims`. A dense table's markers are left out.
    fn entries_of(&self, keys: &Tensor, values: &Tensor, dims: &[usize]) -> Result<Entries> {
        self.check_dtypes([keys.dtype(), values.dtype()])?;
        ensure!(values.dims() == dims, "values must have shape {}, not {}", Show(dims), values.shape());
        let markers = self.markers();
        let mut entries = Entries::new();
        let mut values = cells(values);
        for (index, key) in self.split_keys(keys).enumerate() {
            let row: Cells = values.by_ref().take(dim::product(&self.row)).collect();
            let old = if markers.contains(&key) { None } else { entries.insert(key, row.clone()) };
            if old.is_some_and(|old| old != row) && !self.is_mutable {
                return Err(error!(FailedPrecondition, "the key {} has two different values", keys.view(index, &[])));
            }
        }
        Ok(entries)
    }

    /// Replaces all entries. A static table takes only its first ones, or the same again.
    pub(super) fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let dims = match (&self.buckets, keys.dims()) {
            (None, dims) => self.value_dims(dims)?,
            (_, &[count, width]) if width == dim::product(self.key_dims()) => {
                [count, dim::product(&self.row)][..].into()
            }
            _ => bail!("keys of shape {} are not the buckets of this table", keys.shape()),
        };
        let new = self.entries_of(keys, values, &dims)?;
        let mut entries = self.entries.write();
        if !self.is_mutable && entries.as_ref().is_some_and(|old| *old != new) {
            return Err(error!(FailedPrecondition, "the table is initialized already, with other entries"));
        }
        *entries = Some(new);
        Ok(())
    }

    fn edit(&self, edit: impl FnOnce(&mut Entries)) -> Result<()> {
        ensure!(self.is_mutable, "a static table cannot be changed");
        edit(self.entries.write().get_or_insert_default());
        Ok(())
    }

    pub(super) fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let new = self.entries_of(keys, values, &self.check_keys(keys)?)?;
        self.edit(|entries| entries.extend(new))
    }

    pub(super) fn remove(&self, keys: &Tensor) -> Result<()> {
        self.check_dtypes([keys.dtype(), self.dtypes[1]])?;
        self.check_keys(keys)?;
        self.edit(|entries| self.split_keys(keys).for_each(|key| drop(entries.remove(&key))))
    }
}
