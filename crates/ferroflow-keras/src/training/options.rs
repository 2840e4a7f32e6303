//! The keyword arguments of the runs other than `fit`.

use crate::callbacks::Callback;
use crate::prelude::*;

macro_rules! defaults {
    ($($type:ty),*) => {$(
        impl Default for $type {
            fn default() -> Self {
                Self::new()
            }
        }

        impl From<()> for $type {
            fn from((): ()) -> Self {
                Self::new()
            }
        }
    )*};
}

defaults!(super::Fit<'_>, Evaluate<'_>, Predict<'_>, OnBatch);

/// The keyword arguments of [`Model::evaluate`](crate::Model::evaluate). `()` stands for the defaults.
#[must_use]
pub struct Evaluate<'a> {
    pub(super) batch_size: Option<usize>,
    pub(super) steps: Option<usize>,
    pub(super) verbose: u8,
    pub(super) sample_weight: Result<Tensors>,
    pub(super) callbacks: Vec<Box<dyn Callback + 'a>>,
}

impl<'a> Evaluate<'a> {
    /// Batches of 32, with a progress bar.
    pub fn new() -> Self {
        Self { batch_size: None, steps: None, verbose: 1, sample_weight: Ok(Tensors::new()), callbacks: Vec::new() }
    }

    setter!(#[doc = "The samples in a step; by default 32, or all spread over `steps`. A dataset makes its own batches."] batch_size: usize as some);
    setter!(#[doc = "The most steps to take."] steps: usize as some);
    setter!(#[doc = "0 prints nothing, 1 a progress bar, and 2 one line."] verbose: u8);

    /// How much each sample counts: one tensor for all outputs, or one for each.
    pub fn sample_weight(self, weights: impl IntoTensors) -> Self {
        Self { sample_weight: weights.into_tensors(), ..self }
    }

    /// Adds a callback, whose `on_test_…` hooks run.
    pub fn callback(mut self, callback: impl Callback + 'a) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }
}

/// The keyword arguments of [`Model::predict`](crate::Model::predict). `()` stands for the defaults.
#[must_use]
pub struct Predict<'a> {
    pub(super) batch_size: Option<usize>,
    pub(super) steps: Option<usize>,
    pub(super) verbose: u8,
    pub(super) callbacks: Vec<Box<dyn Callback + 'a>>,
}

impl<'a> Predict<'a> {
    /// Batches of 32. Unlike in Keras, nothing is printed.
    pub fn new() -> Self {
        Self { batch_size: None, steps: None, verbose: 0, callbacks: Vec::new() }
    }

    setter!(#[doc = "The samples in a step; by default 32, or all spread over `steps`. A dataset makes its own batches."] batch_size: usize as some);
    setter!(#[doc = "The most steps to take."] steps: usize as some);
    setter!(#[doc = "0 prints nothing, 1 a progress bar, and 2 one line."] verbose: u8);

    /// Adds a callback, whose `on_predict_…` hooks run.
    pub fn callback(mut self, callback: impl Callback + 'a) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }
}

/// The keyword arguments of [`Model::train_on_batch`](crate::Model::train_on_batch) and `test_on_batch`. `()` stands for the
/// defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct OnBatch {
    pub(super) sample_weight: Result<Tensors>,
    pub(super) class_weight: Vec<(usize, f64)>,
}

impl OnBatch {
    /// All samples count alike.
    pub fn new() -> Self {
        Self { sample_weight: Ok(Tensors::new()), class_weight: Vec::new() }
    }

    /// How much each sample counts in the loss: one tensor for all outputs, or one for each.
    pub fn sample_weight(self, weights: impl IntoTensors) -> Self {
        Self { sample_weight: weights.into_tensors(), ..self }
    }

    /// How much the samples of each of these classes count in the loss. Others count once.
    pub fn class_weight(self, weights: impl IntoIterator<Item = (usize, f64)>) -> Self {
        Self { class_weight: weights.into_iter().collect(), ..self }
    }
}
