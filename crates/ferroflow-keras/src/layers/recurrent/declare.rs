//! Declaring a recurrent layer together with its cell, whose options it repeats.

/// [`configurable!`](crate::config::configurable) for a layer that sweeps a cell over a sequence.
macro_rules! sweeping {
    ($(#[$doc:meta])* $name:ident $(<const $n:ident>)? {
        $(class = $class:expr;)? new $arguments:tt options { $($options:tt)* } state { $($state:tt)* }
    }) => {
        configurable! {
            $(#[$doc])*
            $name $(<const $n>)? {
                $(class = $class;)?
                new $arguments
                options {
                    $($options)*
                    /// Whether the output of every step is returned, or only the last.
                    return_sequences: bool = false,
                    /// Whether the last states are returned after the output.
                    return_state: bool = false,
                    /// Whether the sequence is read from its end. The outputs are then in that order too.
                    go_backwards: bool = false,
                    /// Whether each sample starts from the states that it ended the batch before with.
                    stateful: bool = false,
                    /// Kept for Keras's files. A sequence of known length is always unrolled.
                    unroll: bool = false,
                    /// Whether masked steps give zeros, rather than the output before them.
                    zero_output_for_mask: bool = false,
                    /// Takes and returns sequences with the steps before the batch. Keras 3 cannot load such a layer.
                    time_major: bool = false,
                }
                state { $($state)* kept: KeptStates, }
                harmless ["implementation", "use_cudnn", "num_constants=0", "input_dim", "input_length"]
            }
        }

        impl $(<const $n: usize>)? $name $(<$n>)? {
            /// Sets the states of a stateful layer to zero.
            ///
            /// # Errors
            /// If memory runs out.
            pub fn reset_state(&self) -> Result<()> {
                self.kept.reset()
            }

            fn sweep(&self) -> Sweep<'_> {
                let Self { return_sequences, return_state, go_backwards, zero_output_for_mask, time_major, .. } = *self;
                Sweep { return_sequences, return_state, go_backwards, zero_output_for_mask, time_major, kept: &self.kept }
            }
        }
    };
}

/// Calls the macro `$declare` with what comes after the arrow, and then with the options that all built-in cells have.
/// A cell's own come after `activation`, as in Keras.
macro_rules! with_cell_options {
    ({ $($options:tt)* } => $declare:ident { $($before:tt)* }) => {
        $declare! {
            $($before)* {
                /// What is applied to the candidate state; by default the hyperbolic tangent.
                activation: AnyActivation as into = "tanh".into(),
                $($options)*
                /// Whether there is a bias, as there is by default.
                use_bias: bool = true,
                /// The input kernel's first value; by default Glorot's uniform.
                kernel_initializer: AnyInitializer as into = "glorot_uniform".into(),
                /// The recurrent kernel's first value; by default orthogonal.
                recurrent_initializer: AnyInitializer as into = "orthogonal".into(),
                /// The bias's first value; by default zeros.
                bias_initializer: AnyInitializer as into = "zeros".into(),
                /// A penalty on the input kernel.
                kernel_regularizer: AnyRegularizer as some_into = None,
                /// A penalty on the recurrent kernel.
                recurrent_regularizer: AnyRegularizer as some_into = None,
                /// A penalty on the bias.
                bias_regularizer: AnyRegularizer as some_into = None,
                /// What the input kernel is kept to.
                kernel_constraint: AnyConstraint as some_into = None,
                /// What the recurrent kernel is kept to.
                recurrent_constraint: AnyConstraint as some_into = None,
                /// What the bias is kept to.
                bias_constraint: AnyConstraint as some_into = None,
                /// The dropout rate of the inputs. One choice serves all steps.
                dropout: f64 = 0.0,
                /// The dropout rate of the state. One choice serves all steps.
                recurrent_dropout: f64 = 0.0,
                /// A seed for the dropout.
                seed: u64 as some = None,
            }
        }
    };
}

