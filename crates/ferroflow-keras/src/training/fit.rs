//! `fit`: epochs of steps, with validation and callbacks.

use tf::internal::on_host;

use super::batches::{Arrays, steps_of};
use super::replica::{Replica, Turn};
use super::steps::Phase;
use super::{Batch, BatchSource, History, Logs};
use crate::Model;
use crate::callbacks::progress::{self, Progress};
use crate::callbacks::{Callback, Callbacks};
use crate::distribute::Strategy;
use crate::prelude::*;

/// The keyword arguments of [`Model::fit`]. `()` stands for the defaults.
#[must_use]
pub struct Fit<'a> {
    epochs: usize,
    initial_epoch: usize,
    batch_size: Option<usize>,
    steps_per_epoch: Option<usize>,
    shuffle: bool,
    verbose: u8,
    class_weight: Vec<(usize, f64)>,
    sample_weight: Result<Tensors>,
    validation: Validation<'a>,
    validation_steps: Option<usize>,
    validation_batch_size: Option<usize>,
    validation_freq: usize,
    callbacks: Vec<Box<dyn Callback + 'a>>,
    strategy: Option<&'a Strategy>,
}

#[derive(Default)]
enum Validation<'a> {
    #[default]
    None,
    Split(f64),
    Arrays(Result<Batch>),
    Batches(Box<dyn BatchSource + 'a>),
}

impl<'a> Fit<'a> {
    /// One epoch in shuffled batches of 32, with a progress bar.
    pub fn new() -> Self {
        Self {
            epochs: 1,
            initial_epoch: 0,
            batch_size: None,
            steps_per_epoch: None,
            shuffle: true,
            verbose: 1,
            class_weight: Vec::new(),
            sample_weight: Ok(Tensors::new()),
            validation: Validation::None,
            validation_steps: None,
            validation_batch_size: None,
            validation_freq: 1,
            callbacks: Vec::new(),
            strategy: None,
        }
    }

