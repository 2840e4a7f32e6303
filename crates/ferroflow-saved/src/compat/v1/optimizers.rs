//! TensorFlow 1's optimizers and their count of steps.

use ferroflow_core::internal::graphs::Operand;
use ferroflow_core::{
    DType, Gradient, IntoTensor, Operation, Result, Tensor, Variable, VariableOptions, cast, ensure, math, options,
    setter, zeros,
};
use parking_lot::Mutex;

use super::{get_default_graph, gradients, operation, trainable_variables};

const GLOBAL_STEP: &str = "global_step";

/// The default graph's int64 variable named `global_step`, which is made if need be.
///
/// # Errors
/// If there is no default graph.
pub fn get_or_create_global_step() -> Result<Variable> {
    let graph = get_default_graph()?;
    match graph.variables().into_iter().find(|(key, _)| key == GLOBAL_STEP) {
        Some((_, step)) => Ok(step),
        // It has this very name, whatever scope the first call is in.
        None => graph.as_default(|| Variable::with_options(0i64, VariableOptions::from(GLOBAL_STEP).trainable(false))),
    }
}

options! {
    /// The keyword arguments of [`polynomial_decay`].
    PolynomialDecay {
        /// The rate at the end; by default 0.0001.
        end_learning_rate: f64 = 1e-4,
        /// The power; by default 1.
        power: f64 = 1.0,
        /// Whether the decay starts again at each multiple of `decay_steps`.
        cycle: bool = false,
    }
}

/// A float32 learning rate that falls from `learning_rate` over `decay_steps`.
///
/// # Errors
/// If `global_step` is not a number.
pub fn polynomial_decay(
    learning_rate: f64,
    global_step: impl IntoTensor,
    decay_steps: usize,
    options: impl Into<PolynomialDecay>,
) -> Result<Tensor> {
    let PolynomialDecay { end_learning_rate, power, cycle } = options.into();
    let rounds = (cast(global_step, DType::Float32)? / decay_steps).eval()?;
    let done =
        if cycle { math::divide(&rounds, math::maximum(math::ceil(&rounds), 1)) } else { math::minimum(rounds, 1) }?;
    (math::pow(1 - done, power)? * (learning_rate - end_learning_rate) + end_learning_rate).eval()
}

options! {
    /// The keyword arguments of [`Optimizer::minimize`].
    Minimize {
        /// A variable to add 1 to after each update.
        global_step: Variable as some = None,
        /// The variables to train; by default the graph's trainable ones.
        var_list: Vec<Variable> as some = None,
    }
    from Variable => global_step
}

/// Adds operations that train variables to the default graph. Each method is an error without one.
#[allow(clippy::missing_errors_doc)]
pub trait Optimizer {
    /// Adds the assignments that move the variables by one step.
    fn update(&self, grads_and_vars: &[(Gradient, Variable)]) -> Result<()>;

    /// The gradient of `loss` for each of `var_list`, or for each trainable variable.
    fn compute_gradients(&self, loss: &Tensor, var_list: Option<Vec<Variable>>) -> Result<Vec<(Gradient, Variable)>> {
        let variables = var_list.map_or_else(trainable_variables, Ok)?;
        Ok(gradients(loss, &variables)?.into_iter().zip(variables).collect())
    }

    /// An operation that applies the gradients. At least one must be other than none.
    fn apply_gradients(
        &self,
        mut grads_and_vars: Vec<(Gradient, Variable)>,
        global_step: Option<&Variable>,
    ) -> Result<Operation> {
        grads_and_vars.retain(|(gradient, _)| !gradient.is_none());
        ensure!(!grads_and_vars.is_empty(), "no variable has a gradient");
        operation("train", || {
            self.update(&grads_and_vars).and_then(|()| global_step.map_or(Ok(()), |step| step.assign_add(1)))
        })
    }

    /// An operation that computes the gradients and applies them.
    fn minimize(&self, loss: &Tensor, options: impl Into<Minimize>) -> Result<Operation>
    where
        Self: Sized,
    {
        let Minimize { global_step, var_list } = options.into();
        self.apply_gradients(self.compute_gradients(loss, var_list)?, global_step.as_ref())
    }
}

