//! `evaluate` and `predict`.

use super::batches::{Arrays, read_on_host, steps_of};
use super::replica::Replica;
use super::steps::Phase;
use super::{Batch, BatchSource, Logs};
use crate::Model;
use crate::callbacks::progress::Progress;
use crate::prelude::*;

options! {
    /// The keyword arguments of [`Model::evaluate`].
    Evaluate {
        /// The samples in a step; 32 by default.
        batch_size: usize = 32,
        /// The most steps to take.
        steps: Option<usize> as some = None,
        /// 0 prints nothing, 1 a progress bar, which is the default, and 2 one line.
        verbose: u8 = 1,
        /// A weight for each sample.
        sample_weight: tf::internal::TensorOption as tensor = None,
    }
}

options! {
    /// The keyword arguments of [`Model::predict`].
    Predict {
        /// The samples in a step; 32 by default.
        batch_size: usize = 32,
        /// The most steps to take.
        steps: Option<usize> as some = None,
        /// 0 prints nothing, which is the default, 1 a progress bar, and 2 one line.
        verbose: u8 = 0,
    }
}

impl Model {
    /// The loss and metrics over all samples.
    ///
    /// # Errors
    /// If the model is not compiled, or the data does not fit it.
    pub fn evaluate(&self, x: impl IntoTensors, y: impl IntoTensors, options: impl Into<Evaluate>) -> Result<Logs> {
        let mut options = options.into();
        let weights =
            options.sample_weight.take().map_or(Ok(Tensors::new()), |weights| weights.into_tensor().map(Tensors::from));
        let all = Batch::new(x, y)?.with_sample_weight(weights)?;
        ensure!(all.rows()? > 0, "there are no samples");
        self.evaluate_dataset(Arrays::new(all, options.batch_size, false)?, options)
    }

    /// [`evaluate`](Self::evaluate) on batches of `(x, y)` or `(x, y, sample_weight)`.
    ///
    /// # Errors
    /// As `evaluate`, and what the source returns.
    pub fn evaluate_dataset(&self, batches: impl BatchSource, options: impl Into<Evaluate>) -> Result<Logs> {
        let Evaluate { steps, verbose, sample_weight, .. } = options.into();
        ensure!(sample_weight.is_none(), "a dataset gives its sample weights itself, as a third part of each batch");
        let mut progress = Progress::new(verbose, steps_of(&batches, steps, "steps")?.1);
        let logs = self.test_pass(&Replica::default(), &batches, steps, &mut |done, logs| {
            progress.update(done + 1, logs);
            Ok(())
        })?;
        progress.finish(&logs);
        Ok(logs)
    }

    pub(super) fn test_pass(
        &self,
        replica: &Replica,
        source: &dyn BatchSource,
        steps: Option<usize>,
        after_step: &mut dyn FnMut(usize, &Logs) -> Result<()>,
    ) -> Result<Logs> {
        let (mut pass, mut logs) = (self.begin_pass(Phase::Test, replica)?, None);
        let batches = replica.shard(source.batches()?).take(steps_of(source, steps, "the number of steps")?.0);
        for (step, turn) in replica.turns(batches, source).enumerate() {
            after_step(step, logs.insert(pass.step(turn?)?))?;
        }
        pass.end(logs)
    }

    /// The outputs for all samples, computed batch by batch.
    ///
    /// # Errors
    /// If the data does not fit the model.
    pub fn predict(&self, x: impl IntoTensors, options: impl Into<Predict>) -> Result<Tensors> {
        let options = options.into();
        self.predict_dataset(Arrays::new(Batch::new(x, ())?, options.batch_size, false)?, options)
    }

    /// [`predict`](Self::predict) on batches of `x`, or of `(x, y)`.
    ///
    /// # Errors
    /// As `predict`, and what the source returns.
    pub fn predict_dataset(&self, batches: impl BatchSource, options: impl Into<Predict>) -> Result<Tensors> {
        let Predict { steps, verbose, .. } = options.into();
        let (limit, count) = steps_of(&batches, steps, "steps")?;
        let (mut progress, mut parts) = (Progress::new(verbose, count), Vec::new());
        for element in read_on_host(batches.batches()?).take(limit) {
            parts.push(self.predict_on_batch(Batch::from_element(element?)?.x())?);
            progress.update(parts.len(), &Logs::new());
        }
        progress.finish(&Logs::new());
        let first = parts.first().ok_or_else(|| error!(InvalidArgument, "the dataset is empty"))?;
        let joined = (0..first.len()).map(|output| tf::concat(parts.iter().filter_map(|part| part.get(output)), 0));
        first.repack(joined.collect::<Result<Vec<_>>>()?)
    }

    /// The outputs for one batch, from an optimised graph. This is the fastest way to serve a model.
    ///
    /// # Errors
    /// If the data does not fit the model.
    pub fn predict_on_batch(&self, x: impl IntoTensors) -> Result<Tensors> {
        if self.trainer.compiled.as_ref().is_some_and(|compiled| compiled.objectives.run_eagerly) {
            return self.apply(x);
        }
        self.trainer.predict.call("predict", x.into_tensors()?, &|x| self.apply(x))
    }
}
