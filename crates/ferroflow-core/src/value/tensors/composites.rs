//! Ragged and sparse tensors among [`Tensors`], where each is one value of several parts.

use super::{Composite, Structure, Tensors};
use crate::Tensor;

impl Tensors {
    #[doc(hidden)]
    pub fn composite(kind: Composite, parts: impl IntoIterator<Item = Tensor>) -> Self {
        let flat: Vec<_> = parts.into_iter().collect();
        let structure = Structure::Composite(kind, vec![Structure::One; flat.len()]);
        Self::from_parts(flat, structure)
    }

    /// What kind of composite this is, if it is one.
    #[doc(hidden)]
    pub fn composite_kind(&self) -> Option<Composite> {
        if let Structure::Composite(kind, _) = self.structure { Some(kind) } else { None }
    }

    /// Whether a ragged or sparse tensor is among them.
    #[doc(hidden)]
    pub fn has_composite(&self) -> bool {
        fn holds_one(structure: &Structure) -> bool {
            matches!(structure, Structure::Composite(Composite::Ragged | Composite::Sparse, _))
                || structure.children().any(holds_one)
        }
        holds_one(&self.structure)
    }

    /// Each lone tensor and each composite, in order.
    #[doc(hidden)]
    pub fn values(&self) -> Vec<Self> {
        let mut flat = self.iter().cloned();
        let value = |structure: &Structure| Self::from_parts(flat.by_ref().take(structure.len()), structure.clone());
        self.structure.values().into_iter().map(value).collect()
    }

    /// Other [values](Self::values) in the same nesting.
    #[doc(hidden)]
    pub fn with_values(&self, values: Vec<Self>) -> Self {
        let structure = self.structure.with_values(&mut values.iter().map(|value| value.structure.clone()));
        Self::from_parts(values.into_iter().flatten(), structure)
    }
}