    setter!(#[doc = "The number of the epoch to stop before."] epochs: usize);
    setter!(#[doc = "The number of the first epoch, for a run that is resumed."] initial_epoch: usize);
    setter!(#[doc = "The samples in a step; by default 32, or all spread over `steps_per_epoch`. A dataset makes its own batches."] batch_size: usize as some);
    setter!(#[doc = "Ends each epoch after so many steps. The next goes on from there."] steps_per_epoch: usize as some);
    setter!(#[doc = "Whether each epoch takes the samples in a new order. A dataset has its own."] shuffle: bool);
    setter!(#[doc = "0 prints nothing, 1 a progress bar, and 2 a line for each epoch, as 1 does into a pipe."] verbose: u8);
    setter!(#[doc = "The most steps that a validation takes."] validation_steps: usize as some);
    setter!(#[doc = "The samples in a step of validation, if not `batch_size`."] validation_batch_size: usize as some);
    setter!(#[doc = "Validates only after every so many epochs."] validation_freq: usize);

    /// How much the samples of each of these classes count in the loss. Others count once.
    pub fn class_weight(self, weights: impl IntoIterator<Item = (usize, f64)>) -> Self {
        Self { class_weight: weights.into_iter().collect(), ..self }
    }

    /// How much each sample counts in the loss: one tensor for all outputs, or one for each.
    pub fn sample_weight(self, weights: impl IntoTensors) -> Self {
        Self { sample_weight: weights.into_tensors(), ..self }
    }

    /// Validates on this share of the samples, taken from the end before any shuffling, unless there is other
    /// data to validate on.
    pub fn validation_split(self, share: f64) -> Self {
        if matches!(self.validation, Validation::Arrays(_) | Validation::Batches(_)) {
            return self;
        }
        Self { validation: if share == 0.0 { Validation::None } else { Validation::Split(share) }, ..self }
    }

    /// Validates on these inputs and targets.
    pub fn validation_data(self, x: impl IntoTensors, y: impl IntoTensors) -> Self {
        Self { validation: Validation::Arrays(Batch::new(x, y)), ..self }
    }

    /// Validates on batches of `(x, y)` or `(x, y, sample_weight)`.
    pub fn validation_dataset(self, batches: impl BatchSource + 'a) -> Self {
        Self { validation: Validation::Batches(Box::new(batches)), ..self }
    }

    /// Trains together with the strategy's other processes, which all make this call.
    ///
    /// All start from rank 0's weights. In each step every rank takes a batch, and all apply the gradient of those
    /// batches together, so `N` ranks train as one process does with `N` times the batch size. The epoch's figures
    /// cover all ranks, and rank 0 alone prints and saves. A dataset must give every rank the same batches in the same
    /// order, so a shuffle without a seed is an error, unless [`auto_shard`](Strategy::auto_shard) is off.
    pub fn strategy(self, strategy: &'a Strategy) -> Self {
        Self { strategy: Some(strategy), ..self }
    }

    /// Adds a callback. Lend it as `&mut` to look at it afterwards.
    pub fn callback(mut self, callback: impl Callback + 'a) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }
}

impl Model {
    /// Trains on inputs and targets, each one tensor, a list, or [named](Tensors::named) after the model's.
    ///
    /// A step is traced once, and runs forward pass, backward pass, update and metrics as one plan. After
    /// [`set_random_seed`](crate::utils::set_random_seed), an epoch's shuffling and dropout depend only on the seed and
    /// how far the training has come, so a run that is saved and resumed ends where it would have.
    ///
    /// # Errors
    /// Before any weight changes: if the model is not compiled, no weight can train, the lengths differ, a shape does not fit, or a label is
    /// out of range. Later, what a callback returns.
    pub fn fit<'a>(&self, x: impl IntoTensors, y: impl IntoTensors, options: impl Into<Fit<'a>>) -> Result<History> {
        self.fit_arrays(Batch::new(x, y)?, options.into())
    }

    /// [`fit`](Self::fit) on batches of `(x, y)` or `(x, y, sample_weight)`.
    ///
    /// # Errors
    /// As `fit`, but only when the batch at fault is reached; and what the source returns.
    pub fn fit_dataset<'a>(&self, batches: impl BatchSource, options: impl Into<Fit<'a>>) -> Result<History> {
        let options = options.into();
        ensure!(
            options.sample_weight.clone()?.is_empty(),
            "a dataset gives its sample weights itself, as a third part of each batch"
        );
        self.train(&batches, options)
    }

    fn fit_arrays(&self, all: Batch, mut options: Fit) -> Result<History> {
        let mut all = all.with_sample_weight(options.sample_weight.clone())?;
        self.compiled()?;
        on_host(|| self.check_targets(&all))?;
        if let Validation::Split(share) = options.validation {
            let (rows, kept) = (all.rows()?, (all.rows()? as f64 * (1.0 - share)) as usize);
            ensure!(
                (1..rows).contains(&kept),
                "a validation_split of {share} leaves one side without any of the {rows} samples"
            );
            options.validation = Validation::Arrays(on_host(|| all.pick(|tensor| tensor.slice(s![kept..]))));
            all = on_host(|| all.pick(|tensor| tensor.slice(s![..kept])))?;
        }
        self.train(&Arrays::new(all, options.batch_size, options.steps_per_epoch, options.shuffle)?, options)
    }

    fn validation_source<'a>(&self, options: &mut Fit<'a>) -> Result<Option<Box<dyn BatchSource + 'a>>> {
        ensure!(options.validation_freq > 0, "validation_freq must be positive");
        Ok(match std::mem::take(&mut options.validation) {
            Validation::None => None,
            Validation::Split(_) => bail!("validation_split needs arrays; give a validation_dataset instead"),
            Validation::Arrays(all) => {
                let all = all?;
                on_host(|| self.check_targets(&all)).map_err(|error| error.context("the validation data"))?;
                let batch_size = options.validation_batch_size.or(options.batch_size);
                Some(Box::new(Arrays::new(all, batch_size, options.validation_steps, false)?))
            }
            Validation::Batches(batches) => {
                steps_of(&*batches, options.validation_steps, "validation_steps")?;
                Some(batches)
            }
        })
    }

    fn train(&self, source: &dyn BatchSource, mut options: Fit) -> Result<History> {
        let optimizer = self.optimizer()?;
        let validation = self.validation_source(&mut options)?;
        let (limit, _) = steps_of(source, options.steps_per_epoch, "steps_per_epoch")?;
        let replica = Replica::new(options.strategy, self, source)?;
        [source].into_iter().chain(validation.as_deref()).try_for_each(|shared| replica.check_shared_order(shared))?;
        let shard_size = source.batch_count().map(|count| count.div_ceil(replica.sharers()));
        let steps = options.steps_per_epoch.into_iter().chain(shard_size).min();
        if !replica.is_chief() {
            options.verbose = 0;
            options.callbacks.retain(|callback| !callback.is_for_chief_only());
        }
        let epochs = options.initial_epoch..options.epochs;
        let mut callbacks = Callbacks::new(self, std::mem::take(&mut options.callbacks), epochs, steps);
        let (mut history, mut logs, mut rest) = (History::default(), Logs::new(), None);
        callbacks.each(|callback, training| callback.on_train_begin(training))?;
        for epoch in replica.begin(self, callbacks.initial_epoch())?..options.epochs {
            if should_stop(&replica, &mut callbacks)? {
                break;
            }
            progress::announce(options.verbose, epoch, options.epochs);
            callbacks.each(|callback, training| callback.on_epoch_begin(epoch, training))?;
            let mut progress = Progress::new(options.verbose, steps);
            let steps_done = optimizer.batches_seen()?;
            let number = self.trainer.epochs.next(epoch, steps_done);
            logs = replica.with_shared_stream(number, || {
                // An epoch that was cut short leaves the rest of its pass to the next.
                let mut batches = match rest.take() {
                    Some(batches) => batches,
                    None => replica.shard(source.training_batches(number)?).peekable(),
                };
                let logs = replica.with_own_stream(number, || {
                    let mut turns = replica.turns(batches.by_ref().take(limit), source);
                    self.train_epoch(&replica, &mut turns, &options, &mut callbacks, &mut progress)
                })?;
                rest = replica.any(options.steps_per_epoch.is_some() && batches.peek().is_some())?.then_some(batches);
                Result::<_>::Ok(logs)
            })?;
            self.trainer.epochs.end(number, steps_done, optimizer.batches_seen()?);
            replica.end_epoch(self)?;
            let next_validated = (epoch + 1).next_multiple_of(options.validation_freq);
            callbacks.end_steps(validation.is_some() && next_validated > epoch + 1 && next_validated <= options.epochs);
            if let Some(validation) = validation.as_deref().filter(|_| next_validated == epoch + 1) {
                let figures = self.test_pass(
                    &replica,
                    validation,
                    options.validation_steps,
                    &mut callbacks,
                    &mut Progress::new(0, None),
                )?;
                figures.iter().for_each(|(name, value)| logs.insert(format!("val_{name}"), value));
            }
            progress.finish(&logs);
            callbacks.each(|callback, training| callback.on_epoch_end(epoch, &mut logs, training))?;
            history.push(epoch, &logs);
        }
        optimizer.finalize_variable_values()?;
        callbacks.each(|callback, training| callback.on_train_end(&logs, training))?;
        Ok(history)
    }

    fn train_epoch(
        &self,
        replica: &Replica,
        turns: &mut dyn Iterator<Item = Result<Turn>>,
        options: &Fit,
        callbacks: &mut Callbacks,
        progress: &mut Progress,
    ) -> Result<Logs> {
        let mut pass = self.begin_pass(Phase::Train, replica)?;
        for (step, turn) in turns.enumerate() {
            callbacks.each(|callback, training| callback.on_train_batch_begin(step, training))?;
            let turn = turn?;
            let batch = on_host(|| turn.batch.weighted_by_class(&options.class_weight))?;
            let logs = pass.step(Turn { batch, ..turn })?;
            callbacks.each(|callback, training| callback.on_train_batch_end(step, &logs, training))?;
            pass.show(step + 1, progress);
            if should_stop(replica, callbacks)? {
                break;
            }
        }
        pass.end()
    }
}

/// A callback that stops one rank stops all.
fn should_stop(replica: &Replica, callbacks: &mut Callbacks) -> Result<bool> {
    if replica.any(callbacks.is_stopped())? {
        callbacks.stop();
    }
    Ok(callbacks.is_stopped())
}
