//! Writes a tree of groups as an HDF5 file, without a copy of its arrays.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use hdf5_pure::{AttrValue, DatasetBuilder, DatatypeByteOrder, FileBuilder, FinishedGroup, GroupBuilder};

use super::skeleton::Skeleton;
use super::{Attr, DTYPE_ATTR, types};
use crate::error::{ensure, error, in_file};
use crate::{ArrayData, Bytes, DataType, RawArray, Result, atomic};

/// A group to be written, with all that is in it. Paths are relative to it, with `/` between names.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    attrs: BTreeMap<String, Attr>,
    datasets: BTreeMap<String, RawArray>,
    groups: BTreeMap<String, Tree>,
}

/// Fills the root's builder or a group's, which have the same methods and no trait in common.
macro_rules! fill {
    ($builder:ident, $tree:ident) => {
        for (name, value) in &$tree.attrs {
            $builder.set_attr(name, value.clone().into_stored());
        }
        for (name, array) in &$tree.datasets {
            ensure!(!name.is_empty(), InvalidArgument, "a dataset has no name");
            ensure!(!$tree.groups.contains_key(name), InvalidArgument, "`{name}` is both a group and a dataset");
            fill_dataset($builder.create_dataset(name), array).map_err(|error| error.within(format!("`{name}`")))?;
        }
        for (name, child) in &$tree.groups {
            let group = child.to_group($builder.create_group(name))?;
            $builder.add_group(group);
        }
    };
}

impl Tree {
    /// An empty group.
    pub fn new() -> Self {
        Self::default()
    }

    /// The group at `path`, which is created if need be, along with those above it.
    pub fn group(&mut self, path: &str) -> &mut Self {
        let names = path.split('/').filter(|name| !name.is_empty());
        names.fold(self, |tree, name| tree.groups.entry(name.to_owned()).or_default())
    }

    /// Sets an attribute of this group.
    pub fn set_attr(&mut self, name: &str, value: impl Into<Attr>) -> &mut Self {
        self.attrs.insert(name.to_owned(), value.into());
        self
    }

    /// Sets the dataset at `path`, creating the groups above it.
    pub fn set_dataset(&mut self, path: &str, array: RawArray) -> &mut Self {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.group(parent).datasets.insert(name.to_owned(), array);
        self
    }

    /// Writes a file with this group as its root, atomically.
    ///
    /// Fails for quantized types, strings that are not UTF-8, and a name given to both a group and a dataset.
    pub fn write(self, path: impl AsRef<Path>) -> Result<()> {
        in_file(path.as_ref(), || {
            let mut file = atomic::File::create(&path)?;
            self.to_pieces()?.iter().try_for_each(|piece| file.write_all(piece))?;
            file.commit()
        })
    }

    /// The bytes that [`write`](Self::write) would write.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        Ok(self.to_pieces()?.concat())
    }

    /// The same bytes in pieces, most of which are the arrays themselves. Each array starts at an aligned place.
    pub fn to_pieces(&self) -> Result<Vec<Bytes>> {
        let mut root = FileBuilder::new();
        fill!(root, self);
        let metadata = root.finish().map_err(|cause| error!(Unsupported, "cannot be written as HDF5 ({cause})"))?;
        let mut skeleton = Skeleton::new(metadata);
        let appended = skeleton.root().and_then(|root| self.append_arrays(&mut skeleton, root));
        let pieces = appended.and_then(|()| skeleton.into_pieces());
        pieces.ok_or_else(|| error!(Unsupported, "cannot be written as HDF5 (a dataset's header was not found)"))
    }

    /// `group` is the address of this group's header.
    fn append_arrays(&self, skeleton: &mut Skeleton, group: usize) -> Option<()> {
        let members = skeleton.members(group)?;
        for (name, array) in &self.datasets {
            if let Some(data) = appended_data(array) {
                skeleton.append(*members.get(name)?, &array.shape, data.clone())?;
            }
        }
        self.groups.iter().try_for_each(|(name, child)| child.append_arrays(skeleton, *members.get(name)?))
    }

    fn to_group(&self, mut group: GroupBuilder) -> Result<FinishedGroup> {
        fill!(group, self);
        Ok(group.finish())
    }
}

/// An array's bytes, if they follow the [`Skeleton`]. Strings, scalars and empty arrays are left to the library.
fn appended_data(array: &RawArray) -> Option<&Bytes> {
    match &array.data {
        ArrayData::Bytes(bytes) if !bytes.is_empty() && !array.shape.is_empty() => Some(bytes),
        _ => None,
    }
}

fn fill_dataset(dataset: &mut DatasetBuilder, array: &RawArray) -> Result<()> {
    array.check()?;
    let dtype = array.dtype;
    let is_left_empty = appended_data(array).is_some();
    let sizes: Vec<u64> = array.shape.iter().map(|&size| if is_left_empty { 0 } else { size as u64 }).collect();
    match &array.data {
        ArrayData::Bytes(bytes) => {
            let stored = types::to_stored(dtype, DatatypeByteOrder::LittleEndian);
            let stored = stored.ok_or_else(|| error!(Unsupported, "HDF5 has no {dtype}"))?;
            let held = if is_left_empty { Vec::new() } else { bytes.to_vec() };
            dataset.with_raw_data(stored, held, sizes.iter().product());
        }
        ArrayData::Strings(strings) => {
            let texts = strings.iter().map(|bytes| str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')));
            let texts: Option<Vec<_>> = texts.collect();
            dataset.with_vlen_strings(
                &texts.ok_or_else(|| error!(Unsupported, "strings must be UTF-8 with no zero byte"))?,
            );
        }
    }
    dataset.with_shape(&sizes);
    if dtype == DataType::BFloat16 {
        dataset.set_attr(DTYPE_ATTR, AttrValue::VarLenString(dtype.name().to_owned()));
    }
    Ok(())
}
