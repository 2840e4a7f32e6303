//! Running a cell over the steps of a sequence.

use ferroflow_core::raw_ops::OpBuilder;

use super::cells::with_gates;
use super::convolutional::ConvLSTMCell;
use crate::Call;
use crate::engine::notes::reversed_in_time;
use crate::layers::prelude::*;

/// The states that a stateful layer keeps between batches. As in Keras, they are not among its weights.
#[derive(Debug, Default)]
pub(crate) struct KeptStates(Vec<Variable>);

tf::plain_data!(KeptStates);

impl KeptStates {
    pub(super) fn reset(&self) -> Result<()> {
        self.0.iter().try_for_each(|state| state.assign(tf::zeros_like(state)))
    }
}

pub(super) fn first_input(context: &BuildContext) -> Result<&TensorSpec> {
    context.inputs().first().ok_or_else(|| error!(InvalidArgument, "the layer needs an input"))
}

pub(super) fn state_sizes(cell: &AnyLayer) -> Result<Vec<usize>> {
    cell.read()
        .state_size()
        .ok_or_else(|| error!(InvalidArgument, "{:?} is no cell: it has no state_size", cell.name()))
}

/// The shape of each state of one sample.
fn state_shapes(cell: &AnyLayer) -> Result<Vec<TensorShape>> {
    let of_images = cell.get::<ConvLSTMCell>().map(|cell| cell.state_shape.clone());
    let shape = |units| of_images.clone().unwrap_or_else(|| vec![Some(units)]).into();
    Ok(state_sizes(cell)?.into_iter().map(shape).collect())
}

/// One step's input and the states, which follow it or are the argument `states`.
pub(super) fn step_inputs<'a>(
    inputs: &'a Tensors,
    count: usize,
    context: &'a CallContext,
) -> Result<(&'a Tensor, &'a [Tensor])> {
    let (x, following) = inputs.split_first().ok_or_else(|| error!(InvalidArgument, "the cell needs an input"))?;
    let states = context.tensors("states")?.map_or(following, |states| states);
    ensure!(states.len() == count, "the cell takes an input and {count} states, but got {} states", states.len());
    Ok((x, states))
}

/// Whether a layer that starts from these given states skips masked steps.
pub(super) fn heeds_mask(states: &[Tensor], context: &CallContext) -> bool {
    states.is_empty() || context.is_mask_given || !context.has(Quirk::StatesHideMasks)
}

/// Builds a cell for the steps of the layer's input, and makes the states to keep.
pub(super) fn build_cell(cell: &AnyLayer, context: &BuildContext, is_stateful: bool) -> Result<KeptStates> {
    let shape = first_input(context)?.shape();
    ensure!(shape.rank() >= Some(3), "the input must have a batch, steps and features, not shape {shape}");
    let mut step = shape.as_list()?;
    step.remove(1);
    let sizes = state_sizes(cell)?;
    let states = sizes.iter().map(|&size| vec![shape.get(0), Some(size)]);
    let specs: Vec<_> = [step].into_iter().chain(states).map(|shape| TensorSpec::new(shape, context.dtype())).collect();
    cell.build_once(&specs)?;
    if !is_stateful {
        return Ok(KeptStates::default());
    }
    let batch =
        shape.get(0).ok_or_else(|| error!(InvalidArgument, "a stateful layer needs an Input with a batch size"))?;
    let options = tf::VariableOptions::new().name("rnn_state").trainable(false);
    let state = |shape: TensorShape| {
        Variable::with_options(tf::zeros([&[batch], shape.dims()?].concat(), context.dtype()), options.clone())
    };
    state_shapes(cell)?.into_iter().map(state).collect::<Result<_>>().map(KeptStates)
}

/// A recurrent layer's options for the run over a sequence.
pub(super) struct Sweep<'a> {
    pub return_sequences: bool,
    pub return_state: bool,
    pub go_backwards: bool,
    pub zero_output_for_mask: bool,
    pub time_major: bool,
    pub kept: &'a KeptStates,
}

/// The outputs of all steps, the last of them, and the last states.
pub(super) struct Swept {
    pub outputs: Tensor,
    pub last_output: Tensor,
    pub states: Vec<Tensor>,
}

