//! `compile`, `fit`, `evaluate` and `predict`.

mod batches;
pub(crate) mod compile;
mod epochs;
mod evaluate;
mod fit;
mod ledger;
mod logs;
mod metric_turns;
mod options;
pub(crate) mod per_output;
mod replica;
mod steps;
mod traced;

pub use batches::{Batch, BatchSource};
pub use compile::Compile;
pub use fit::Fit;
pub use logs::{History, Logs};
pub use options::{Evaluate, OnBatch, Predict};
pub use per_output::{LossWeights, Losses, Metrics};

use traced::Traced;

/// All that a model has beyond its layer.
#[derive(Default)]
pub(crate) struct Trainer {
    pub compiled: Option<compile::Compiled>,
    /// Why the file that the model came from could not give its compile settings, or else its optimizer's state.
    pub not_restored: Option<ferroflow_core::Error>,
    awaited_optimizer: compile::AwaitedOptimizer,
    custom_train_step: Option<Box<steps::CustomStep>>,
    custom_test_step: Option<Box<steps::CustomStep>>,
    train: Traced,
    test: Traced,
    predict: Traced,
    epochs: epochs::EpochCounter,
    metric_turns: metric_turns::MetricTurns,
}

impl Trainer {
    /// Drops all that holds the model's weights: its traces, and its optimizer's state.
    pub(crate) fn forget_weights(&self) {
        [&self.train, &self.test, &self.predict].into_iter().for_each(Traced::clear);
        self.compiled.iter().for_each(|compiled| compiled.optimizer.forget_state());
    }
}
