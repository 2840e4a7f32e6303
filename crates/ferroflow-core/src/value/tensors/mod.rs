//! One tensor or many.

mod composites;
mod convert;
mod structure;

use std::fmt;
use std::ops::{Deref, DerefMut};

pub(crate) use convert::converts_to_one_tensor;
pub use convert::{FromTensors, IntoTensors};
use smallvec::SmallVec;
pub use structure::Composite;
pub use structure::Structure;

use crate::{DType, Result, Tensor, TensorShape, ensure, error};

/// One tensor or many: what layers, traced functions and signatures take and return.
///
/// It dereferences to a flat slice of tensors, and remembers whether they are one, a list, named, or nested. Where
/// one tensor is expected, a `Tensors` that holds exactly one will do, with operators too.
///
/// ```
/// # use ferroflow_core::{self as tf, Tensor, Tensors};
/// let (a, b) = (tf::constant([1, 2])?, tf::constant(3)?);
/// let mut list = Tensors::from(&a);
/// list.push(b.clone());
/// let (first, second): (Tensor, Tensor) = list.clone().unpack()?;
/// assert_eq!((first + second).eval()?.to_vec::<i32>()?, [4, 5]);
/// assert!(list.single().is_err());
///
/// let named = Tensors::named([("ids", &a), ("count", &b)])?;
/// assert_eq!(named.field("count")?.single()?.item::<i32>()?, 3);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Tensors {
    flat: SmallVec<[Tensor; 2]>,
    structure: Structure,
}

impl Tensors {
    /// An empty list.
    pub fn new() -> Self {
        Self { flat: SmallVec::new(), structure: Structure::flat(0) }
    }

    /// Python's dict of tensors, or of further structures. The flat order is that of the sorted names, as in `tf.nest`.
    ///
    /// # Errors
    /// If a name comes twice, or a value is an error.
    pub fn named(fields: impl IntoIterator<Item = (impl Into<String>, impl IntoTensors)>) -> Result<Self> {
        let fields = fields.into_iter().map(|(name, value)| Ok((name.into(), value.into_tensors()?)));
        Self::from_fields(fields.collect::<Result<_>>()?)
    }

    fn from_fields(mut fields: Vec<(String, Self)>) -> Result<Self> {
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some(pair) = fields.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            crate::bail!("the name {:?} is given twice", pair[0].0);
        }
        let flat = fields.iter().flat_map(|(_, field)| field.iter().cloned()).collect();
        Ok(Self {
            flat,
            structure: Structure::Named(fields.into_iter().map(|(name, field)| (name, field.structure)).collect()),
        })
    }

    /// `flat` must hold as many tensors as `structure` has places.
    #[doc(hidden)]
    pub fn from_parts(flat: impl IntoIterator<Item = Tensor>, structure: Structure) -> Self {
        Self { flat: flat.into_iter().collect(), structure }
    }

    #[doc(hidden)]
    pub fn structure(&self) -> &Structure {
        &self.structure
    }

    /// Whether this is a list, even of one tensor, rather than a lone tensor or named ones.
    pub fn is_list(&self) -> bool {
        matches!(self.structure, Structure::List(_) | Structure::Composite(..))
    }

    /// Makes this a list, or a list of one tensor that tensor alone. Named tensors become a flat list.
    ///
    /// # Errors
    /// If a list of another length than one should stop being a list.
    pub fn set_is_list(&mut self, is_list: bool) -> Result<()> {
        if is_list && !self.is_list() {
            self.structure = Structure::flat(self.len());
        } else if !is_list && self.is_list() {
            self.single()?;
            self.structure = Structure::One;
        }
        Ok(())
    }

    /// The names of named tensors, in order; otherwise none.
    pub fn names(&self) -> Vec<&str> {
        match &self.structure {
            Structure::Named(fields) => fields.iter().map(|(name, _)| name.as_str()).collect(),
            _ => Vec::new(),
        }
    }

    /// What is held under a name.
    ///
    /// # Errors
    /// `NotFound`, listing the names that there are.
    pub fn field(&self, name: &str) -> Result<Self> {
        let names = self.names();
        let index = names.iter().position(|known| *known == name);
        let index = index.ok_or_else(|| error!(NotFound, "no tensor is named {name:?}; the names are {names:?}"))?;
        Ok(self.items().swap_remove(index))
    }

    /// The outermost items of a list or of named tensors, each with its own structure. A lone tensor is its own item.
    pub fn items(&self) -> Vec<Self> {
        if self.structure == Structure::One {
            return vec![self.clone()];
        }
        let mut flat = self.iter().cloned();
        self.structure.children().map(|item| Self::from_parts(flat.by_ref().take(item.len()), item.clone())).collect()
    }

    /// Appends a tensor. A lone tensor, or named ones, first become the first item of a list.
    pub fn push(&mut self, tensor: impl Into<Tensor>) {
        self.structure.as_list().push(Structure::One);
        self.flat.push(tensor.into());
    }

    /// Inserts a tensor at a position in the flat list.
    ///
    /// # Errors
    /// If the position is past the end, or among named tensors.
    pub fn insert(&mut self, index: usize, tensor: impl Into<Tensor>) -> Result<()> {
        ensure!(index <= self.len(), "cannot insert at {index} in a list of {} tensors", self.len());
        self.structure.insert(index)?;
        self.flat.insert(index, tensor.into());
        Ok(())
    }

    /// Replaces the tensor at a position in the flat list.
    ///
    /// # Errors
    /// If there is none.
    pub fn set(&mut self, index: usize, tensor: impl Into<Tensor>) -> Result<()> {
        ensure!(index < self.len(), "index {index} is out of range for {} tensors", self.len());
        self.flat[index] = tensor.into();
        Ok(())
    }

    /// The only tensor.
    ///
    /// # Errors
    /// If there is not exactly one.
    pub fn single(&self) -> Result<&Tensor> {
        ensure!(self.len() == 1, "expected one tensor, but got {}", self.len());
        Ok(&self.flat[0])
    }

    /// Destructures into a tensor, tuple, array or `Vec`.
    ///
    /// # Errors
    /// If the number of tensors does not fit. None is ever dropped silently.
    pub fn unpack<T: FromTensors>(self) -> Result<T> {
        T::from_tensors(self)
    }

    /// The same structure with `map` applied to each tensor: `tf.nest.map_structure`.
    ///
    /// # Errors
    /// The first that `map` returns.
    pub fn map(&self, map: impl FnMut(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self { flat: self.iter().map(map).collect::<Result<_>>()?, structure: self.structure.clone() })
    }

    /// Other tensors in this structure: `tf.nest.pack_sequence_as`.
    ///
    /// # Errors
    /// If their number differs.
    pub fn repack(&self, flat: impl IntoIterator<Item = Tensor>) -> Result<Self> {
        let packed = Self::from_parts(flat, self.structure.clone());
        ensure!(packed.len() == self.len(), "a structure of {} tensors cannot hold {}", self.len(), packed.len());
        Ok(packed)
    }

    pub(crate) fn leader(&self) -> Result<&Tensor> {
        self.first().ok_or_else(|| error!(InvalidArgument, "the list of tensors is empty"))
    }

    /// The first tensor's dtype.
    ///
    /// # Errors
    /// If the list is empty.
    pub fn dtype(&self) -> Result<DType> {
        self.leader().map(Tensor::dtype)
    }

    /// The first tensor's shape.
    ///
    /// # Errors
    /// If the list is empty.
    pub fn shape(&self) -> Result<&TensorShape> {
        self.leader().map(Tensor::shape)
    }

    /// The first tensor's rank, if there is one and its rank is known.
    pub fn rank(&self) -> Option<usize> {
        self.first()?.rank()
    }
}

