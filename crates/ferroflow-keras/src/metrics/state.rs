//! A metric's variables, which are made on first use so that making a metric cannot fail.

use std::sync::OnceLock;

use tf::internal::Deferred;

use crate::prelude::*;

#[derive(Debug, Default)]
pub(crate) struct State {
    variables: OnceLock<Vec<Variable>>,
    deferred: Deferred,
}

impl Module for State {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        self.variables.get().into_iter().for_each(|variables| visitor("variables", variables));
    }

    fn deferred(&self) -> Option<&Deferred> {
        self.variables.get().is_none().then_some(&self.deferred)
    }
}

impl State {
    /// The variables, unless no batch has told their shape yet.
    pub(crate) fn made<const N: usize>(&self) -> Option<&[Variable; N]> {
        self.variables.get()?.first_chunk()
    }

    /// `N` variables of this shape, which start as zeros. They are float64, since a float32 count stalls at 2²⁴.
    pub(crate) fn get<const N: usize>(&self, shape: &[usize]) -> Result<&[Variable; N]> {
        if self.variables.get().is_none() {
            let zeros = || {
                Variable::with_options(tf::zeros(shape, DType::Float64), tf::VariableOptions::new().trainable(false))
            };
            let made = tf::init_scope(|| (0..N).map(|_| zeros()).collect::<Result<Vec<_>>>())?;
            self.variables.get_or_init(|| made);
            self.deferred.fill(self)?;
        }
        let variables = self.variables.get().and_then(|variables| variables.first_chunk());
        variables.ok_or_else(|| error!(Internal, "a metric asked for another number of variables"))
    }
}
