//! This process's part in a run of `fit`. Without a strategy it is the only one, and all of this does nothing.

use tf::internal::{stream_seed, with_numbered_stream, with_seeded_stream};

use super::batches::{Batches, read_on_host};
use super::{Batch, BatchSource, Logs, Traced};
use crate::Model;
use crate::distribute::{Averaging, Strategy};
use crate::prelude::*;

#[derive(Default)]
pub(super) struct Replica<'a>(Option<Joined<'a>>);

struct Joined<'a> {
    strategy: &'a Strategy,
    /// Rank 0's, so that all shuffle alike.
    seed: u64,
    averaging: Averaging,
    /// These steps wait for the other ranks, so they end with the run.
    train: Traced,
}

/// What this process does in one step.
pub(super) struct Turn {
    pub batch: Batch,
    /// Zero if the rank has run out, and only goes through the motions on some batch so that the others are not kept waiting.
    pub rows: usize,
    /// The rows of all ranks.
    pub total: usize,
}

impl Turn {
    pub(super) fn alone(batch: Batch) -> Result<Self> {
        batch.rows().map(|rows| Self { batch, rows, total: rows })
    }

    fn share(&self) -> f64 {
        self.rows as f64 / self.total as f64
    }
}

fn first_batch(source: &dyn BatchSource) -> Result<Batch> {
    let first = read_on_host(source.batches()?).next();
    Batch::from_element(first.ok_or_else(|| error!(InvalidArgument, "the dataset is empty"))??)
}

impl<'a> Replica<'a> {
    pub(super) fn new(strategy: Option<&'a Strategy>, model: &Model, source: &dyn BatchSource) -> Result<Self> {
        let Some(strategy) = strategy else { return Ok(Self(None)) };
        if model.weights().is_empty() {
            model.predict_on_batch(first_batch(source)?.x())?;
        }
        model.optimizer()?.build(&model.trainable_weights())?;
        let (seed, averaging) = (chiefs(strategy, stream_seed())?, Averaging::new(strategy.ranks.clone()));
        Ok(Self(Some(Joined { strategy, seed, averaging, train: Traced::default() })))
    }

