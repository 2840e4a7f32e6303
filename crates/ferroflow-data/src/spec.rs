//! What the elements of a dataset have in common.

use std::fmt;
use std::ops::Deref;

use ferroflow_core::ConcreteFunction;

use crate::prelude::*;

/// The structure of a dataset's elements, with a dtype and a shape for each tensor. It dereferences to the flat list.
#[derive(Clone)]
pub struct ElementSpec {
    /// Any tensors in that structure.
    layout: Tensors,
    specs: Vec<TensorSpec>,
}

impl ElementSpec {
    pub(crate) fn of(element: &Tensors) -> Self {
        Self { layout: element.clone(), specs: element.iter().map(|tensor| tensor.spec().clone()).collect() }
    }

    /// A list of these.
    pub(crate) fn list(items: Vec<Self>) -> Self {
        let layout = items.iter().map(|item| &item.layout).collect();
        Self { layout, specs: items.into_iter().flat_map(|item| item.specs).collect() }
    }

    /// The names of named elements, in order; otherwise none.
    pub fn names(&self) -> Vec<&str> {
        self.layout.names()
    }

    /// The outermost items, each with its own structure, as [`Tensors::items`] gives them.
    pub fn items(&self) -> Vec<Self> {
        let mut specs = self.specs.iter().cloned();
        let item = |layout: Tensors| Self { specs: specs.by_ref().take(layout.len()).collect(), layout };
        self.layout.items().into_iter().map(item).collect()
    }

    /// Whether a ragged or sparse tensor is among them, whose parts do not gain or lose an axis as it does.
    pub(crate) fn has_composite(&self) -> bool {
        self.layout.has_composite()
    }

    /// Whether any of the tensors go by names, at whatever depth.
    pub(crate) fn has_names(&self) -> bool {
        !is_lone(&self.layout) && (!self.names().is_empty() || self.items().iter().any(Self::has_names))
    }

    pub(crate) fn has_structure_of(&self, tensors: &Tensors) -> bool {
        same_structure(&self.layout, tensors)
    }

    /// The same structure and dtypes with other shapes.
    pub(crate) fn reshaped(mut self, mut change: impl FnMut(&TensorShape) -> Result<TensorShape>) -> Result<Self> {
        for spec in &mut self.specs {
            *spec = TensorSpec::new(change(spec.shape())?, spec.dtype());
        }
        Ok(self)
    }

    /// What `function` gives for such elements, found by tracing it.
    pub(crate) fn through(&self, function: &dyn Fn(Tensors) -> Result<Tensors>) -> Result<Self> {
        Ok(Self::of(&ConcreteFunction::trace_for("map", &self.layout, &self.specs, function)?.outputs()))
    }

    /// Checks that two kinds of element differ at most in their shapes.
    pub(crate) fn check_alike(&self, other: &Self, stage: &str) -> Result<()> {
        let same_dtypes = self.iter().map(TensorSpec::dtype).eq(other.iter().map(TensorSpec::dtype));
        ensure!(
            same_dtypes && same_structure(&self.layout, &other.layout),
            "{stage}: elements differ in structure or dtype: {self} and {other}"
        );
        Ok(())
    }
}

fn is_lone(tensors: &Tensors) -> bool {
    tensors.len() == 1 && !tensors.is_list() && tensors.names().is_empty()
}

fn same_structure(a: &Tensors, b: &Tensors) -> bool {
    if is_lone(a) || is_lone(b) {
        return is_lone(a) == is_lone(b);
    }
    let (a_items, b_items) = (a.items(), b.items());
    a.names() == b.names()
        && a_items.len() == b_items.len()
        && a_items.iter().zip(&b_items).all(|(a, b)| same_structure(a, b))
}

impl Deref for ElementSpec {
    type Target = [TensorSpec];

    fn deref(&self) -> &[TensorSpec] {
        &self.specs
    }
}

/// Prints as `[{"ids": int32 (None, 8)}, float32 (None,)]`.
impl fmt::Debug for ElementSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.names() {
            _ if is_lone(&self.layout) => write!(f, "{}", self.specs[0]),
            names if names.is_empty() => f.debug_list().entries(self.items()).finish(),
            names => f.debug_map().entries(names.into_iter().zip(self.items())).finish(),
        }
    }
}

impl fmt::Display for ElementSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}
