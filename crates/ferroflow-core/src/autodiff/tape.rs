//! The gradient tape.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::backprop::{backprop, check_fit};
use super::sources::{Sources, flatten};
use crate::dispatch::context;
use crate::dispatch::recording::Recording;
use crate::{EagerOperation, Gradient, IntoTensors, Operation, Result, Tensor, Tensors, Variable, ensure, error, op};

/// Records ops so that they can be differentiated.
///
/// A tape records on its own thread, from [`new`](Self::new) until [`stop`](Self::stop) or its drop, or, unless
/// it is [persistent](Self::persistent), its first [`gradient`](Self::gradient). It watches trainable variables by itself, and other tensors once they are
/// passed to [`watch`](Self::watch). Outer tapes go on recording while an inner one differentiates, which gives higher
/// orders. It works the same inside a traced [`function`](crate::function()).
///
/// ```
/// # use ferroflow_core as tf;
/// let x = tf::Variable::new(3f32)?;
/// let outer = tf::GradientTape::new();
/// let inner = tf::GradientTape::new();
/// let slope = inner.gradient(&x * &x * &x, &x)?;
/// let curvature = outer.gradient(&slope, &x)?;
/// assert_eq!((slope.item::<f32>()?, curvature.item::<f32>()?), (27.0, 18.0));
/// # tf::Result::<()>::Ok(())
/// ```
pub struct GradientTape {
    pub(crate) recording: Rc<RefCell<Recording>>,
    is_persistent: bool,
    is_spent: Cell<bool>,
}

/// What the gradient is for a source that the target does not depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnconnectedGradients {
    /// [`Gradient::NONE`].
    #[default]
    None,
    /// Zeros in the source's shape.
    Zero,
}

/// The keyword arguments of [`GradientTape::gradient_with`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GradientOptions {
    output_gradients: Option<Result<Tensors>>,
    unconnected_gradients: UnconnectedGradients,
}

impl GradientOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The gradient to start from at each target, instead of ones.
    pub fn output_gradients(mut self, gradients: impl IntoTensors) -> Self {
        self.output_gradients = Some(gradients.into_tensors());
        self
    }

    /// What to return for a source that the target does not depend on.
    pub fn unconnected_gradients(mut self, choice: UnconnectedGradients) -> Self {
        self.unconnected_gradients = choice;
        self
    }
}

impl From<UnconnectedGradients> for GradientOptions {
    fn from(choice: UnconnectedGradients) -> Self {
        Self::new().unconnected_gradients(choice)
    }
}

impl GradientTape {
    /// Starts recording.
    #[must_use = "a tape stops recording when it is dropped"]
    pub fn new() -> Self {
        let recording = Rc::default();
        context::with(|context| context.tapes.push(Rc::clone(&recording)));
        Self { recording, is_persistent: false, is_spent: Cell::new(false) }
    }

    /// Whether the tape can be differentiated more than once, and goes on recording meanwhile, its own gradients
    /// included. Otherwise its first gradient ends the recording and frees what it holds.
    #[must_use]
    pub fn persistent(mut self, persistent: bool) -> Self {
        self.is_persistent = persistent;
        self
    }

    /// Whether trainable variables are watched as they are read, which is the default.
    #[must_use]
    pub fn watch_accessed_variables(self, watch: bool) -> Self {
        self.recording.borrow_mut().ignores_variables = !watch;
        self
    }

    /// Records what is computed from these tensors or variables from now on.
    ///
    /// # Errors
    /// If one is not of a floating-point or complex dtype.
    pub fn watch(&self, sources: impl Sources) -> Result<()> {
        for tensor in flatten(&sources) {
            let dtype = Variable::from_handle(&tensor).map_or(tensor.dtype(), |variable| variable.dtype());
            ensure!(dtype.carries_gradients(), "a tape can watch floating-point and complex tensors, but not {dtype}");
            self.recording.borrow_mut().watch(&tensor);
        }
        Ok(())
    }

    /// The watched variables, in the order in which they were first seen.
    pub fn watched_variables(&self) -> Vec<Variable> {
        self.recording.borrow().watched.iter().filter_map(Variable::from_handle).collect()
    }

    /// The records of the eager ops that depend on something watched, in the order in which they ran.
    pub fn operations(&self) -> Vec<EagerOperation> {
        let recording = self.recording.borrow();
        let is_watched = |input: &Tensor| recording.tracked.contains(&input.id());
        recording.operations.iter().filter_map(|operation| operation.clone().needing(is_watched).as_eager()).collect()
    }

