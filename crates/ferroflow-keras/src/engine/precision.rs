//! How a layer whose policy has a dtype of 16 bits casts its inputs, its weights and its outputs.

use super::dtypes::is_half;
use super::notes;
use crate::mixed_precision::DTypePolicy;
use crate::prelude::*;

/// Where a layer rounds to a compute dtype of 16 bits. With a wider one they are all alike.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// Its inputs and weights are cast to that dtype, and it computes in it. This is the rule for users' layers.
    Policy,
    /// Its inputs and outputs are rounded. Between those it computes in float32, with its weights as they are.
    Float32,
    /// As `Float32`, but only its outputs are rounded.
    Float32FromInputs,
    /// As `Policy`, and its outputs are cast too, since the layers inside it may have other policies.
    Wrapper,
}

/// Says which [`Precision`] a layer has, inside its `impl Layer`.
macro_rules! precision {
    ($precision:ident) => {
        fn precision(&self) -> $crate::engine::Precision {
            $crate::engine::Precision::$precision
        }
    };
}

pub(crate) use precision;

impl Precision {
    fn widens(self, policy: DTypePolicy) -> bool {
        matches!(self, Self::Float32 | Self::Float32FromInputs) && is_half(policy.compute_dtype())
    }

    /// The dtype to which the layer's [`DtypeRule`](super::DtypeRule) casts.
    pub(super) fn input_dtype(self, policy: DTypePolicy) -> DType {
        if self == Self::Float32FromInputs && self.widens(policy) { DType::Float32 } else { policy.compute_dtype() }
    }

    /// Runs a layer's `call` on inputs that have been cast.
    pub(super) fn run(
        self,
        policy: DTypePolicy,
        inputs: &Tensors,
        call: impl FnOnce(&Tensors) -> Result<Tensors>,
    ) -> Result<Tensors> {
        let dtype = policy.compute_dtype();
        if self.widens(policy) {
            let wide = cast_where(inputs.clone(), is_half, DType::Float32)?;
            let outputs = tf::internal::autocast(Some(DType::Float32), || call(&wide))?;
            return cast_where(outputs, |given| given == DType::Float32, dtype);
        }
        let outputs = tf::internal::autocast((dtype != policy.variable_dtype()).then_some(dtype), || call(inputs))?;
        let is_mixed = |given: DType| given.is_floating() && (is_half(given) || is_half(dtype));
        if self == Self::Wrapper && dtype.is_floating() { cast_where(outputs, is_mixed, dtype) } else { Ok(outputs) }
    }
}

/// Casts those of the tensors whose dtypes are chosen.
pub(super) fn cast_where(mut tensors: Tensors, is_chosen: impl Fn(DType) -> bool, dtype: DType) -> Result<Tensors> {
    for tensor in tensors.iter_mut().filter(|tensor| is_chosen(tensor.dtype())) {
        *tensor = notes::cast(tensor, dtype)?;
    }
    Ok(tensors)
}
