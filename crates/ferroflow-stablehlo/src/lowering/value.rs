//! A value whose broadcast is put off.
//!
//! StableHLO broadcasts every operand to the full shape before it adds or multiplies. TensorFlow's ops broadcast by
//! themselves, and a bias must stay a vector for the compiler to make it part of a product.

use ferroflow_core::{self as tf, DType, Result, Tensor, TensorShape, TensorSpec, ensure, error};

use super::sizes;

#[derive(Clone)]
pub(super) struct Value {
    /// The elements, in a shape that broadcasts to the value's own.
    pub compact: Tensor,
    pub broadcast: Option<Broadcast>,
}

#[derive(Clone)]
pub(super) struct Broadcast {
    /// The sizes as a vector.
    pub sizes: Tensor,
    /// What is known of them while tracing.
    pub shape: TensorShape,
}

impl From<Tensor> for Value {
    fn from(compact: Tensor) -> Self {
        Self { compact, broadcast: None }
    }
}

impl Value {
    pub fn spread(compact: Tensor, sizes: Tensor, shape: &TensorShape) -> Self {
        let is_whole = shape.is_fully_defined() && compact.shape() == shape;
        Self { compact, broadcast: (!is_whole).then(|| Broadcast { sizes, shape: shape.clone() }) }
    }

    pub fn dtype(&self) -> DType {
        self.compact.dtype()
    }

    pub fn shape(&self) -> &TensorShape {
        self.broadcast.as_ref().map_or(self.compact.shape(), |broadcast| &broadcast.shape)
    }

    pub fn rank(&self) -> Result<usize> {
        rank(self.shape())
    }

    pub fn whole(&self) -> Result<Tensor> {
        match &self.broadcast {
            Some(Broadcast { sizes, shape }) => with_shape(tf::broadcast_to(&self.compact, sizes)?, shape),
            None => Ok(self.compact.clone()),
        }
    }

    pub fn size(&self, axis: usize) -> Result<Tensor> {
        match &self.broadcast {
            Some(broadcast) => sizes::element(&broadcast.sizes, axis),
            None => sizes::size(&self.compact, axis),
        }
    }

    /// The value, checked against the type that the module declares for it, and knowing all that the type says.
    pub fn declared(mut self, spec: &TensorSpec) -> Result<Self> {
        let fits = self.dtype() == spec.dtype() && self.shape().is_compatible_with(spec.shape());
        ensure!(fits, "the module needs {spec}, but has {}", TensorSpec::new(self.shape(), self.dtype()));
        match &mut self.broadcast {
            Some(broadcast) => broadcast.shape = broadcast.shape.merge_with(spec.shape())?,
            None => self.compact = with_shape(self.compact, spec.shape())?,
        }
        Ok(self)
    }
}

/// The tensor, with a check of its shape only if that says something new.
pub(super) fn with_shape(tensor: Tensor, shape: &TensorShape) -> Result<Tensor> {
    let is_known = tensor.shape().merge_with(shape)? == *tensor.shape();
    if is_known { Ok(tensor) } else { tf::ensure_shape(tensor, shape) }
}

pub(super) fn rank(shape: &TensorShape) -> Result<usize> {
    shape.rank().ok_or_else(|| error!(InvalidArgument, "the rank of a tensor is not known"))
}
