//! `tf.function`: closures that are traced to graphs.

mod compiled;
mod concrete;
mod nested;
mod traceable;

use std::marker::PhantomData;

pub use concrete::ConcreteFunction;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
pub use traceable::Traceable;

use crate::tensors::Structure;
use crate::{IntoTensors, Result, TensorSpec, Tensors};

/// Wraps a closure so that calls run as an optimised graph: Python's `@tf.function`.
///
/// The closure takes up to six [`Tensor`](crate::Tensor)s, or tuples, `Vec`s or [`Tensors`] of them, and returns a
/// `Result` of the same kinds. It runs once for each new combination of dtypes and shapes, on symbolic tensors, so its
/// other side effects happen only then. Variables that it captures are read and written on every call, in order.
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
    /// What the closure returns while it is traced, and what an op returns while the graph runs.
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
        self.traces.get((structure, specs), &|inputs| self.closure.trace(inputs))
    }

    /// How many graphs the closure has been traced to.
    pub fn tracing_count(&self) -> usize {
        self.traces.by_signature.read().len()
    }
}

type Signature = (Structure, Vec<TensorSpec>);
pub(crate) type Body<'a> = &'a dyn Fn(Tensors) -> Result<Tensors>;

#[derive(Default)]
struct Traces {
    signature: Option<Vec<TensorSpec>>,
    by_signature: RwLock<FxHashMap<Signature, ConcreteFunction>>,
}

impl Traces {
    fn call(&self, arguments: Tensors, body: Body) -> Result<Tensors> {
        let specs =
            self.signature.clone().unwrap_or_else(|| arguments.iter().map(|tensor| tensor.spec().clone()).collect());
        crate::ensure!(
            specs.len() == arguments.len(),
            "the input signature is {specs:?}, but the call has {} tensors",
            arguments.len()
        );
        self.get((arguments.structure().clone(), specs), body)?.call(arguments)
    }

    fn get(&self, signature: Signature, body: Body) -> Result<ConcreteFunction> {
        if let Some(traced) = self.by_signature.read().get(&signature) {
            return Ok(traced.clone());
        }
        // No lock is held here, because the body may call this function for other shapes.
        let traced = ConcreteFunction::trace("function", &signature.0, &signature.1, body)?;
        Ok(self.by_signature.write().entry(signature).or_insert(traced).clone())
    }
}

impl<F, A> std::fmt::Debug for Function<F, A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Function").field(&self.traces.by_signature.read().values()).finish()
    }
}
