//! One step of training or evaluation.

use super::OnBatch;
use super::compile::{Logged, Output};
use super::ledger::{Ledger, SharedLedger, StepFigures};
use super::metric_turns::MetricShare;
use super::replica::{Replica, Turn};
use super::{Batch, Logs};
use crate::callbacks::progress::Progress;
use crate::dialect::Quirk;
use crate::engine::notes::rows_of;
use crate::engine::ragged;
use crate::models::functional::in_order_of;
use crate::prelude::*;
use crate::{Call, Model, losses};

pub(super) type CustomStep = dyn Fn(&Model, &Batch) -> Result<Tensors> + Send + Sync;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Train,
    Test,
}

/// One output with what it is compared to.
struct Compared<'a> {
    output: &'a Output,
    y_true: Tensor,
    y_pred: Tensor,
    sample_weight: Option<Tensor>,
}

impl Compared<'_> {
    /// Each step of a ragged output counts as a sample, so its flat values are compared with those of its targets.
    fn step_by_step(mut self) -> Result<Self> {
        let (name, weights) = (&self.output.name, self.sample_weight.as_ref());
        let Some(rows) = rows_of(&self.y_pred) else {
            let is_dense = !ragged::is_ragged(&self.y_true) && !weights.is_some_and(ragged::is_ragged);
            ensure!(is_dense, "output {name:?} is dense, so its targets and sample weights cannot be ragged");
            return Ok(self);
        };
        ensure!(self.y_pred.rank() > Some(1), "the last axis of output {name:?} is ragged, so it cannot be scored");
        let complaint = format!("the targets of output {name:?} must be ragged, with rows of the same lengths");
        rows.check_same(rows_of(&self.y_true).ok_or_else(|| error!(InvalidArgument, "{complaint}"))?, &complaint)?;
        match weights.map(|weights| (weights, rows_of(weights))) {
            Some((_, Some(own))) => rows.check_same(own, "ragged sample weights must have the rows of the targets")?,
            Some((weights, None)) => {
                let is_one_each =
                    weights.rank() == Some(1) || weights.rank() == Some(2) && weights.shape().get(1) == Some(1);
                ensure!(is_one_each, "the sample weights of output {name:?} must be ragged, or one for each sample");
                self.sample_weight = Some(rows.for_each_value(weights)?);
            }
            None => {}
        }
        Ok(self)
    }
}

impl Model {
    /// Replaces what one step of `fit` does: Python's `train_step`.
    ///
    /// The closure is traced. It returns [named](Tensors::named) scalars, which are averaged over the epoch's samples
    /// and logged beside the compiled metrics.
    ///
    /// ```
    /// use ferroflow::keras::{self, Call, layers::*};
    /// use ferroflow::{self as tf, Tensors};
    ///
    /// let mut model = keras::sequential![keras::Input::new([1]), Dense::new(1).kernel_initializer("ones")]?;
    /// model.compile("sgd", "mse", ())?;
    /// model.set_train_step(|model, batch| {
    ///     let (tape, weights) = (tf::GradientTape::new(), model.trainable_weights());
    ///     let y_pred = model.apply_with(batch.x(), Call::new().training(true))?;
    ///     let loss = model.compute_loss(batch, &y_pred)?;
    ///     let gradients = tape.gradient(&loss, &weights)?;
    ///     model.optimizer()?.apply_gradients(gradients.iter().zip(&weights))?;
    ///     Tensors::named([("loss", loss), ("norm", tf::linalg::global_norm(&gradients)?)])
    /// });
    /// let logs = model.train_on_batch(tf::constant([[0f32]]), tf::constant([[3f32]]), ())?;
    /// assert_eq!((logs.get("loss")?, logs.get("norm")?), (9.0, 6.0));
    /// # tf::Result::<()>::Ok(())
    /// ```
    pub fn set_train_step(&mut self, step: impl Fn(&Model, &Batch) -> Result<Tensors> + Send + Sync + 'static) {
        self.trainer.custom_train_step = Some(Box::new(step));
        self.trainer.train = Default::default();
    }

