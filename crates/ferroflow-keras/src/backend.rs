//! Settings that all layers share, and masks.

use std::cell::Cell;

pub use crate::engine::notes::{mask_of, with_mask};
use crate::layers::DataFormat;
use crate::prelude::*;

thread_local! {
    static FLOATX: Cell<DType> = const { Cell::new(DType::Float32) };
}

/// The dtype of the inputs that this thread makes, and of its layers unless they have a
/// [policy](crate::mixed_precision); float32 unless it is set.
pub fn floatx() -> DType {
    FLOATX.get()
}

/// Sets [`floatx`].
///
/// # Errors
/// If the dtype is not a floating-point one.
pub fn set_floatx(dtype: DType) -> Result<()> {
    ensure!(dtype.is_floating(), "floatx must be a floating-point dtype, not {dtype}");
    FLOATX.set(dtype);
    Ok(())
}

/// The small number that keeps logarithms and divisions finite.
pub const fn epsilon() -> f64 {
    1e-7
}

/// Where layers expect an image's channels unless they are told otherwise: last.
pub const fn image_data_format() -> DataFormat {
    DataFormat::ChannelsLast
}

/// Restarts this thread's automatic layer names, and its global dtype policy. Memory needs no clearing: a model is freed when it is dropped.
pub fn clear_session() {
    crate::engine::naming::reset();
    crate::mixed_precision::reset_global_policy();
}
