//! The figures of a pass, step by step. Those on a GPU are read a few steps late, so that the host never waits for one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Logs;
use crate::prelude::*;

/// How many steps may be unread. A GPU has no more than this in flight.
const LAG: usize = 3;

pub(super) type SharedLedger = Arc<Mutex<Ledger>>;

/// What one step returned.
pub(super) struct StepFigures {
    /// Of this step's samples alone.
    pub means: Tensors,
    /// Of the pass so far.
    pub running: Tensors,
}

impl StepFigures {
    pub(super) fn read(&self) -> Result<(Logs, Logs)> {
        Ok((Logs::of(&self.means)?, Logs::of(&self.running)?))
    }

    fn are_on_host(&self) -> bool {
        !self.means.iter().chain(&self.running).any(Tensor::is_only_on_device)
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The weighted sum and the total weight of each mean.
    sums: BTreeMap<String, (f64, f64)>,
    /// Keras weights an output's own loss by the batch's size only where its trace knows that size, which is for
    /// batches like the first. Others have a weight of 1.
    follows_traces: bool,
    first_size: Option<usize>,
    has_read_any: bool,
    /// Each with its count of samples.
    unread: VecDeque<(StepFigures, usize)>,
    /// After the last step that was read.
    latest: Logs,
}

impl Ledger {
    pub(super) fn new(follows_traces: bool) -> SharedLedger {
        Arc::new(Mutex::new(Self { follows_traces, ..Self::default() }))
    }

    /// Takes in a step whose figures have been read.
    pub(super) fn add(&mut self, (means, mut running): (Logs, Logs), samples: usize) {
        for (name, mean) in means.iter() {
            let is_relaxed = self.follows_traces && *self.first_size.get_or_insert(samples) != samples;
            let weight = if is_relaxed && name != "loss" { 1.0 } else { samples as f64 };
            let (sum, total) = self.sums.entry(name.to_owned()).or_default();
            (*sum, *total) = (*sum + mean * weight, *total + weight);
            running.insert(name, *sum / *total);
        }
        (self.latest, self.has_read_any) = (running, true);
    }

    pub(super) fn add_unread(&mut self, figures: StepFigures, samples: usize) -> Result<()> {
        let lag = if figures.are_on_host() { 0 } else { LAG };
        self.unread.push_back((figures, samples));
        self.read_but_for(lag)
    }

    fn read_but_for(&mut self, lag: usize) -> Result<()> {
        while let Some((figures, samples)) = self.unread.front().filter(|_| self.unread.len() > lag) {
            self.add(figures.read()?, *samples);
            self.unread.pop_front();
        }
        Ok(())
    }

    /// The figures after the last step.
    pub(super) fn read_all(&mut self) -> Result<Logs> {
        self.read_but_for(0).map(|()| self.latest.clone())
    }

    /// The figures as far as they have been read.
    pub(super) fn latest(&self) -> &Logs {
        &self.latest
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_read_any && self.unread.is_empty()
    }
}