    /// Replaces what one step of `evaluate` and of validation does, as [`set_train_step`](Self::set_train_step) does.
    pub fn set_test_step(&mut self, step: impl Fn(&Model, &Batch) -> Result<Tensors> + Send + Sync + 'static) {
        self.trainer.custom_test_step = Some(Box::new(step));
        self.trainer.test = Default::default();
    }

    /// The compiled losses of a batch's predictions, together with the model's own [`losses`](crate::AnyLayer::losses).
    ///
    /// # Errors
    /// If the model is not compiled, there is no loss at all, or the targets do not fit.
    pub fn compute_loss(&self, batch: &Batch, y_pred: &Tensors) -> Result<Tensor> {
        Ok(self.losses_by_name(batch, y_pred)?.remove(0).1)
    }

    /// Takes a batch's predictions into the compiled metrics.
    ///
    /// # Errors
    /// If the model is not compiled, or the targets do not fit.
    pub fn update_metrics(&self, batch: &Batch, y_pred: &Tensors) -> Result<()> {
        for Compared { output, y_true, y_pred, sample_weight } in self.compared(batch, y_pred)? {
            for logged in &output.metrics {
                let updated = logged.metric.get()?.update_state(
                    &y_true,
                    &y_pred,
                    sample_weight.as_ref().filter(|_| logged.is_weighted),
                );
                updated.map_err(|error| error.context(format_args!("metric {:?}", logged.key)))?;
            }
        }
        Ok(())
    }

    /// Makes the compiled metrics forget all batches.
    ///
    /// # Errors
    /// If the model is not compiled.
    pub fn reset_metrics(&self) -> Result<()> {
        self.metrics()?.try_for_each(|logged| logged.metric.get()?.reset_state())
    }

    fn metrics(&self) -> Result<impl Iterator<Item = &Logged>> {
        Ok(self.compiled()?.settled().iter().flat_map(|output| &output.metrics))
    }

    pub(super) fn metric_variables(&self) -> Result<Vec<Variable>> {
        let each = self.metrics()?.map(|logged| Ok(logged.metric.get()?.variables()));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    pub(super) fn metric_results(&self) -> Result<Tensors> {
        let dialect = self.optimizer()?.dialect();
        let result = |logged: &Logged| logged.metric.get()?.result_in(dialect);
        Tensors::named(self.metrics()?.map(|logged| (logged.key.clone(), result(logged))))
    }

    /// Takes one step on one batch, and returns its loss and metrics.
    ///
    /// # Errors
    /// As [`fit`](Self::fit).
    pub fn train_on_batch(
        &self,
        x: impl IntoTensors,
        y: impl IntoTensors,
        options: impl Into<OnBatch>,
    ) -> Result<Logs> {
        self.step_once(Phase::Train, Batch::new(x, y)?, options.into())
    }

    /// The loss and metrics of one batch.
    ///
    /// # Errors
    /// As [`evaluate`](Self::evaluate).
    pub fn test_on_batch(&self, x: impl IntoTensors, y: impl IntoTensors, options: impl Into<OnBatch>) -> Result<Logs> {
        self.step_once(Phase::Test, Batch::new(x, y)?, options.into())
    }

    fn step_once(&self, phase: Phase, batch: Batch, options: OnBatch) -> Result<Logs> {
        let batch = batch.with_sample_weight(options.sample_weight)?.weighted_by_class(&options.class_weight)?;
        let alone = Replica::default();
        let mut pass = self.begin_pass(phase, &alone)?;
        pass.step(Turn::alone(batch)?)?;
        pass.end()
    }

    fn compared(&self, batch: &Batch, y_pred: &Tensors) -> Result<Vec<Compared<'_>>> {
        self.paired(batch, y_pred)?.into_iter().map(Compared::step_by_step).collect()
    }

