//! The figures that training reports.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

use super::ledger::SharedLedger;
use crate::prelude::*;

/// The loss and metrics at one moment, by name. A metric with several values has them as `name[0]`, `name[1]`, ….
///
/// On a GPU, reading those of a step waits for that step, so a callback that leaves them unread costs nothing.
#[derive(Default)]
pub struct Logs {
    known: BTreeMap<String, f64>,
    /// Stands in for `known` while a GPU may still be working the figures out.
    late: Option<Box<Late>>,
}

struct Late {
    ledger: SharedLedger,
    read: OnceLock<Result<Logs>>,
}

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
        let figures = self.figures()?;
        figures.get(name).copied().ok_or_else(|| missing(name, figures.keys()))
    }

    /// Adds or replaces a figure.
    pub fn insert(&mut self, name: impl Into<String>, value: f64) {
        if self.late.is_some() {
            *self = self.clone();
        }
        self.known.insert(name.into(), value);
    }

    /// The figures, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        // If the GPU has failed there are none, and the next step says why.
        self.figures().into_iter().flatten().map(|(name, &value)| (name.as_str(), value))
    }

    /// The figures after a ledger's last step. They must be read, or dropped, before it takes another.
    pub(super) fn late(ledger: SharedLedger) -> Self {
        Self { known: BTreeMap::new(), late: Some(Box::new(Late { ledger, read: OnceLock::new() })) }
    }

    fn figures(&self) -> Result<&BTreeMap<String, f64>> {
        let Some(late) = &self.late else { return Ok(&self.known) };
        let read = late.read.get_or_init(|| late.ledger.lock().read_all());
        read.as_ref().map(|logs| &logs.known).map_err(Clone::clone)
    }

    /// Reads named tensors.
    pub(super) fn of(tensors: &Tensors) -> Result<Self> {
        ensure!(tensors.names().len() == tensors.len(), "a step must return named tensors, but returned {tensors}");
        let mut logs = Self::new();
        for (name, tensor) in tensors.names().into_iter().zip(tensors) {
            match tf::internal::on_host(|| tf::cast(tensor, DType::Float64))?.as_slice()? {
                &[value] => logs.insert(name, value),
                values => {
                    values.iter().enumerate().for_each(|(index, &value)| logs.insert(format!("{name}[{index}]"), value))
                }
            }
        }
        Ok(logs)
    }
}

impl Clone for Logs {
    fn clone(&self) -> Self {
        Self { known: self.figures().cloned().unwrap_or_default(), late: None }
    }
}

impl PartialEq for Logs {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Logs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Logs").field(&BTreeMap::from_iter(self.iter())).finish()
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