fn rate_for(learning_rate: &Result<Operand>, variable: &Variable) -> Result<Tensor> {
    cast(learning_rate.clone()?.settle(Some(variable.dtype())), variable.dtype())
}

/// Plain gradient descent.
#[derive(Debug)]
pub struct GradientDescentOptimizer(Result<Operand>);

impl GradientDescentOptimizer {
    /// The learning rate is a number or a scalar tensor.
    pub fn new(learning_rate: impl IntoTensor) -> Self {
        Self(learning_rate.into_operand())
    }
}

impl Optimizer for GradientDescentOptimizer {
    fn update(&self, grads_and_vars: &[(Gradient, Variable)]) -> Result<()> {
        grads_and_vars.iter().try_for_each(|(gradient, variable)| match gradient.as_indexed_slices() {
            Some(rows) => variable.scatter_sub(rows.indices(), rows.values() * rate_for(&self.0, variable)),
            None => variable.assign_sub(gradient * rate_for(&self.0, variable)),
        })
    }
}

/// Adam, with TensorFlow 1's defaults and its names for the variables of its state.
#[derive(Debug)]
#[must_use]
pub struct AdamOptimizer {
    learning_rate: Result<Operand>,
    beta1: f64,
    beta2: f64,
    epsilon: f64,
    /// Each variable of the state, with the variable that it is for and its name.
    state: Mutex<Vec<(Option<Variable>, &'static str, Variable)>>,
}

impl AdamOptimizer {
    /// The learning rate is a number or a scalar tensor.
    pub fn new(learning_rate: impl IntoTensor) -> Self {
        Self {
            learning_rate: learning_rate.into_operand(),
            beta1: 0.9,
            beta2: 0.999,
            epsilon: 1e-8,
            state: Mutex::default(),
        }
    }

    setter!(#[doc = "The decay of the gradients' mean; by default 0.9."] beta1: f64);
    setter!(#[doc = "The decay of their mean square; by default 0.999."] beta2: f64);
    setter!(#[doc = "What is added to the divisor; by default 1e-8."] epsilon: f64);

    fn slot(
        &self,
        owner: Option<&Variable>,
        name: &'static str,
        first: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Variable> {
        let graph = get_default_graph()?;
        let mut state = self.state.lock();
        if let Some((.., known)) = state.iter().find(|(other, own, _)| other.as_ref() == owner && *own == name) {
            return Ok(known.clone());
        }
        let key = graph
            .variables()
            .into_iter()
            .find(|(_, variable)| Some(variable) == owner)
            .map_or(name.to_owned(), |(key, _)| format!("{key}/{name}"));
        // It is named after its variable, whatever scope the update is in.
        let slot =
            graph.as_default(|| Variable::with_options(first(), VariableOptions::from(&*key).trainable(false)))?;
        state.push((owner.cloned(), name, slot.clone()));
        Ok(slot)
    }
}

impl Optimizer for AdamOptimizer {
    fn update(&self, grads_and_vars: &[(Gradient, Variable)]) -> Result<()> {
        let power = |name, beta: f64| self.slot(None, name, || (beta as f32).into_tensor());
        let (power1, power2) = (power("beta1_power", self.beta1)?, power("beta2_power", self.beta2)?);
        let correction = (math::sqrt(1 - &power2) / (1 - &power1)).eval()?;
        for (gradient, variable) in grads_and_vars {
            let moment = |name| self.slot(Some(variable), name, || zeros(variable.shape(), variable.dtype()));
            let gradient = gradient.to_tensor()?;
            let mean = moment("Adam")?;
            let square = moment("Adam_1")?;
            mean.assign_add((&gradient - &mean) * (1. - self.beta1))?;
            square.assign_add((&gradient * &gradient - &square) * (1. - self.beta2))?;
            let rate = rate_for(&self.learning_rate, variable)? * cast(&correction, variable.dtype());
            variable.assign_sub(rate * &mean / (math::sqrt(&square)? + self.epsilon))?;
        }
        power1.assign(&power1 * self.beta1).and_then(|()| power2.assign(&power2 * self.beta2))
    }
}
