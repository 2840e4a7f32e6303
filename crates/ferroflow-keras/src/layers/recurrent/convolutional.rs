//! The LSTM whose products are convolutions.

use super::declare::{sweeping, with_cell_options};
use super::sweep::{KeptStates, Sweep, build_cell, first_input, step_inputs};
use crate::Call;
use crate::layers::convolution::Window;
use crate::layers::noise::{check_rate, dropout};
use crate::layers::prelude::*;

const GATES: usize = 4;
/// The arguments of the cell's call that hold a mask for each gate.
const INPUT_DROPOUT: &str = "input_dropout";
const STATE_DROPOUT: &str = "state_dropout";

/// Declares the layer, given the options of a cell.
macro_rules! convolutional {
    ({ $($of_cell:tt)* }) => {
        sweeping! {
            /// An LSTM over sequences whose steps have `N` spatial axes and channels. With dropout, each gate has a
            /// choice of its own.
            ConvLSTM<const N> {
                class = format!("ConvLSTM{N}D");
                new(filters: usize, kernel_size: Sizes<N> as into)
                options {
                    /// How far the window moves over the input.
                    strides: Sizes<N> as into = 1.into(),
                    /// `"valid"`, the default, or `"same"`.
                    padding: Padding as into = Padding::Valid,
                    /// By default the channels are last.
                    data_format: DataFormat as into = DataFormat::ChannelsLast,
                    /// The spacing of the window's cells on the input.
                    dilation_rate: Sizes<N> as into = 1.into(),
                    $($of_cell)*
                }
                state { cell: Option<AnyLayer>, }
            }
        }
    };
}

with_cell_options! {
    {
        /// What is applied to the gates; by default the sigmoid.
        recurrent_activation: AnyActivation as into = "sigmoid".into(),
        /// Whether the forget gate's bias starts at 1, as it does by default.
        unit_forget_bias: bool = true,
    } => convolutional {}
}

aliases!(ConvLSTM: ConvLSTM1D 1, ConvLSTM2D 2, ConvLSTM3D 3;);

#[derive(Module)]
pub(super) struct ConvLSTMCell {
    kernel: Variable,
    recurrent_kernel: Variable,
    bias: Option<Variable>,
    sizes: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    padding: Padding,
    data_format: DataFormat,
    activations: [AnyActivation; 2],
    filters: usize,
    /// Of one sample. A size is unknown if the input's was when the layer was built.
    pub state_shape: Vec<Option<usize>>,
}

impl ConvLSTMCell {
    /// How many cells at the end of a spatial axis the window cannot start at.
    fn overhang(&self, axis: usize) -> usize {
        if self.padding == Padding::Same { 0 } else { (self.sizes[axis] - 1).saturating_mul(self.dilations[axis]) }
    }

    /// The first spatial axis among those of one sample's step.
    fn first_spatial_axis(&self) -> usize {
        usize::from(self.data_format == DataFormat::ChannelsFirst)
    }

    fn state_shape_for(&self, step: &TensorShape) -> Vec<Option<usize>> {
        let first = self.first_spatial_axis();
        let output = |axis: usize| {
            let input = step.get((1 + first + axis) as i64)?;
            Some(input.saturating_sub(self.overhang(axis)).div_ceil(self.strides[axis]))
        };
        let mut shape = Vec::from_iter((0..self.sizes.len()).map(output));
        shape.insert(if first == 1 { 0 } else { shape.len() }, Some(self.filters));
        shape
    }

    /// The sizes of one sample's state for this sequence, as int32 scalars.
    pub(super) fn state_sizes(&self, sequence: &Tensor) -> Result<Vec<Tensor>> {
        let output = |(position, known): (usize, &Option<usize>)| {
            if let Some(known) = known {
                return size(*known);
            }
            let axis = position - self.first_spatial_axis();
            let starts = tf::subtract(size_of(sequence, 2 + position as i64), size(self.overhang(axis)))?;
            tf::maximum(math::floordiv(starts - 1, size(self.strides[axis]))? + 1, 0)
        };
        self.state_shape.iter().enumerate().map(output).collect()
    }

    /// What `x` adds to all gates, with the channels last. With dropout, each gate sees `x` through its own mask.
    fn contribution(&self, x: &Tensor, window: &Window, kernel: &Variable, masks: Option<&Tensors>) -> Result<Tensor> {
        let convolve =
            |x: &Tensor, kernel: &Tensor| window.convolve(move_axis(x, self.data_format.channel_axis(), -1)?, kernel);
        let kernel = kernel.read_value()?;
        let Some(masks) = masks else { return convolve(x, &kernel) };
        let of_gates = tf::split(kernel, GATES, -1)?;
        tf::concat(masks.iter().zip(&of_gates[..]).map(|(mask, kernel)| convolve(&tf::multiply(x, mask)?, kernel)), -1)
    }
}

