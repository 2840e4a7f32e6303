//! The first values of weights.

mod orthogonal;
mod random;
mod stft;

use std::cell::Cell;

pub use orthogonal::Orthogonal;
pub use random::*;
pub use stft::{ComplexPart, STFT, SignalWindow, WindowScaling};

use crate::config::{described, family};
use crate::layers::Numbers;
use crate::prelude::*;

/// Gives a weight its first value.
pub trait Initializer: Send + Sync + 'static {
    /// A tensor of this shape and dtype.
    ///
    /// # Errors
    /// If it has none for such a shape or dtype.
    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor>;

    /// [`call`](Self::call) for a kernel of which one unit has so many inputs and outputs, whatever its shape suggests.
    #[doc(hidden)]
    fn call_with_fans(&self, shape: &[usize], dtype: DType, fans: [usize; 2]) -> Result<Tensor> {
        let _ = fans;
        self.call(shape, dtype)
    }

    described!();
}

/// Any initializer, or Keras's name for one.
pub type AnyInitializer = Choice<dyn Initializer>;

family! {
    chosen Initializer "initializer" in "keras.initializers":
    Zeros, Ones, Constant, Identity, Orthogonal, RandomNormal, RandomUniform, TruncatedNormal, VarianceScaling,
    GlorotNormal, GlorotUniform, HeNormal, HeUniform, LecunNormal, LecunUniform, STFT;
    "zero" = Zeros, "one" = Ones, "normal" = RandomNormal, "uniform" = RandomUniform,
    "OrthogonalInitializer" = Orthogonal, "IdentityInitializer" = Identity, "STFTInitializer" = STFT,
}

thread_local! {
    static IS_LOADING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` with all new weights starting as zeros, for when a file is about to overwrite every one of them.
pub(crate) fn skipped<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_LOADING.set(self.0);
        }
    }
    let _restore = Restore(IS_LOADING.replace(true));
    work()
}

/// Whether this runs inside [`skipped`].
pub(crate) fn are_skipped() -> bool {
    IS_LOADING.get()
}

pub(crate) fn first_value(
    initializer: &dyn Initializer,
    shape: &[usize],
    dtype: DType,
    fans: Option<[usize; 2]>,
) -> Result<Tensor> {
    match fans {
        _ if IS_LOADING.get() => Tensor::untouched_zeros(dtype, shape),
        Some(fans) => initializer.call_with_fans(shape, dtype, fans),
        None => initializer.call(shape, dtype),
    }
}

configurable! {
    /// All zeros.
    Zeros { new() }

    /// All ones.
    Ones { new() }

    /// One value everywhere.
    Constant { new(value: Numbers as into) harmless ["verify_shape"] }

    /// The identity matrix.
    Identity {
        new()
        options {
            /// The value on the diagonal; 1 by default.
            gain: f64 = 1.0,
        }
    }
}

impl Initializer for Zeros {
    configured!();

    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        tf::zeros(shape, dtype)
    }
}

impl Initializer for Ones {
    configured!();

    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        tf::ones(shape, dtype)
    }
}

impl Initializer for Constant {
    configured!();

    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        tf::broadcast_to(self.value.tensor(dtype), shape)
    }
}

impl Initializer for Identity {
    configured!();

    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let &[rows, columns] = shape else { bail!("Identity can initialise only a matrix, not shape {shape:?}") };
        tf::multiply(tf::eye(rows, tf::Eye::new().num_columns(columns).dtype(dtype)), self.gain)
    }
}
