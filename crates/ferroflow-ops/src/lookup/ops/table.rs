//! What a table's handle points to.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use ferroflow_core::ByteString;
use ferroflow_core::internal::ops::region;
use parking_lot::{Mutex, RwLock};
use smallvec::SmallVec;

use crate::prelude::*;

pub(super) struct Table {
    /// Of the keys and of the values.
    pub dtypes: [DType; 2],
    /// The shape of one value.
    pub row: Dims,
    pub is_mutable: bool,
    /// `None` until a static table is initialized.
    entries: RwLock<Option<Entries>>,
}

type Entries = HashMap<Cell, SmallVec<[Cell; 1]>>;

/// One element of any dtype that a table may hold.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Cell {
    Bits(u64),
    Text(ByteString),
}

fn cells(tensor: &Tensor) -> impl Iterator<Item = Cell> {
    let bits = |bytes: &[u8]| Cell::Bits(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)));
    let numbers = tensor.bytes().chunks(tensor.dtype().size().max(1)).map(bits);
    numbers.chain(tensor.strings().iter().cloned().map(Cell::Text))
}

fn store(tensor: &mut Tensor, first: usize, cells: &[Cell]) {
    let size = tensor.dtype().size();
    for (index, cell) in (first..).zip(cells) {
        match cell {
            Cell::Bits(bits) => tensor.bytes_mut()[index * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]),
            Cell::Text(text) => tensor.strings_mut()[index] = text.clone(),
        }
    }
}

impl Table {
    pub(super) fn new(dtypes: [DType; 2], row: &[usize], is_mutable: bool) -> Self {
        Self { dtypes, row: row.into(), is_mutable, entries: RwLock::new(is_mutable.then(Entries::new)) }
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

    fn value_dims(&self, keys: &[usize]) -> Dims {
        keys.iter().chain(&self.row).copied().collect()
    }

    fn read<R>(&self, read: impl FnOnce(&Entries) -> Result<R>) -> Result<R> {
        read(self.entries.read().as_ref().ok_or_else(|| error!(FailedPrecondition, "the table is not initialized"))?)
    }

    pub(super) fn find(&self, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        self.check_dtypes([keys.dtype(), default.dtype()])?;
        let dims = self.value_dims(keys.dims());
        let default = if default.count() == 1 { default.reshaped(&[]) } else { default.clone() };
        ensure!(dims.ends_with(default.dims()), "a default of shape {} does not fit {}", default.shape(), Show(&dims));
        let mut values = region::broadcast(&default, &dims)?;
        values.unshare()?;
        self.read(|entries| {
            for (index, key) in cells(keys).enumerate() {
                entries.get(&key).into_iter().for_each(|row| store(&mut values, index * row.len(), row));
            }
            Ok(values)
        })
    }

    /// The keys and values, in an order that depends only on the keys.
    pub(super) fn export(&self, dtypes: [DType; 2]) -> Result<[Tensor; 2]> {
        self.check_dtypes(dtypes)?;
        self.read(|entries| {
            let mut keys = Tensor::allocate(dtypes[0], &[entries.len()])?;
            let mut values = Tensor::allocate(dtypes[1], &self.value_dims(keys.dims()))?;
            for (index, (key, row)) in entries.iter().collect::<BTreeMap<_, _>>().into_iter().enumerate() {
                store(&mut keys, index, std::slice::from_ref(key));
                store(&mut values, index * row.len(), row);
            }
            Ok([keys, values])
        })
    }

    fn entries_of(&self, keys: &Tensor, values: &Tensor) -> Result<Entries> {
        self.check_dtypes([keys.dtype(), values.dtype()])?;
        let dims = self.value_dims(keys.dims());
        ensure!(*values.dims() == *dims, "values must have shape {}, not {}", Show(&dims), values.shape());
        let mut entries = Entries::with_capacity(keys.count());
        let mut values = cells(values);
        for (index, key) in cells(keys).enumerate() {
            let row: SmallVec<_> = values.by_ref().take(dim::product(&self.row)).collect();
            if entries.insert(key, row.clone()).is_some_and(|old| old != row) && !self.is_mutable {
                return Err(error!(FailedPrecondition, "the key {} has two different values", keys.view(index, &[])));
            }
        }
        Ok(entries)
    }

    /// Replaces all entries. A static table takes only its first ones, or the same again.
    pub(super) fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let new = self.entries_of(keys, values)?;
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
        let new = self.entries_of(keys, values)?;
        self.edit(|entries| entries.extend(new))
    }

    pub(super) fn remove(&self, keys: &Tensor) -> Result<()> {
        self.check_dtypes([keys.dtype(), self.dtypes[1]])?;
        self.edit(|entries| cells(keys).for_each(|key| drop(entries.remove(&key))))
    }
}