/// From one step's input and the states to its output followed by the new states.
type Step<'a> = &'a dyn Fn(&Tensor, &[Tensor]) -> Result<Vec<Tensor>>;

impl Sweep<'_> {
    pub(super) fn ragged_rule(&self) -> RaggedRule {
        if self.time_major { RaggedRule::Refused } else { RaggedRule::Masked { reverses: self.go_backwards } }
    }

    pub(super) fn run(&self, cell: &AnyLayer, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        self.run_with(cell, inputs, &Call::new(), context)
    }

    /// [`run`](Self::run) with arguments for each call of a cell that is not one of the three plain ones.
    pub(super) fn run_with(
        &self,
        cell: &AnyLayer,
        inputs: &Tensors,
        call: &Call,
        context: &CallContext,
    ) -> Result<Tensors> {
        let (given, following) =
            inputs.split_first().ok_or_else(|| error!(InvalidArgument, "the layer needs an input"))?;
        let x = tf::cast(given, cell.compute_dtype())?;
        let batch = size_of(&x, 1 - self.time_axis())?;
        let initial = context.tensors("initial_state")?.map_or(following, |states| states);
        let (states, is_fresh) =
            (self.first_states(cell, initial, &x, &batch)?, initial.is_empty() && self.kept.0.is_empty());
        let mask = mask_of(given).filter(|_| heeds_mask(initial, context));

        let swept = with_gates(cell, |gates| {
            let Some(gates) = gates else {
                let step = |x: &Tensor, states: &[Tensor]| {
                    Ok(cell.call_with([std::slice::from_ref(x), states].concat(), context, call.clone())?.into())
                };
                return self.over(self.by_step(&x)?, mask, states, &step);
            };
            // The cell's own call, which would cast its weights, never runs.
            let mixed = Some(cell.compute_dtype()).filter(|&dtype| dtype != cell.variable_dtype());
            let shared = tf::internal::autocast(mixed, || gates.prepared(&batch, context))?;
            let suits_fusing = x.rank() == Some(3) && mask.is_none_or(|mask| mask.rank() == Some(2));
            if let Some(fused) = gates.fused_op().filter(|_| suits_fusing) {
                let call = shared.feed(fused, &shared.project_sequence(&x, self.time_axis())?, mask, &states)?;
                return self.fused(call.attr("is_training", context.training()), mask, is_fresh);
            }
            let step =
                |x: &Tensor, states: &[Tensor]| gates.step(x, states, &shared).map(|new| [&new[..1], &new].concat());
            self.over(shared.project(&self.by_step(&x)?)?, mask, states, &step)
        })?;

        for (kept, state) in self.kept.0.iter().zip(&swept.states) {
            kept.assign(tf::cast(tf::stop_gradient(state), kept.dtype()))?;
        }
        let output = if self.return_sequences { with_mask(&swept.outputs, mask_of(given))? } else { swept.last_output };
        Ok(if self.return_state { [vec![output], swept.states].concat().into() } else { output.into() })
    }

    fn first_states(&self, cell: &AnyLayer, given: &[Tensor], x: &Tensor, batch: &Tensor) -> Result<Vec<Tensor>> {
        let (sizes, dtype) = (state_shapes(cell)?, cell.compute_dtype());
        if !given.is_empty() {
            ensure!(given.len() == sizes.len(), "expected {} initial states, but got {}", sizes.len(), given.len());
            given
                .iter()
                .zip(sizes)
                .map(|(state, sizes)| {
                    tf::ensure_shape(tf::cast(state, dtype), TensorShape::from([-1]).concatenate(&sizes))
                })
                .collect()
        } else if self.kept.0.is_empty() {
            let of_images = cell.get::<ConvLSTMCell>().map(|cell| cell.state_sizes(x)).transpose()?;
            let zeros = |units: usize| {
                let sizes = of_images.clone().map_or_else(|| size(units).map(|units| vec![units]), Ok)?;
                tf::zeros(tf::stack([vec![batch.clone()], sizes].concat(), 0), dtype)
            };
            state_sizes(cell)?.into_iter().map(zeros).collect()
        } else {
            self.kept.0.iter().map(|kept| tf::cast(kept, dtype)).collect()
        }
    }

    fn time_axis(&self) -> i64 {
        i64::from(!self.time_major)
    }

    /// A sequence with its steps first, in the order in which they run.
    fn by_step(&self, sequence: &Tensor) -> Result<Tensor> {
        let steps = move_axis(sequence, self.time_axis(), 0)?;
        if self.go_backwards { tf::reverse(steps, [0]) } else { Ok(steps) }
    }

    /// Runs a cell's fused op, which has its inputs. `is_fresh` says that the first states are zeros.
    fn fused(&self, call: OpBuilder, mask: Option<&Tensor>, is_fresh: bool) -> Result<Swept> {
        let call = call.attr("time_major", self.time_major).attr("reverse", self.go_backwards);
        let results = call.attr("zeroes_masked", self.zero_output_for_mask).outputs()?;
        let states = results[1..results.len() - 1].to_vec();
        let (mut outputs, mut last_output) = (results[0].clone(), states[0].clone());
        if self.go_backwards {
            outputs = reversed_in_time(&outputs, self.time_axis())?;
        }
        if let Some(mask) = mask.filter(|_| self.zero_output_for_mask || !is_fresh) {
            let mut has_output = self.by_step(mask)?;
            if !self.zero_output_for_mask {
                // Before its first step that is not masked a sample outputs zeros, whatever its state.
                has_output = tf::greater(tf::cumsum(tf::cast(has_output, DType::Int32), 0), 0)?;
                outputs = tf::where_(tf::expand_dims(move_axis(&has_output, 0, self.time_axis()), -1), outputs, 0)?;
            }
            let has_last_output = tf::reduce_any(has_output.slice(s![-1..]), 0);
            last_output = tf::where_(tf::expand_dims(has_last_output, -1), last_output, 0)?;
        }
        Ok(Swept { outputs, last_output, states })
    }

    /// Runs `step` on each of `steps`, which are [in order](Self::by_step).
    fn over(&self, steps: Tensor, mask: Option<&Tensor>, states: Vec<Tensor>, step: Step) -> Result<Swept> {
        let count = states.len();
        // The last output is carried along before the states, for a masked step to repeat.
        // Only its shape matters, and a sum over the steps has that of one even when there is none.
        let sample = |_| Ok(step(&tf::reduce_sum(&steps, 0)?, &states)?.into());
        let sample = tf::ConcreteFunction::trace_like("step", &Tensors::new(), &sample)?.outputs();
        // Where the sizes of images are unknown, an output has those of the first state.
        let like_state = states.first().filter(|state| state.rank() > Some(2));
        let size_at = |(axis, known): (i64, Option<usize>)| match like_state.filter(|_| known.is_none()) {
            Some(state) => size_of(state, axis),
            None => size(known.unwrap_or(1)),
        };
        let sizes = (0..).zip(sample.shape()?.as_list()?).skip(1).map(size_at);
        let blank = tf::zeros(tf::stack([size_of(&steps, 1)].into_iter().chain(sizes), 0), sample.dtype()?)?;
        let advance = |carried: &[Tensor], inputs: &[Tensor]| {
            let mut new = step(&inputs[0], &carried[1..])?;
            ensure!(
                new.len() == count + 1,
                "a cell must return its output and {count} states, not {} tensors",
                new.len()
            );
            if let Some(is_live) = inputs.get(1) {
                let before =
                    [if self.zero_output_for_mask { &blank } else { &carried[0] }].into_iter().chain(&carried[1..]);
                for (new, old) in new.iter_mut().zip(before) {
                    *new = tf::where_(aligned_mask(is_live, new), &*new, old)?;
                }
            }
            Ok((new.clone(), new[..1].to_vec()))
        };
        let sequences: Vec<_> = [steps].into_iter().chain(mask.map(|mask| self.by_step(mask)).transpose()?).collect();
        let (mut carried, stacked) =
            tf::internal::sweep(&advance, [vec![blank.clone()], states.clone()].concat(), &sequences)?;
        Ok(Swept {
            outputs: move_axis(&stacked[0], 0, self.time_axis())?,
            last_output: carried.remove(0),
            states: carried,
        })
    }
}