impl Default for Tensors {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for Tensors {
    type Target = [Tensor];

    fn deref(&self) -> &[Tensor] {
        &self.flat
    }
}

impl DerefMut for Tensors {
    fn deref_mut(&mut self) -> &mut [Tensor] {
        &mut self.flat
    }
}

impl<T: Into<Tensor>> Extend<T> for Tensors {
    fn extend<I: IntoIterator<Item = T>>(&mut self, tensors: I) {
        tensors.into_iter().for_each(|tensor| self.push(tensor));
    }
}

/// Collects a list, which is nested if the items are lists themselves.
impl<T: Into<Tensors>> FromIterator<T> for Tensors {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::new();
        for item in items {
            let item = item.into();
            list.structure.as_list().push(item.structure);
            list.flat.extend(item.flat);
        }
        list
    }
}

impl IntoIterator for Tensors {
    type Item = Tensor;
    type IntoIter = std::vec::IntoIter<Tensor>;

    fn into_iter(self) -> Self::IntoIter {
        self.flat.into_vec().into_iter()
    }
}

impl<'a> IntoIterator for &'a Tensors {
    type Item = &'a Tensor;
    type IntoIter = std::slice::Iter<'a, Tensor>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// A lone tensor prints as itself, and others as their count and names. An eager tensor's name is its dtype and shape.
impl fmt::Display for Tensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = match &self.structure {
            Structure::One => return self.flat[0].fmt(f),
            Structure::Named(_) => self.names().join(", "),
            Structure::List(_) | Structure::Composite(..) => {
                let name = |tensor: &Tensor| tensor.name().unwrap_or_else(|| tensor.spec().to_string());
                self.iter().map(name).collect::<Vec<_>>().join(", ")
            }
        };
        write!(f, "{} tensor{}: [{names}]", self.len(), if self.len() == 1 { "" } else { "s" })
    }
}

impl fmt::Debug for Tensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.structure {
            Structure::One => self.flat[0].fmt(f),
            Structure::List(_) | Structure::Composite(..) => f.debug_list().entries(self.items()).finish(),
            Structure::Named(_) => f.debug_map().entries(self.names().into_iter().zip(self.items())).finish(),
        }
    }
}
