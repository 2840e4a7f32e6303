//! The figures that training reports.

use std::collections::BTreeMap;
use std::fmt;

use crate::prelude::*;

/// The loss and metrics at one moment, by name. A metric with several values has them as `name[0]`, `name[1]`, ….
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logs(BTreeMap<String, f64>);

fn missing<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> tf::Error {
    error!(NotFound, "nothing is logged as {name:?}; the names are {}", known.cloned().collect::<Vec<_>>().join(", "))
}

impl Logs {
    /// No figures.
    pub fn new() -> Self {
        Self::default()
    }

    /// The figure of this name, such as `loss` or `val_accuracy`.
    ///
    /// # Errors
    /// `NotFound`, listing the names that there are.
    pub fn get(&self, name: &str) -> Result<f64> {
        self.0.get(name).copied().ok_or_else(|| missing(name, self.0.keys()))
    }

    /// Adds or replaces a figure.
    pub fn insert(&mut self, name: impl Into<String>, value: f64) {
        self.0.insert(name.into(), value);
    }

    /// The figures, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, &value)| (name.as_str(), value))
    }

    /// Reads named tensors.
    pub(super) fn of(tensors: &Tensors) -> Result<Self> {
        ensure!(tensors.names().len() == tensors.len(), "a step must return named tensors, but returned {tensors}");
        let mut logs = Self::new();
        for (name, tensor) in tensors.names().into_iter().zip(tensors) {
            match tf::cast(tensor, DType::Float64)?.as_slice()? {
                &[value] => logs.insert(name, value),
                values => {
                    values.iter().enumerate().for_each(|(index, &value)| logs.insert(format!("{name}[{index}]"), value))
                }
            }
        }
        Ok(logs)
    }
}

/// Prints as Keras's progress bar does: `accuracy: 0.9120 - loss: 0.3012`.
impl fmt::Display for Logs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |(name, value): (&str, f64)| {
            if value.abs() < 1e-3 && value != 0.0 {
                format!("{name}: {value:.4e}")
            } else {
                format!("{name}: {value:.4}")
            }
        };
        f.write_str(&self.iter().map(show).collect::<Vec<_>>().join(" - "))
    }
}

/// The means of steps' figures over the samples so far.
#[derive(Default)]
pub(super) struct Averages {
    /// The weighted sum and the total weight of each figure.
    sums: BTreeMap<String, (f64, f64)>,
    /// Keras weights an output's own loss by the batch's size only where its trace knows that size, which is for
    /// batches like the first. Others have a weight of 1.
    pub follows_traces: bool,
    first_size: Option<usize>,
}

impl Averages {
    /// Takes in one step's means, and returns the means so far together with that step's running figures.
    pub(super) fn update(&mut self, means: Logs, mut running: Logs, samples: usize) -> Logs {
        for (name, mean) in means.0 {
            let is_relaxed = self.follows_traces && *self.first_size.get_or_insert(samples) != samples;
            let weight = if is_relaxed && name != "loss" { 1.0 } else { samples as f64 };
            let (sum, total) = self.sums.entry(name.clone()).or_default();
            (*sum, *total) = (*sum + mean * weight, *total + weight);
            running.insert(name, *sum / *total);
        }
        running
    }
}

/// The logs of each epoch of one call of `fit`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    epochs: Vec<usize>,
    values: BTreeMap<String, Vec<f64>>,
    /// The epoch of each value, as validation may skip some.
    pub(crate) logged_at: BTreeMap<String, Vec<usize>>,
}

impl History {
    /// The numbers of the epochs that ran, from 0.
    pub fn epochs(&self) -> &[usize] {
        &self.epochs
    }

    /// One figure for each epoch that logged it: Python's `history.history[name]`.
    ///
    /// # Errors
    /// `NotFound`, listing the names that there are.
    pub fn get(&self, name: &str) -> Result<&[f64]> {
        self.values.get(name).map(Vec::as_slice).ok_or_else(|| missing(name, self.values.keys()))
    }

    /// All figures, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.values.iter().map(|(name, values)| (name.as_str(), values.as_slice()))
    }

    pub(super) fn push(&mut self, epoch: usize, logs: &Logs) {
        self.epochs.push(epoch);
        for (name, value) in logs.iter() {
            self.values.entry(name.to_owned()).or_default().push(value);
            self.logged_at.entry(name.to_owned()).or_default().push(epoch);
        }
    }
}