/// Declares a built-in cell and the layer that sweeps it. The cell then implements [`Gates`](super::sweep::Gates).
macro_rules! recurrent {
    ($(#[$doc:meta])* $layer:ident of $cell:ident, $states:literal states $options:tt) => {
        super::declare::with_cell_options!($options => recurrent { @ $(#[$doc])* $layer $cell $states });
    };
    (@ $(#[$doc:meta])* $layer:ident $cell:ident $states:literal {
        $($(#[$option_doc:meta])* $option:ident: $type:ty $(as $how:ident)? = $default:expr,)*
    }) => {
        configurable! {
            #[doc = concat!("One step of [`", stringify!($layer), "`].")]
            $cell {
                new(units: usize)
                options { $($(#[$option_doc])* $option: $type $(as $how)? = $default,)* }
                state { kernel: Option<Variable>, recurrent_kernel: Option<Variable>, bias: Option<Variable>, }
                harmless ["implementation"]
            }
        }

        sweeping! {
            $(#[$doc])*
            $layer {
                new(units: usize)
                options { $($(#[$option_doc])* $option: $type $(as $how)? = $default,)* }
                state { cell: Option<AnyLayer>, }
            }
        }

        impl $cell {
            fn add_weights(&mut self, context: &BuildContext, gates: usize, bias_rows: &[usize]) -> Result<()> {
                ensure!(self.units > 0, "units must be positive");
                check_rate(self.dropout).and(check_rate(self.recurrent_dropout))?;
                let (features, width) = (first_input(context)?.shape().dim(-1)?, self.units.saturating_mul(gates));
                let rules = Weight::of(&self.kernel_initializer, &self.kernel_regularizer, &self.kernel_constraint);
                self.kernel = Some(context.add_weight("kernel", [features, width], rules)?);
                let rules = Weight::of(&self.recurrent_initializer, &self.recurrent_regularizer, &self.recurrent_constraint);
                self.recurrent_kernel = Some(context.add_weight("recurrent_kernel", [self.units, width], rules)?);
                let rules = Weight::of(&self.bias_initializer, &self.bias_regularizer, &self.bias_constraint);
                let shape = [bias_rows, &[width]].concat();
                self.bias = self.use_bias.then(|| context.add_weight("bias", shape, rules)).transpose()?;
                Ok(())
            }

            /// Reads the weights, and draws the dropout, for a sequence whose first step is like `x`.
            fn prepare(&self, batch: &Tensor, context: &CallContext) -> Result<Prepared> {
                let (kernel, recurrent_kernel) = (built(&self.kernel)?.read_value()?, built(&self.recurrent_kernel)?.read_value()?);
                let draw = |rate: f64, like: &Tensor, seed| (context.training() && rate > 0.0).then(|| {
                    dropout(&tf::ones(tf::stack([batch.clone(), size_of(like, 0)?], 0), like.dtype())?, rate, None, seed)
                });
                Ok(Prepared {
                    input_dropout: draw(self.dropout, &kernel, self.seed).transpose()?,
                    state_dropout: draw(self.recurrent_dropout, &recurrent_kernel, self.seed).transpose()?,
                    bias: self.bias.as_ref().map(Variable::read_value).transpose()?,
                    kernel,
                    recurrent_kernel,
                })
            }
        }

        impl Layer for $cell {
            configured!();
            dtype_rule!(Float);

            fn build(&mut self, context: &BuildContext) -> Result<()> {
                self.make_weights(context)
            }

            fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
                let (x, states) = step_inputs(inputs, $states, context)?;
                let prepared = self.prepare(&size_of(x, 0)?, context)?;
                let states = self.step(&prepared.project(x)?, states, &prepared)?;
                Ok([&states[..1], &states].concat().into())
            }

            fn state_size(&self) -> Option<Vec<usize>> {
                Some(vec![self.units; $states])
            }
        }

        impl Layer for $layer {
            configured!();
            dtype_rule!(Float);
            loses_masks_with!(RecurrenceLosesMasks);
            ragged_rule!(|layer, _| layer.sweep().ragged_rule());

            fn build(&mut self, context: &BuildContext) -> Result<()> {
                let cell = $cell { $($option: self.$option.clone(),)* ..$cell::new(self.units) };
                let cell = cell.name(snake_case(stringify!($cell))).policy(context.dtype_policy()).into();
                self.kept = build_cell(&cell, context, self.stateful)?;
                self.cell = Some(cell);
                Ok(())
            }

            fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
                self.sweep().run(built(&self.cell)?, inputs, context)
            }
        }
    };
}

pub(super) use {recurrent, sweeping, with_cell_options};