    fn strategy(&self) -> Option<&'a Strategy> {
        self.0.as_ref().map(|joined| joined.strategy)
    }

    pub(super) fn is_alone(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn is_chief(&self) -> bool {
        self.strategy().is_none_or(Strategy::is_chief)
    }

    /// Gives every rank the chief's weights, optimizer state and first epoch, which a backup may have set.
    pub(super) fn begin(&self, model: &Model, initial_epoch: usize) -> Result<usize> {
        let Some(strategy) = self.strategy() else { return Ok(initial_epoch) };
        strategy.broadcast_variables(&[model.weights(), model.optimizer()?.variables()?].concat())?;
        Ok(chiefs(strategy, initial_epoch as u64)? as usize)
    }

    /// Batch norms' moving statistics follow each rank's own samples, so after an epoch all take the chief's.
    pub(super) fn end_epoch(&self, model: &Model) -> Result<()> {
        self.strategy().map_or(Ok(()), |strategy| strategy.broadcast_variables(&model.non_trainable_weights()))
    }

    /// Whether something holds on any rank.
    pub(super) fn any(&self, holds: bool) -> Result<bool> {
        Ok(self.total(holds.into())? > 0)
    }

    fn total(&self, count: usize) -> Result<usize> {
        let mut sum = [count as f64];
        self.strategy().iter().try_for_each(|strategy| strategy.ranks.sum_f64(&mut sum))?;
        Ok(sum[0] as usize)
    }

    /// How many ranks take turns at one source.
    pub(super) fn sharers(&self) -> usize {
        self.strategy().filter(|strategy| strategy.auto_shard).map_or(1, Strategy::num_replicas_in_sync)
    }

    /// Ranks that take turns at a source in different orders would see some samples twice, and others never.
    pub(super) fn check_shared_order(&self, source: &dyn BatchSource) -> Result<()> {
        let Some(strategy) = self.strategy().filter(|_| self.sharers() > 1) else { return Ok(()) };
        ensure!(
            !self.any(chiefs(strategy, source.order_key())? != source.order_key())?,
            "the ranks shuffle the dataset that they share differently; give its shuffle one seed on all of them"
        );
        Ok(())
    }

    /// Runs an epoch on random streams that the ranks share, for its order.
    pub(super) fn with_shared_stream<R>(&self, number: u64, work: impl FnOnce() -> R) -> R {
        match &self.0 {
            Some(joined) => with_seeded_stream(joined.seed, number, work),
            None => with_numbered_stream(number, work),
        }
    }

    /// Runs an epoch's steps on random streams of this rank's own, for its dropout.
    pub(super) fn with_own_stream<R>(&self, number: u64, work: impl FnOnce() -> R) -> R {
        match self.0.as_ref().filter(|joined| !joined.strategy.is_chief()) {
            Some(joined) => with_seeded_stream(joined.seed.wrapping_add(joined.strategy.rank() as u64), number, work),
            None => work(),
        }
    }

    /// The batches that fall to this rank.
    pub(super) fn shard<'b>(&self, batches: Batches<'b>) -> Batches<'b> {
        let first = self.strategy().map_or(0, Strategy::rank) % self.sharers();
        Box::new(read_on_host(batches).skip(first).step_by(self.sharers()))
    }

    /// A turn for each step, until every rank has run out of `batches`, which come from `source`.
    pub(super) fn turns(
        &self,
        mut batches: impl Iterator<Item = Result<Tensors>>,
        source: &dyn BatchSource,
    ) -> impl Iterator<Item = Result<Turn>> {
        let mut next = move || {
            let own = batches.next().map(|element| Batch::from_element(element?)).transpose()?;
            if self.0.is_none() {
                return own.map(Turn::alone).transpose();
            }
            let rows = own.as_ref().map_or(Ok(0), Batch::rows)?;
            match self.total(rows)? {
                0 => Ok(None),
                total => Ok(Some(Turn { batch: own.map_or_else(|| first_batch(source), Ok)?, rows, total })),
            }
        };
        std::iter::from_fn(move || next().transpose())
    }

    pub(super) fn train_traces(&self) -> Option<&Traced> {
        self.0.as_ref().map(|joined| &joined.train)
    }

    /// Takes a step, which gives its means and the running metrics. The gradients and means are those of all ranks.
    pub(super) fn step(
        &self,
        model: &Model,
        turn: Turn,
        step: impl FnOnce(Batch) -> Result<(Logs, Logs)>,
    ) -> Result<(Logs, Logs)> {
        let Some(joined) = &self.0 else { return step(turn.batch) };
        let (share, is_idle) = (turn.share(), turn.rows == 0);
        let state =
            if is_idle { [model.metric_variables()?, model.non_trainable_weights()].concat() } else { Vec::new() };
        let before = state.iter().map(Variable::read_value).collect::<Result<Vec<_>>>()?;
        let (mut means, running) = joined.averaging.during(share, || step(turn.batch))?;
        if is_idle {
            model.reset_metrics()?;
            state.iter().zip(before).try_for_each(|(variable, value)| variable.assign(value))?;
        }
        let mut sums = Vec::from_iter(means.iter().map(|(_, mean)| mean * share));
        joined.strategy.ranks.sum_f64(&mut sums)?;
        means.clone().iter().zip(sums).for_each(|((name, _), sum)| means.insert(name, sum));
        Ok((means, running))
    }

    /// The figures at the end of a pass, with the metrics of all ranks. A metric's variables are sums.
    pub(super) fn end_pass(&self, model: &Model, mut logs: Logs) -> Result<Logs> {
        let Some(strategy) = self.strategy() else { return Ok(logs) };
        let variables = model.metric_variables()?;
        let sums = strategy.all_reduce_sum(variables.iter().map(Variable::read_value).collect::<Result<Vec<_>>>()?)?;
        variables.iter().zip(sums).try_for_each(|(variable, sum)| variable.assign(sum))?;
        Logs::of(&model.metric_results()?)?.iter().for_each(|(name, value)| logs.insert(name, value));
        Ok(logs)
    }
}

fn chiefs(strategy: &Strategy, number: u64) -> Result<u64> {
    let mut bytes = number.to_le_bytes();
    strategy.ranks.broadcast(&mut bytes).map(|()| u64::from_le_bytes(bytes))
}
