//! The default graph's variables.

use ferroflow_core::internal::graphs::context;
use ferroflow_core::{IntoTensor, Operation, Result, Tensor, Variable, control_dependencies};

use super::{get_default_graph, operation};

/// The variables that were made in the default graph, or that it uses.
///
/// # Errors
/// If there is no default graph.
pub fn global_variables() -> Result<Vec<Variable>> {
    Ok(get_default_graph()?.variables().into_iter().map(|(_, variable)| variable).collect())
}

/// Those of [`global_variables`] that training changes.
///
/// # Errors
/// If there is no default graph.
pub fn trainable_variables() -> Result<Vec<Variable>> {
    Ok(global_variables()?.into_iter().filter(Variable::trainable).collect())
}

/// An operation that gives variables of the default graph their first values again, drawing any random ones anew.
///
/// # Errors
/// If there is no default graph.
pub fn variables_initializer(var_list: &[Variable]) -> Result<Operation> {
    let graph = get_default_graph()?;
    let initializers: Vec<_> = var_list.iter().filter_map(|variable| graph.initializer_of(variable)).collect();
    context::with_controls(&initializers, || graph.add_no_op("init"))
}

/// [`variables_initializer`] for all of [`global_variables`].
///
/// # Errors
/// If there is no default graph.
pub fn global_variables_initializer() -> Result<Operation> {
    variables_initializer(&global_variables()?)
}

macro_rules! assignments {
    ($($name:ident),*) => {$(
        #[doc = concat!("A tensor that does [`Variable::", stringify!($name), "`] when a run needs it, and is the new value.")]
        ///
        /// # Errors
        /// If there is no default graph, or the value does not fit.
        pub fn $name(variable: &Variable, value: impl IntoTensor) -> Result<Tensor> {
            control_dependencies([operation(stringify!($name), || variable.$name(value))?], || variable.read_value())
        }
    )*};
}

assignments!(assign, assign_add, assign_sub);