    /// Each output with its targets and weights, of which the ragged ones are packed.
    fn paired(&self, batch: &Batch, y_pred: &Tensors) -> Result<Vec<Compared<'_>>> {
        let y_pred = ragged::pack(y_pred.clone())?;
        let (y, weights) = (ragged::pack(batch.y().clone())?, &ragged::pack(batch.sample_weight().clone())?);
        let all_names = self.with_graph(|graph| graph.output_names()).unwrap_or_else(|| match y_pred.names() {
            names if names.len() == y_pred.len() => names.into_iter().map(str::to_owned).collect(),
            _ => (0..y_pred.len()).map(|index| format!("output_{index}")).collect(),
        });
        let outputs = self.compiled()?.outputs(&all_names)?.iter().zip(y_pred);
        let is_scored = |output: &Output| output.loss.is_some() || !output.metrics.is_empty();
        // Outputs that nothing is compiled for may go without targets.
        let has_all = y.len() == all_names.len();
        let outputs: Vec<_> = outputs.filter(|(output, _)| has_all || is_scored(output)).collect();
        if outputs.is_empty() {
            return Ok(Vec::new());
        }
        let names: Vec<_> = outputs.iter().map(|(output, _)| output.name.clone()).collect();
        let targets = in_order_of(&names, &y, "targets")?;
        let weights = match weights.len() {
            _ if !weights.names().is_empty() => {
                if let Some(unknown) =
                    weights.names().into_iter().find(|name| !all_names.iter().any(|known| known == name))
                {
                    bail!("sample_weight names {unknown:?}, but the model's outputs are {}", all_names.join(", "));
                }
                names.iter().map(|name| weights.field(name).into_tensor().ok()).collect()
            }
            0 | 1 => vec![weights.first().cloned(); names.len()],
            _ => in_order_of(&names, weights, "sample weights")?.into_iter().map(Some).collect(),
        };
        let compare = |(((output, y_pred), y_true), sample_weight)| {
            Ok(Compared { output, y_true, y_pred: crate::engine::dtypes::widened(&y_pred)?, sample_weight })
        };
        outputs.into_iter().zip(targets).zip(weights).map(compare).collect()
    }

    /// The total, and then each output's own where there are several.
    fn losses_by_name(&self, batch: &Batch, y_pred: &Tensors) -> Result<Vec<(String, Tensor)>> {
        let (mut named, mut terms) = (Vec::new(), Vec::new());
        for Compared { output, y_true, y_pred, sample_weight } in self.compared(batch, y_pred)? {
            let Some(loss) = &output.loss else { continue };
            let value =
                losses::compute(loss.get()?, &y_true, &y_pred, sample_weight.as_ref(), self.optimizer()?.dialect());
            let value = value.map_err(|error| error.context(format_args!("the loss of output {:?}", output.name)))?;
            terms.push(output.loss_weight.into_iter().try_fold(value.clone(), tf::multiply)?);
            named.push((format!("{}_loss", output.name), value));
        }
        terms.extend(self.losses()?);
        ensure!(!terms.is_empty(), "there is no loss to compute; give one to compile");
        let dtype = terms[0].dtype();
        let total = terms.into_iter().map(|term| tf::cast(term, dtype)).reduce(tf::add);
        named.truncate(if named.len() > 1 { usize::MAX } else { 0 });
        named.splice(..0, total.transpose()?.map(|total| ("loss".to_owned(), total)));
        Ok(named)
    }

    fn default_step(&self, batch: &Batch, phase: Phase) -> Result<Tensors> {
        let tape = (phase == Phase::Train).then(tf::GradientTape::new);
        let y_pred = self.apply_alone(batch.x().clone(), Call::new().training(tape.is_some()))?;
        let weights = self.trainable_weights();
        ensure!(
            tape.is_none() || !weights.is_empty(),
            "no weight of model {:?} can train; set_trainable takes effect at once, even after compile",
            self.name()
        );
        let losses = self.losses_by_name(batch, &y_pred)?;
        let scaled_loss = tape.as_ref().map(|_| self.optimizer()?.scale_loss(&losses[0].1)).transpose()?;
        tape.iter().for_each(tf::GradientTape::stop);
        self.update_metrics(batch, &y_pred)?;
        if let Some((tape, loss)) = tape.zip(scaled_loss) {
            let optimizer = self.optimizer()?;
            if !optimizer.is_built() {
                // The weights may have been made in this very call.
                self.note_paths();
            }
            optimizer.apply_gradients(tape.gradient(loss, &weights)?.into_iter().zip(&weights))?;
        }
        Tensors::named(losses.into_iter().map(|(name, loss)| (name, tf::reduce_mean(loss, ()))))
    }

    /// A step's own means, and the compiled metrics so far.
    fn step_figures(&self, element: Tensors, phase: Phase) -> Result<Tensors> {
        let (batch, trainer) = (Batch::from_element(element)?, &self.trainer);
        let means = match if phase == Phase::Train { &trainer.custom_train_step } else { &trainer.custom_test_step } {
            Some(step) => step(self, &batch)?,
            None => self.default_step(&batch, phase)?,
        };
        Ok((means, self.metric_results()?).into())
    }

    /// Looks for targets that cannot be right among all the data, before any weight changes.
    pub(super) fn check_targets(&self, all: &Batch) -> Result<()> {
        ensure!(all.rows()? > 0, "there are no samples");
        if self.trainer.custom_train_step.is_some() {
            return Ok(());
        }
        let infer = |x| ragged::pack(self.infer(x)?);
        let trace = || tf::ConcreteFunction::trace_like(self.name(), all.x(), &infer).map(|traced| traced.outputs());
        // A model that cannot be traced for all samples at once has its targets checked batch by batch.
        let Ok(y_pred) = self.outputs().or_else(|_| trace()) else { return Ok(()) };
        for Compared { output, y_true, y_pred, .. } in self.paired(all, &y_pred)? {
            let checked = output.loss.iter().try_for_each(|loss| loss.get()?.check_targets(&y_true, y_pred.shape()));
            checked.map_err(|error| error.context(format_args!("the targets of output {:?}", output.name)))?;
        }
        Ok(())
    }

    pub(super) fn begin_pass<'a>(&'a self, phase: Phase, replica: &'a Replica) -> Result<Pass<'a>> {
        if phase == Phase::Train {
            self.check_restored()?;
        }
        let is_custom = self.trainer.custom_train_step.is_some() || self.trainer.custom_test_step.is_some();
        let is_traced = !is_custom && !self.compiled()?.objectives.run_eagerly;
        let ledger = Ledger::new(is_traced && self.optimizer()?.dialect().has(Quirk::ShortBatchCountsOnce));
        let pass = Pass { model: self, phase, replica, metrics: MetricShare::new(self), ledger };
        pass.traced().check_trainable(self);
        Ok(pass)
    }
}

