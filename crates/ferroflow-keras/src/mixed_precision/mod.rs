//! Dtype policies: layers that keep their weights in `float32` and compute in 16 bits.
//!
//! ```
//! use ferroflow::keras::{self, layers::*, mixed_precision};
//! use ferroflow::{self as tf, DType};
//!
//! mixed_precision::set_global_policy("mixed_float16")?;
//! let (hidden, last) = (Dense::new(4).shared(), Dense::new(1).dtype("float32"));
//! let mut model = keras::sequential![keras::Input::new([2]), hidden.clone(), last]?;
//! model.compile("adam", "mse", ())?;
//!
//! let x = tf::ones([1, 2], ())?;
//! assert_eq!(hidden.weights()[0].dtype(), DType::Float32);
//! assert_eq!(hidden.apply(&x)?[0].dtype(), DType::Float16);
//! assert_eq!(model.predict(&x, ())?[0].dtype(), DType::Float32);
//! assert_eq!(model.optimizer()?.scale_loss(1f32)?.item::<f32>()?, 32768.0);
//! # tf::Result::<()>::Ok(())
//! ```

pub(crate) mod parts;
mod policy;

use std::cell::Cell;

pub use policy::{AnyPolicy, DTypePolicy};

use crate::prelude::*;

/// Keras's other name for a [`DTypePolicy`].
pub type Policy = DTypePolicy;

thread_local! {
    static GLOBAL_POLICY: Cell<Option<DTypePolicy>> = const { Cell::new(None) };
}

/// The policy of the layers and models that this thread makes. Unless it is set, that is [`floatx`](crate::backend::floatx).
pub fn global_policy() -> DTypePolicy {
    GLOBAL_POLICY.get().unwrap_or_else(|| crate::backend::floatx().into())
}

/// Sets the [`global_policy`]. Layers that exist keep theirs.
///
/// # Errors
/// If the policy is unknown, is quantised, or is not of floating-point dtypes.
pub fn set_global_policy(policy: impl Into<AnyPolicy>) -> Result<()> {
    let policy = policy.into().0?;
    ensure!(policy.quantization.is_none(), "the global policy cannot be {policy}; quantize the model instead");
    ensure!(policy.compute_dtype().is_floating(), "the global policy must be of floating-point dtypes, not {policy}");
    GLOBAL_POLICY.set(Some(policy));
    Ok(())
}

/// Lets the global policy follow `floatx` again.
pub(crate) fn reset_global_policy() {
    GLOBAL_POLICY.set(None);
}