impl Layer for ConvLSTMCell {
    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let ((x, states), [activation, of_gates]) = (step_inputs(inputs, 2, context)?, &self.activations);
        let ones = vec![1; self.sizes.len()];
        let window =
            Window { sizes: &self.sizes, strides: &self.strides, dilations: &self.dilations, padding: &self.padding };
        let recurrent = Window { sizes: &self.sizes, strides: &ones, dilations: &ones, padding: &Padding::Same };
        let of_input = self.contribution(x, &window, &self.kernel, context.tensors(INPUT_DROPOUT)?)?;
        let of_state =
            self.contribution(&states[0], &recurrent, &self.recurrent_kernel, context.tensors(STATE_DROPOUT)?)?;
        let sum = self.bias.iter().try_fold(tf::add(of_input, of_state)?, tf::add)?;
        let channel_axis = self.data_format.channel_axis();
        let gates = tf::split(move_axis(&sum, -1, channel_axis), GATES, channel_axis)?;
        let gate = |index: usize| of_gates.apply(&gates[index]);
        let memory = (gate(1)? * &states[1] + gate(0)? * activation.apply(&gates[2])).eval()?;
        let output = (gate(3)? * activation.apply(&memory)).eval()?;
        Ok(vec![output.clone(), output, memory].into())
    }

    fn state_size(&self) -> Option<Vec<usize>> {
        Some(vec![self.state_shape.iter().flatten().copied().fold(1, usize::saturating_mul); 2])
    }
}

impl<const N: usize> ConvLSTM<N> {
    /// The masks of dropout for one sequence, as arguments of the cell's calls.
    fn draw_dropout(&self, sequence: &Tensor) -> Result<Call> {
        let cell = built(&self.cell)?.downcast::<ConvLSTMCell>()?;
        let batch = size_of(sequence, i64::from(self.time_major))?;
        let of_input: Vec<_> = (2..N as i64 + 3).map(|axis| size_of(sequence, axis)).collect();
        let of_state: Vec<_> = cell.layer().state_sizes(sequence)?.into_iter().map(Ok).collect();
        let kinds = [(INPUT_DROPOUT, self.dropout, of_input), (STATE_DROPOUT, self.recurrent_dropout, of_state)];
        let mut call = Call::new();
        for (offset, (name, rate, sizes)) in (0..).zip(kinds).filter(|(_, (_, rate, _))| *rate > 0.0) {
            let shape = tf::stack([size(GATES), Ok(batch.clone())].into_iter().chain(sizes), 0)?;
            let seed = self.seed.map(|seed| seed.wrapping_add(offset));
            let masks = dropout(&tf::ones(shape, cell.compute_dtype())?, rate, None, seed)?;
            call = call.tensors(name, (0..GATES).map(|gate| masks.slice(s![gate])).collect::<Result<Vec<_>>>()?);
        }
        Ok(call)
    }
}

impl<const N: usize> Layer for ConvLSTM<N> {
    configured!();
    dtype_rule!(Float);
    loses_masks_with!(RecurrenceLosesMasks);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let (shape, filters) = (first_input(context)?.shape(), self.filters);
        check_rank(shape, N + 3)?;
        ensure!(filters > 0, "filters must be positive");
        ensure!(self.padding != Padding::Causal, "padding must be valid or same");
        check_rate(self.dropout).and(check_rate(self.recurrent_dropout))?;
        let step: TensorShape = shape.as_list()?.into_iter().skip(1).collect();
        let width = filters.saturating_mul(GATES);
        let kernel_shape = |channels: usize| [&self.kernel_size.0[..], &[channels, width]].concat();

        let rules = Weight::of(&self.kernel_initializer, &self.kernel_regularizer, &self.kernel_constraint);
        let kernel = context.add_weight("kernel", kernel_shape(self.data_format.channels(&step, N)?), rules)?;
        let rules = Weight::of(&self.recurrent_initializer, &self.recurrent_regularizer, &self.recurrent_constraint);
        let recurrent_kernel = context.add_weight("recurrent_kernel", kernel_shape(filters), rules)?;
        let rules = Weight::of(&self.bias_initializer, &self.bias_regularizer, &self.bias_constraint);
        let bias = self.use_bias.then(|| context.add_weight("bias", [width], rules)).transpose()?;
        if let Some(bias) = bias.as_ref().filter(|_| self.unit_forget_bias) {
            bias.assign_slice(s![filters..2 * filters], tf::ones([filters], bias.dtype()))?;
        }
        let mut cell = ConvLSTMCell {
            kernel,
            recurrent_kernel,
            bias,
            sizes: self.kernel_size.0.into(),
            strides: self.strides.0.into(),
            dilations: self.dilation_rate.0.into(),
            padding: self.padding.clone(),
            data_format: self.data_format.clone(),
            activations: [self.activation.clone(), self.recurrent_activation.clone()],
            filters,
            state_shape: Vec::new(),
        };
        cell.state_shape = cell.state_shape_for(&step);
        ensure!(!self.stateful || !cell.state_shape.contains(&None), "a stateful layer needs known sizes, not {shape}");
        let cell = cell.name("conv_lstm_cell").policy(context.dtype_policy()).into();
        self.kept = build_cell(&cell, context, self.stateful)?;
        self.cell = Some(cell);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let dropout = inputs.first().filter(|_| context.training()).map(|sequence| self.draw_dropout(sequence));
        self.sweep().run_with(built(&self.cell)?, inputs, &dropout.transpose()?.unwrap_or_default(), context)
    }
}
