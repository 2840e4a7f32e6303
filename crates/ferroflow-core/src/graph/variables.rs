//! Making a variable, whose first value may be a tensor that is being traced.

use super::{Folding, Graph, Program};
use crate::dispatch::context;
use crate::value::variable::MADE_WHILE_TRACING;
use crate::{DType, IntoTensor, Result, Tensor, TensorShape, TensorSpec, Variable, ensure, options};

options! {
    /// The keyword arguments of [`Variable::with_options`]. A name converts into it.
    VariableOptions {
        /// The name, which need not be unique.
        name: String as into = "Variable".into(),
        /// Whether tapes watch it by themselves and `fit` trains it. The default is true.
        trainable: bool = true,
        /// The dtype that a bare number takes, and any other initial value must have.
        dtype: DType as some = None,
        /// A partial shape that later values must fit, instead of the initial value's.
        shape: TensorShape as some_into = None,
    }
    from &str => name
}

impl Variable {
    /// A trainable variable with the dtype and shape of `initial_value`.
    ///
    /// # Errors
    /// While tracing, if the value depends on the function's inputs.
    #[track_caller]
    pub fn new(initial_value: impl IntoTensor) -> Result<Self> {
        Self::with_options(initial_value, ())
    }

    /// [`new`](Self::new) with Python's keyword arguments.
    ///
    /// # Errors
    /// As `new`, and if the value does not have the given dtype and shape.
    #[track_caller]
    pub fn with_options(initial_value: impl IntoTensor, options: impl Into<VariableOptions>) -> Result<Self> {
        let options = options.into();
        Self::create(&initial_value.into_operand()?.settle(options.dtype)?, options)
            .map_err(|error| error.of("Variable"))
    }

    fn create(initial_value: &Tensor, options: VariableOptions) -> Result<Self> {
        let value = Program::lift(initial_value)?.alias();
        value.check_readable_as(value.dtype())?;
        let spec =
            TensorSpec::new(options.shape.as_ref().unwrap_or(value.shape()), options.dtype.unwrap_or(value.dtype()));
        ensure!(spec.is_compatible_with(&value), "the initial value is {}, not {spec}", value.spec());
        let variable = Self::uninitialized(&options.name, spec);
        variable.set_trainable(options.trainable);
        variable.initialize(value);
        if context::graph().is_some_and(|graph| graph.folding() != Folding::Nothing) {
            MADE_WHILE_TRACING.set(MADE_WHILE_TRACING.get() + 1);
        }
        Graph::adopt(&variable, initial_value).map(|()| variable)
    }
}
