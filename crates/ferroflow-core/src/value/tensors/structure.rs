//! How a flat list of tensors is nested.

use crate::{Result, bail};

/// Each [`One`](Self::One) stands for the next tensor of the flat list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Structure {
    /// A lone tensor.
    One,
    /// Items by position.
    List(Vec<Structure>),
    /// Sorted by name, which is the order in which `tf.nest` flattens a dict.
    Named(Vec<(String, Structure)>),
    /// A list of the tensors that make up one value.
    Composite(Composite, Vec<Structure>),
}

/// A kind of value that travels as several tensors, or as one that does not tell all about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Composite {
    /// The flat values, and then the splits from the outermost on.
    Ragged,
    /// The indices, the values and the dense shape.
    Sparse,
    /// The list of a `TensorArray` that cannot grow.
    FixedArray,
}

impl Structure {
    /// A list of `len` lone tensors.
    pub fn flat(len: usize) -> Self {
        Self::List(vec![Self::One; len])
    }

    /// The number of tensors.
    pub fn len(&self) -> usize {
        match self {
            Self::One => 1,
            _ => self.children().map(Self::len).sum(),
        }
    }

    /// Whether it has no tensor.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Self> {
        let (list, named): (&[Self], &[(String, Self)]) = match self {
            Self::One => (&[], &[]),
            Self::List(items) | Self::Composite(_, items) => (items, &[]),
            Self::Named(fields) => (&[], fields),
        };
        list.iter().chain(named.iter().map(|(_, field)| field))
    }

    /// The lone tensors and composites, in order.
    pub fn values(&self) -> Vec<&Self> {
        match self {
            Self::One | Self::Composite(..) => vec![self],
            _ => self.children().flat_map(Self::values).collect(),
        }
    }

    /// The same nesting, with the next of `values` in the place of each of its own [values](Self::values).
    pub(crate) fn with_values(&self, values: &mut dyn Iterator<Item = Self>) -> Self {
        match self {
            Self::One | Self::Composite(..) => values.next().unwrap_or(Self::flat(0)),
            Self::List(items) => Self::List(items.iter().map(|item| item.with_values(values)).collect()),
            Self::Named(fields) => {
                Self::Named(fields.iter().map(|(name, field)| (name.clone(), field.with_values(values))).collect())
            }
        }
    }

    /// A name for each tensor: the path to it, such as `args_0` or `image`.
    pub fn leaf_names(&self) -> Vec<String> {
        match self {
            Self::Named(fields) => fields.iter().flat_map(|(name, field)| field.names_under(name)).collect(),
            _ => self.names_under("args"),
        }
    }

    fn names_under(&self, path: &str) -> Vec<String> {
        match self {
            Self::One => vec![path.to_owned()],
            Self::List(items) | Self::Composite(_, items) => {
                items.iter().enumerate().flat_map(|(i, item)| item.names_under(&format!("{path}_{i}"))).collect()
            }
            Self::Named(fields) => {
                fields.iter().flat_map(|(name, field)| field.names_under(&format!("{path}_{name}"))).collect()
            }
        }
    }

    /// The items of a list, after making anything else the first item of one.
    pub(crate) fn as_list(&mut self) -> &mut Vec<Self> {
        *self = match std::mem::replace(self, Self::One) {
            Self::List(items) | Self::Composite(_, items) => Self::List(items),
            other => Self::List(vec![other]),
        };
        let Self::List(items) = self else { unreachable!("it was just made a list") };
        items
    }

    /// Makes room for a tensor at a flat position up to [`len`](Self::len), in the outermost list that has a gap there.
    pub(crate) fn insert(&mut self, mut position: usize) -> Result<()> {
        if let Self::Named(_) = self
            && (1..self.len()).contains(&position)
        {
            bail!("a tensor without a name cannot be inserted among named ones");
        }
        let items = self.as_list();
        let mut index = 0;
        while position > 0 {
            match position.checked_sub(items[index].len()) {
                Some(rest) => (position, index) = (rest, index + 1),
                None => return items[index].insert(position),
            }
        }
        items.insert(index, Self::One);
        Ok(())
    }
}
