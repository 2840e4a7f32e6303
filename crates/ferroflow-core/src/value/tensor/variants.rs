//! Variant tensors that are not scalars, such as a batch of encoded ragged rows.

use std::sync::Arc;

use super::{Tensor, Value};
use crate::value::shape::dim;
use crate::{DType, TensorSpec};

/// The elements, each a variant scalar.
struct Variants(Vec<Tensor>);

/// An element that is zero whatever the others hold, as is the gradient of one that was not used.
struct Zero;

impl Tensor {
    pub(super) fn zero_variants(dims: &[usize]) -> crate::Result<Self> {
        super::check_limit(DType::Int64, dims)?;
        let mut elements = Vec::new();
        let reserved = elements.try_reserve_exact(dim::product(dims));
        reserved.map_err(|_| crate::error!(ResourceExhausted, "cannot allocate so many variants"))?;
        elements.resize(dim::product(dims), Self::from_object(DType::Variant, Arc::new(Zero)));
        Ok(Self::from_variants(elements, dims))
    }

    /// Whether this is a variant scalar that stands for zero.
    #[doc(hidden)]
    pub fn is_zero_variant(&self) -> bool {
        self.object::<Zero>().is_some()
    }

    /// A variant tensor of these scalars, of which there must be as many as `dims` hold.
    #[doc(hidden)]
    pub fn from_variants(mut elements: Vec<Tensor>, dims: &[usize]) -> Self {
        if dims.is_empty() {
            return elements.swap_remove(0);
        }
        Self::new(TensorSpec::new(dims, DType::Variant), Value::Object(Arc::new(Variants(elements))))
    }

    /// The elements of an eager variant tensor, as scalars.
    #[doc(hidden)]
    pub fn variants(&self) -> &[Tensor] {
        self.object().map_or(std::slice::from_ref(self), |Variants(elements)| elements)
    }

    /// One slice along the first axis of an eager tensor of any dtype.
    pub(crate) fn row(&self, index: usize) -> Self {
        let dims = &self.dims()[1..];
        let len = dim::product(dims);
        match self.dtype() {
            DType::Variant => Self::from_variants(self.variants()[index * len..][..len].to_vec(), dims),
            _ => self.view(index * len, dims),
        }
    }
}