    /// Runs `work` without recording it on this tape.
    pub fn stop_recording<R>(&self, work: impl FnOnce() -> R) -> R {
        let was_paused = std::mem::replace(&mut self.recording.borrow_mut().is_paused, true);
        context::restoring(|_| self.recording.borrow_mut().is_paused = was_paused, work)
    }

    /// Ends the recording, as the end of Python's `with` block does.
    pub fn stop(&self) {
        // The tape may belong to an outer context than the current one, where only the flag can reach it.
        self.recording.borrow_mut().is_paused = true;
        context::with(|context| context.tapes.retain(|tape| !Rc::ptr_eq(tape, &self.recording)));
    }

    /// Forgets all that was recorded and watched.
    pub fn reset(&self) {
        let mut recording = self.recording.borrow_mut();
        recording.tracked.clear();
        recording.watched.clear();
        recording.operations.clear();
    }

    /// The gradient of the sum of `target`'s elements with respect to each source, in the sources' form.
    ///
    /// # Errors
    /// If the tape is not persistent and has been differentiated before, or an op on the way has no gradient.
    pub fn gradient<S: Sources>(&self, target: impl IntoTensors, sources: S) -> Result<S::Gradients> {
        self.gradient_with(target, sources, GradientOptions::new())
    }

    /// [`gradient`](Self::gradient) with Python's keyword arguments.
    ///
    /// # Errors
    /// As `gradient`, and if the output gradients do not fit the targets.
    pub fn gradient_with<S: Sources>(
        &self,
        target: impl IntoTensors,
        sources: S,
        options: impl Into<GradientOptions>,
    ) -> Result<S::Gradients> {
        let gradients = self.differentiate(&target.into_tensors()?, &flatten(&sources), options.into())?;
        Ok(sources.regroup(&mut gradients.into_iter()))
    }

    fn differentiate(&self, targets: &[Tensor], sources: &[Tensor], options: GradientOptions) -> Result<Vec<Gradient>> {
        let operations = self.spend()?;
        let seeds: Vec<Gradient> = match options.output_gradients {
            Some(given) => given?.iter().map(Gradient::from).collect(),
            None => targets
                .iter()
                .map(|target| op("OnesLike").input(target).output().map(Gradient::from))
                .collect::<Result<_>>()?,
        };
        check_fit(&seeds, targets).map_err(|error| error.of("output_gradients"))?;
        let mut gradients = self.backprop(operations, targets.iter().cloned().zip(seeds).collect(), sources)?;
        if options.unconnected_gradients == UnconnectedGradients::Zero {
            for (gradient, source) in gradients.iter_mut().zip(sources).filter(|(gradient, _)| gradient.is_none()) {
                *gradient = op("ZerosLike").input(value_of(source)).output()?.into();
            }
        }
        if !self.is_persistent {
            self.recording.borrow_mut().tracked.clear();
        }
        Ok(gradients)
    }

    /// Hands over the operations. Unless the tape is persistent, that is for good and ends the recording.
    pub(crate) fn spend(&self) -> Result<Vec<Operation>> {
        if self.is_persistent {
            return Ok(self.recording.borrow().operations.clone());
        }
        self.stop();
        if self.is_spent.replace(true) {
            return Err(error!(FailedPrecondition, "this tape has been differentiated already; use persistent(true)"));
        }
        Ok(std::mem::take(&mut self.recording.borrow_mut().operations))
    }

    /// As [`backprop`], with no gradient for a source that the tape did not track.
    pub(crate) fn backprop(
        &self,
        operations: Vec<Operation>,
        seeds: Vec<(Tensor, Gradient)>,
        sources: &[Tensor],
    ) -> Result<Vec<Gradient>> {
        let is_tracked = |source: &Tensor| self.recording.borrow().tracked.contains(&source.id());
        let tracked: Vec<_> = sources.iter().filter(|source| is_tracked(source)).cloned().collect();
        let mut gradients = backprop(operations, seeds, &tracked)?.into_iter();
        Ok(sources.iter().map(|source| is_tracked(source).then(|| gradients.next()).flatten().into()).collect())
    }
}

/// A source's value, which for a variable is not its handle.
pub(crate) fn value_of(source: &Tensor) -> Result<Tensor> {
    Variable::from_handle(source).map_or_else(|| Ok(source.clone()), |variable| variable.read_stored())
}

impl Default for GradientTape {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for GradientTape {
    fn drop(&mut self) {
        self.stop();
    }
}

impl std::fmt::Debug for GradientTape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<tf.GradientTape of {} operations>", self.recording.borrow().operations.len())
    }
}
