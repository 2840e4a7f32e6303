//! The LSTM whose products are convolutions.

use super::declare::sweeping;
use super::sweep::{KeptStates, Sweep, build_cell, first_input, step_inputs};
use crate::layers::prelude::*;

sweeping! {
    /// An LSTM over sequences of images, of shape (batch, steps, height, width, channels).
    ConvLSTM2D {
        new(filters: usize, kernel_size: Sizes<2> as into)
        options {
            /// How far the window moves over the input.
            strides: Sizes<2> as into = 1.into(),
            /// `"valid"`, the default, or `"same"`.
            padding: Padding as into = Padding::Valid,
            /// The spacing of the window's cells on the input.
            dilation_rate: Sizes<2> as into = 1.into(),
            /// The activation of the candidate and the output; `"tanh"` by default.
            activation: AnyActivation as into = "tanh".into(),
            /// The activation of the gates; `"sigmoid"` by default.
            recurrent_activation: AnyActivation as into = "sigmoid".into(),
            /// Whether to add a bias.
            use_bias: bool = true,
            /// Whether the forget gate's bias starts at 1.
            unit_forget_bias: bool = true,
            /// The first values of the kernel.
            kernel_initializer: AnyInitializer as into = "glorot_uniform".into(),
            /// The first values of the recurrent kernel.
            recurrent_initializer: AnyInitializer as into = "orthogonal".into(),
            /// The first values of the bias.
            bias_initializer: AnyInitializer as into = "zeros".into(),
            /// A penalty on the kernel.
            kernel_regularizer: AnyRegularizer as some_into = None,
            /// A penalty on the recurrent kernel.
            recurrent_regularizer: AnyRegularizer as some_into = None,
            /// A penalty on the bias.
            bias_regularizer: AnyRegularizer as some_into = None,
        }
        state { cell: Option<AnyLayer>, }
        harmless ["data_format=\"channels_last\"", "dropout=0.0", "recurrent_dropout=0.0", "seed"]
    }
}

#[derive(Module)]
pub(super) struct ConvLSTMCell {
    kernel: Variable,
    recurrent_kernel: Variable,
    bias: Option<Variable>,
    #[module(skip)]
    window: Window,
    activations: [AnyActivation; 2],
    /// Of one sample.
    pub state_shape: Vec<usize>,
}

struct Window {
    strides: [usize; 2],
    dilations: [usize; 2],
    padding: &'static str,
}

impl Window {
    fn convolve(&self, x: &Tensor, kernel: &Variable) -> Result<Tensor> {
        let padded = |[rows, columns]: [usize; 2]| vec![1, rows as i64, columns as i64, 1];
        let call = op("Conv2D").input(x).input(kernel).attr("padding", self.padding.to_ascii_uppercase());
        call.attr("strides", padded(self.strides)).attr("dilations", padded(self.dilations)).output()
    }
}

impl Layer for ConvLSTMCell {
    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let ((x, states), [activation, of_gates]) = (step_inputs(inputs, 2, context)?, &self.activations);
        let recurrent = Window { strides: [1; 2], dilations: [1; 2], padding: "same" };
        let sum =
            tf::add(self.window.convolve(x, &self.kernel), recurrent.convolve(&states[0], &self.recurrent_kernel))?;
        let gates = tf::split(self.bias.iter().try_fold(sum, tf::add), 4, -1)?;
        let gate = |index: usize| of_gates.apply(&gates[index]);
        let memory = (gate(1)? * &states[1] + gate(0)? * activation.apply(&gates[2])).eval()?;
        let output = (gate(3)? * activation.apply(&memory)).eval()?;
        Ok(vec![output.clone(), output, memory].into())
    }

    fn state_size(&self) -> Option<Vec<usize>> {
        Some(vec![self.state_shape.iter().product(); 2])
    }
}

impl Layer for ConvLSTM2D {
    configured!();
    dtype_rule!(Float);
    loses_masks_with!(RecurrenceLosesMasks);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let (shape, filters, [rows, columns]) = (first_input(context)?.shape(), self.filters, self.kernel_size.0);
        check_rank(shape, 5)?;
        ensure!(filters > 0, "filters must be positive");
        ensure!(!self.stateful, "a stateful ConvLSTM2D is not supported");
        let window = Window { strides: self.strides.0, dilations: self.dilation_rate.0, padding: self.padding.text()? };
        let (width, weight) = (filters.saturating_mul(4), |first, penalty| Weight::of(first, penalty, &None));
        let rules = weight(&self.kernel_initializer, &self.kernel_regularizer);
        let kernel = context.add_weight("kernel", [rows, columns, shape.dim(4)?, width], rules)?;
        let rules = weight(&self.recurrent_initializer, &self.recurrent_regularizer);
        let recurrent_kernel = context.add_weight("recurrent_kernel", [rows, columns, filters, width], rules)?;
        let rules = weight(&self.bias_initializer, &self.bias_regularizer);
        let bias = self.use_bias.then(|| context.add_weight("bias", [width], rules)).transpose()?;
        if let Some(bias) = bias.as_ref().filter(|_| self.unit_forget_bias) {
            bias.assign_slice(s![filters..2 * filters], tf::ones([filters], bias.dtype()))?;
        }
        let frame = tf::zeros([1, shape.dim(2)?, shape.dim(3)?, shape.dim(4)?], context.dtype())?;
        let gates = window.convolve(&frame, &kernel)?;
        let state_shape = vec![gates.shape().dim(1)?, gates.shape().dim(2)?, filters];
        let activations = [self.activation.clone(), self.recurrent_activation.clone()];
        let cell = ConvLSTMCell { kernel, recurrent_kernel, bias, window, activations, state_shape };
        let cell = cell.name("conv_lstm_cell").dtype(context.dtype()).into();
        self.kept = build_cell(&cell, context, false)?;
        self.cell = Some(cell);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        self.sweep().run(built(&self.cell)?, inputs, context)
    }
}
