//! MNIST: 60,000 and 10,000 handwritten digits.

use super::{Source, Splits};
use crate::prelude::*;

/// Images of 28 by 28 and labels from 0 to 9, all `uint8`, from `mnist.npz`.
///
/// # Errors
/// If the file cannot be fetched or read.
pub fn load_data(source: impl Into<Source>) -> Result<Splits> {
    source.into().read("mnist.npz", "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1", |path| {
        let arrays = ferroflow_numpy::load_npz(path)?;
        Ok(((arrays.get("x_train")?, arrays.get("y_train")?), (arrays.get("x_test")?, arrays.get("y_test")?)))
    })
}
