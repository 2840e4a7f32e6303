//! `tf.function`: closures that are traced to graphs.

mod compiled;
mod concrete;
mod fingerprint;
mod nested;
mod traceable;

use std::marker::PhantomData;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub use concrete::ConcreteFunction;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
pub use traceable::Traceable;

use crate::autodiff::VariableParameter;
use crate::dispatch::copies::OpCopy;
use crate::value::tensors::Structure;
use crate::value::variable::{MADE_WHILE_TRACING, TrainableValue};
use crate::{IntoTensors, Result, Tensor, TensorSpec, Tensors, ensure, error};

/// Wraps a closure so that calls run as an optimised graph: Python's `@tf.function`.
///
/// The closure takes up to six [`Tensor`]s, or tuples, `Vec`s or [`Tensors`] of them, and returns a
/// `Result` of the same kinds. It runs once for each new combination of dtypes and shapes, on symbolic tensors, so its
/// other side effects happen only then. Variables that it captures are read and written on every call, in order. One that
/// is an argument arrives as its value, which a tape in the closure watches if it is trainable.
///
/// The 48 traces that were used last are kept, and share their packed weights. Where sizes keep changing, give an
/// [`input_signature`](Function::input_signature): one trace and one plan then serve them all.
///
/// ```
/// # use ferroflow_core::{self as tf, Tensor};
/// let total = tf::Variable::new(0f32)?;
/// let accumulate = tf::function(|x: Tensor, weight: Tensor| {
///     total.assign_add(tf::reduce_sum(x * weight, ()))?;
///     total.read_value()
/// });
/// let (x, weight) = (tf::constant([1f32, 2.])?, tf::constant(10f32)?);
/// accumulate.call((&x, &weight))?;
/// assert_eq!(accumulate.call((&x, &weight))?.item::<f32>()?, 60.0);
/// assert_eq!(accumulate.tracing_count(), 1);
/// # tf::Result::<()>::Ok(())
/// ```
pub fn function<F: Traceable<A>, A>(closure: F) -> Function<F, A> {
    Function { closure, traces: Traces::default(), arguments: PhantomData }
}

/// A closure with the graphs that it has been traced to. See [`function`].
pub struct Function<F, A> {
    closure: F,
    traces: Traces,
    arguments: PhantomData<fn(A)>,
}

impl<F: Traceable<A>, A> Function<F, A> {
    /// Traces once for all calls, with one spec for each tensor. Arguments that do not fit are an error.
    #[must_use]
    pub fn input_signature(mut self, specs: impl IntoIterator<Item = TensorSpec>) -> Self {
        self.traces.signature = Some(specs.into_iter().collect());
        self
    }

    /// Calls the function, tracing it first if need be. Several arguments go in a tuple, and none is `()`.
    ///
    /// # Errors
    /// What the closure returns while it is traced, and what an op returns while the graph runs. A closure that makes a
    /// new variable each time is an error too.
    pub fn call(&self, arguments: impl IntoTensors) -> Result<F::Output> {
        self.traces.call(arguments.into_tensors()?, &|inputs| self.closure.trace(inputs))?.unpack()
    }

    /// The graph for arguments of these specs, one for each tensor; with an input signature, for that.
    ///
    /// # Errors
    /// What the closure returns while it is traced.
    pub fn get_concrete_function(&self, specs: impl IntoIterator<Item = TensorSpec>) -> Result<ConcreteFunction> {
        let specs = self.traces.signature.clone().unwrap_or_else(|| specs.into_iter().collect());
        let structure = if specs.len() == 1 { Structure::One } else { Structure::flat(specs.len()) };
        self.traces.get(Signature { structure, specs, variables: Vec::new() }, &|inputs| self.closure.trace(inputs))
    }

    /// How many graphs the closure has been traced to.
    pub fn tracing_count(&self) -> usize {
        self.traces.count.load(Relaxed)
    }
}

/// What tells one trace from another.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Signature {
    structure: Structure,
    specs: Vec<TensorSpec>,
    /// The positions of the arguments that are trainable variables, which a tape in the function watches by itself.
    variables: Vec<usize>,
}

pub(crate) type Body<'a> = &'a dyn Fn(Tensors) -> Result<Tensors>;

/// The traces that a function keeps. The one that has gone unused for longest makes room for a new one.
const KEPT_TRACES: usize = 48;

struct Trace {
    function: ConcreteFunction,
    /// The count of traces when this one was last called.
    last_used: AtomicUsize,
}

#[derive(Default)]
struct Traces {
    signature: Option<Vec<TensorSpec>>,
    by_signature: RwLock<FxHashMap<Signature, Trace>>,
    count: AtomicUsize,
}

impl Traces {
    fn call(&self, arguments: Tensors, body: Body) -> Result<Tensors> {
        let structure = arguments.structure().clone();
        let signature = match &self.signature {
            Some(specs) => {
                let count = arguments.len();
                ensure!(specs.len() == count, "the input signature is {specs:?}, but the call has {count} tensors");
                Signature { structure, specs: specs.clone(), variables: Vec::new() }
            }
            None => Signature {
                structure,
                specs: arguments.iter().map(|tensor| tensor.spec().clone()).collect(),
                variables: (0..arguments.len()).filter(|&position| is_variable(&arguments[position])).collect(),
            },
        };
        self.get(signature, body)?.call(arguments)
    }

    fn get(&self, signature: Signature, body: Body) -> Result<ConcreteFunction> {
        if let Some(trace) = self.by_signature.read().get(&signature) {
            trace.last_used.store(self.count.load(Relaxed), Relaxed);
            return Ok(trace.function.clone());
        }
        // No lock is held here, because the body may call this function for other shapes.
        let function = trace_without_new_variables(&signature, body)?;
        let mut traces = self.by_signature.write();
        if traces.len() >= KEPT_TRACES {
            let oldest =
                traces.iter().min_by_key(|(_, trace)| trace.last_used.load(Relaxed)).map(|(oldest, _)| oldest.clone());
            oldest.inspect(|oldest| drop(traces.remove(oldest)));
        }
        let new = || Trace { function, last_used: AtomicUsize::new(self.count.fetch_add(1, Relaxed)) };
        Ok(traces.entry(signature).or_insert_with(new).function.clone())
    }
}

fn is_variable(argument: &Tensor) -> bool {
    argument.note::<TrainableValue>().is_some() || argument.note::<VariableParameter>().is_some()
}

/// A body may make its variables the first time that it runs, and keep them. One that makes them each time would have
/// new ones in each eager call but the same in each traced one, so a second trace finds out which it is.
fn trace_without_new_variables(signature: &Signature, body: Body) -> Result<ConcreteFunction> {
    let marking_variables = |mut parameters: Tensors| {
        for &position in &signature.variables {
            parameters[position] = parameters[position].clone().noted(VariableParameter);
        }
        body(parameters)
    };
    for _ in 0..2 {
        let made_before = MADE_WHILE_TRACING.get();
        let trace = || ConcreteFunction::trace("function", &signature.structure, &signature.specs, &marking_variables);
        // The trace is kept for later calls, so it must not depend on where this one stands.
        let traced = OpCopy::default().during(trace)?;
        if MADE_WHILE_TRACING.get() == made_before {
            return Ok(traced);
        }
    }
    Err(error!(
        FailedPrecondition,
        "a traced function makes a new variable each time that it runs; make the variable outside, and capture it"
    ))
}

impl<F, A> std::fmt::Debug for Function<F, A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let traces = self.traces.by_signature.read();
        f.debug_tuple("Function").field(&Vec::from_iter(traces.values().map(|trace| &trace.function))).finish()
    }
}
