//! `evaluate` and `predict`.

use tf::internal::on_host;

use super::batches::{Arrays, read_on_host, steps_of};
use super::replica::Replica;
use super::steps::Phase;
use super::{Batch, BatchSource, Evaluate, Logs, Predict};
use crate::callbacks::Callbacks;
use crate::callbacks::progress::Progress;
use crate::engine::{Scope, ragged};
use crate::prelude::*;
use crate::{Call, Model};

impl Model {
    /// The loss and metrics over all samples.
    ///
    /// # Errors
    /// If the model is not compiled, or the data does not fit it.
    pub fn evaluate<'a>(
        &self,
        x: impl IntoTensors,
        y: impl IntoTensors,
        options: impl Into<Evaluate<'a>>,
    ) -> Result<Logs> {
        let mut options = options.into();
        let all =
            Batch::new(x, y)?.with_sample_weight(std::mem::replace(&mut options.sample_weight, Ok(Tensors::new())))?;
        ensure!(all.rows()? > 0, "there are no samples");
        self.evaluate_dataset(Arrays::new(all, options.batch_size, options.steps, false)?, options)
    }

    /// [`evaluate`](Self::evaluate) on batches of `(x, y)` or `(x, y, sample_weight)`.
    ///
    /// # Errors
    /// As `evaluate`, and what the source returns.
    pub fn evaluate_dataset<'a>(&self, batches: impl BatchSource, options: impl Into<Evaluate<'a>>) -> Result<Logs> {
        let Evaluate { steps, verbose, sample_weight, callbacks, .. } = options.into();
        ensure!(sample_weight?.is_empty(), "a dataset gives its sample weights itself, as a third part of each batch");
        let count = steps_of(&batches, steps, "steps")?.1;
        let (mut callbacks, mut progress) =
            (Callbacks::new(self, callbacks, 0..1, count), Progress::new(verbose, count));
        self.test_pass(&Replica::default(), &batches, steps, &mut callbacks, &mut progress)
    }

    pub(super) fn test_pass(
        &self,
        replica: &Replica,
        source: &dyn BatchSource,
        steps: Option<usize>,
        callbacks: &mut Callbacks,
        progress: &mut Progress,
    ) -> Result<Logs> {
        callbacks.each(|callback, training| callback.on_test_begin(training))?;
        let mut pass = self.begin_pass(Phase::Test, replica)?;
        let batches = replica.shard(source.batches()?).take(steps_of(source, steps, "the number of steps")?.0);
        for (step, turn) in replica.turns(batches, source).enumerate() {
            let logs = pass.step(turn?)?;
            callbacks.each(|callback, training| callback.on_test_batch_end(step, &logs, training))?;
            pass.show(step + 1, progress);
        }
        let logs = pass.end()?;
        progress.finish(&logs);
        callbacks.each(|callback, training| callback.on_test_end(&logs, training)).map(|()| logs)
    }

    /// The outputs for all samples, computed batch by batch.
    ///
    /// [`Tensors::unpack`] makes a `RaggedTensor` of a ragged output.
    ///
    /// # Errors
    /// If the data does not fit the model.
    pub fn predict<'a>(&self, x: impl IntoTensors, options: impl Into<Predict<'a>>) -> Result<Tensors> {
        let options = options.into();
        self.predict_dataset(Arrays::new(Batch::new(x, ())?, options.batch_size, options.steps, false)?, options)
    }

    /// [`predict`](Self::predict) on batches of `x`, or of `(x, y)`.
    ///
    /// # Errors
    /// As `predict`, and what the source returns.
    pub fn predict_dataset<'a>(&self, batches: impl BatchSource, options: impl Into<Predict<'a>>) -> Result<Tensors> {
        let Predict { steps, verbose, callbacks, .. } = options.into();
        let (limit, count) = steps_of(&batches, steps, "steps")?;
        let (mut progress, mut parts) = (Progress::new(verbose, count), Vec::new());
        let mut callbacks = Callbacks::new(self, callbacks, 0..1, count);
        callbacks.each(|callback, training| callback.on_predict_begin(training))?;
        for (step, element) in read_on_host(batches.batches()?).take(limit).enumerate() {
            let outputs = self.predict_on_batch(Batch::from_element(element?)?.x())?;
            // A GPU may have no room for the outputs of all samples. It goes on with this batch while the last comes back.
            parts.last_mut().into_iter().try_for_each(bring_to_host)?;
            parts.push(outputs);
            callbacks.each(|callback, training| callback.on_predict_batch_end(step, &parts[step], training))?;
            progress.update(parts.len(), &Logs::new());
        }
        progress.finish(&Logs::new());
        callbacks.each(|callback, training| callback.on_predict_end(training))?;
        on_host(|| concat_batches(parts))
    }

    /// The outputs for one batch, from an optimised graph. This is the fastest way to serve a model.
    ///
    /// # Errors
    /// If the data does not fit the model.
    pub fn predict_on_batch(&self, x: impl IntoTensors) -> Result<Tensors> {
        if self.trainer.compiled.as_ref().is_some_and(|compiled| compiled.objectives.run_eagerly) {
            return self.infer(x.into_tensors()?);
        }
        self.trainer.predict.call("predict", x.into_tensors()?, &|x| self.infer(x))
    }

    pub(super) fn infer(&self, x: Tensors) -> Result<Tensors> {
        Ok(self.call_outermost(x, Scope::default(), Call::new().training(false))?.0)
    }
}

fn concat_batches(batches: Vec<Tensors>) -> Result<Tensors> {
    let batches = batches.into_iter().map(ragged::pack).collect::<Result<Vec<_>>>()?;
    let first = batches.first().ok_or_else(|| error!(InvalidArgument, "the dataset is empty"))?;
    let joined = |output: usize| {
        ragged::concat_samples(&Vec::from_iter(batches.iter().filter_map(|batch| batch.get(output)).cloned()))
    };
    ragged::unpack(first.repack((0..first.len()).map(joined).collect::<Result<Vec<_>>>()?)?)
}

fn bring_to_host(outputs: &mut Tensors) -> Result<()> {
    if outputs.iter().any(Tensor::is_only_on_device) {
        *outputs = outputs.repack(on_host(|| outputs.iter().map(tf::identity).collect::<Result<Vec<_>>>())?)?;
    }
    Ok(())
}
