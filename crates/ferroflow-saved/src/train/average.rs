//! [`ExponentialMovingAverage`].

use ferroflow_core::internal::graphs::{Folding, context};
use ferroflow_core::{Module, Result, Variable, VariableOptions, ensure, error, init_scope};
use parking_lot::Mutex;

/// Keeps a moving average of each variable that it is applied to.
///
/// ```
/// use ferroflow as tf;
///
/// let (weight, averages) = (tf::Variable::new(10f32)?, tf::train::ExponentialMovingAverage::new(0.9));
/// averages.apply([&weight])?;
/// weight.assign(20)?;
/// averages.apply([&weight])?;
/// assert_eq!(averages.average(&weight)?.item::<f32>()?, 11.);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Debug)]
pub struct ExponentialMovingAverage {
    decay: f64,
    /// Each variable, with its average.
    pairs: Mutex<Vec<(Variable, Variable)>>,
}

impl ExponentialMovingAverage {
    /// Each update keeps the share `decay` of an average.
    pub fn new(decay: f64) -> Self {
        Self { decay, pairs: Mutex::default() }
    }

    /// Moves the averages towards the variables. One starts at its variable's value.
    ///
    /// # Errors
    /// If a variable is not of a float type.
    pub fn apply<'a>(&self, var_list: impl IntoIterator<Item = &'a Variable>) -> Result<()> {
        var_list.into_iter().try_for_each(|variable| self.update(variable))
    }

    fn update(&self, variable: &Variable) -> Result<()> {
        ensure!(
            variable.dtype().is_floating(),
            "{:?} is {}, and only floats can be averaged",
            variable.name(),
            variable.dtype()
        );
        if self.average(variable).is_err() {
            let average = new_average(variable)?;
            self.pairs.lock().push((variable.clone(), average));
        }
        let average = self.average(variable)?;
        average.assign_sub((&average - variable) * (1.0 - self.decay))
    }

    /// The variable that holds the average of `variable`.
    ///
    /// # Errors
    /// If this has not been applied to it.
    pub fn average(&self, variable: &Variable) -> Result<Variable> {
        let found = self.pairs.lock().iter().find(|(known, _)| known == variable).map(|(_, average)| average.clone());
        found.ok_or_else(|| error!(NotFound, "{:?} has no average; call apply first", variable.name()))
    }
}

fn new_average(variable: &Variable) -> Result<Variable> {
    let named_after = |owner: &str| {
        let options = VariableOptions::new().name(format!("{owner}/ExponentialMovingAverage")).trainable(false);
        Variable::with_options(variable, options)
    };
    let Some(graph) = context::graph().filter(|graph| graph.folding() == Folding::Nothing) else {
        return init_scope(|| named_after(variable.name()));
    };
    // In graph mode it needs an initializer, so that it starts anew from its variable whenever that does.
    let key = graph.variables().into_iter().find(|(_, known)| known == variable).map(|(key, _)| key);
    graph.as_default(|| named_after(key.as_deref().unwrap_or(variable.name())))
}

impl Module for ExponentialMovingAverage {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        let averages: Vec<_> = self.pairs.lock().iter().map(|(_, average)| average.clone()).collect();
        visitor("averages", &averages);
    }
}