/// One pass over some batches, whose figures accumulate.
pub(super) struct Pass<'a> {
    model: &'a Model,
    phase: Phase,
    replica: &'a Replica<'a>,
    metrics: MetricShare<'a>,
    ledger: SharedLedger,
}

impl Pass<'_> {
    fn traced(&self) -> &super::Traced {
        if self.phase == Phase::Train {
            self.replica.train_traces().unwrap_or(&self.model.trainer.train)
        } else {
            &self.model.trainer.test
        }
    }

    /// Takes a step, and returns the figures so far. They hold until the next step.
    pub(super) fn step(&mut self, turn: Turn) -> Result<Logs> {
        let rows = turn.total;
        if self.replica.is_alone() {
            let figures = self.metrics.during(|| self.figures(turn.batch))?;
            self.ledger.lock().add_unread(figures, rows)?;
        } else {
            let step = || self.replica.step(self.model, turn, |batch| self.figures(batch)?.read());
            let figures = self.metrics.during(step)?;
            self.ledger.lock().add(figures, rows);
        }
        Ok(Logs::late(self.ledger.clone()))
    }

    /// Shows the figures that have arrived, which on a GPU are a few steps old.
    pub(super) fn show(&self, steps: usize, progress: &mut Progress) {
        progress.update(steps, self.ledger.lock().latest());
    }

    /// The figures of the whole pass.
    pub(super) fn end(self) -> Result<Logs> {
        ensure!(!self.ledger.lock().is_empty(), "the dataset is empty");
        let latest = self.ledger.lock().read_all()?;
        self.metrics.during(|| self.replica.end_pass(self.model, latest))
    }

    fn figures(&self, batch: Batch) -> Result<StepFigures> {
        let body = |element| self.model.step_figures(element, self.phase);
        let figures = if self.model.compiled()?.objectives.run_eagerly {
            body(batch.into_element())?
        } else {
            self.traced().call("step", batch.into_element(), &body)?
        };
        let (means, running): (Tensors, Tensors) = figures.unpack()?;
        Ok(StepFigures { means, running })
    }
}
