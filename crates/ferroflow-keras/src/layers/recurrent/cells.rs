//! The built-in cells, each with its layer.

use ferroflow_core::raw_ops::OpBuilder;

use super::declare::{recurrent, sweeping};
use super::sweep::{KeptStates, Sweep, build_cell, first_input, step_inputs};
use crate::activations::Activation;
use crate::engine::naming::snake_case;
use crate::layers::dense::{biased, project};
use crate::layers::noise::{check_rate, dropout};
use crate::layers::prelude::*;

recurrent! {
    /// A recurrent layer whose state is its last output: `activation(x · kernel + state · recurrent_kernel + bias)`.
    SimpleRNN of SimpleRNNCell, 1 states {}
}

recurrent! {
    /// Long short-term memory. Its states are the last output and the carry.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras::layers::*};
    ///
    /// let outputs = LSTM::new(4).return_sequences(true).return_state(true).apply(tf::ones([2, 7, 3], ()))?;
    /// assert_eq!(outputs[0].shape(), [2, 7, 4]);
    /// assert_eq!(outputs[0].slice(tf::s![.., -1])?.to_vec::<f32>()?, outputs[1].to_vec::<f32>()?);
    /// # tf::Result::<()>::Ok(())
    /// ```
    LSTM of LSTMCell, 2 states {
        /// What is applied to the gates; by default the sigmoid.
        recurrent_activation: AnyActivation as into = "sigmoid".into(),
        /// Whether the forget gate's bias starts at 1, as it does by default.
        unit_forget_bias: bool = true,
    }
}

recurrent! {
    /// A gated recurrent unit.
    GRU of GRUCell, 1 states {
        /// What is applied to the gates; by default the sigmoid.
        recurrent_activation: AnyActivation as into = "sigmoid".into(),
        /// Whether the reset gate acts after the recurrent product, which then has its own bias, as it does by default.
        reset_after: bool = true,
    }
}

/// What all the steps of a sequence share.
pub(super) struct Prepared {
    kernel: Tensor,
    recurrent_kernel: Tensor,
    bias: Option<Tensor>,
    input_dropout: Option<Tensor>,
    state_dropout: Option<Tensor>,
}

impl Prepared {
    /// The inputs' share of the gates, for one step or for all of them with the steps first.
    pub(super) fn project(&self, x: &Tensor) -> Result<Tensor> {
        let x = self.input_dropout.iter().try_fold(x.clone(), tf::multiply)?;
        project(&x, &self.kernel, self.bias_row(0)?.as_ref())
    }

    /// [`project`](Self::project), for a sequence with its steps along either axis.
    pub(super) fn project_sequence(&self, x: &Tensor, time_axis: i64) -> Result<Tensor> {
        let for_all_steps = self.input_dropout.iter().map(|dropout| tf::expand_dims(dropout, time_axis));
        let x = for_all_steps.fold(Ok(x.clone()), tf::multiply)?;
        project(&x, &self.kernel, self.bias_row(0)?.as_ref())
    }

    /// The bias of the inputs (0) or of the state (1).
    fn bias_row(&self, row: usize) -> Result<Option<Tensor>> {
        match &self.bias {
            Some(rows) if rows.rank() == Some(2) => rows.slice(s![row]).map(Some),
            bias => Ok(bias.clone().filter(|_| row == 0)),
        }
    }

    /// Gives a cell's fused op its inputs.
    pub(super) fn feed(
        &self,
        fused: OpBuilder,
        projected: &Tensor,
        mask: Option<&Tensor>,
        states: &[Tensor],
    ) -> Result<OpBuilder> {
        let dtype = projected.dtype();
        let call = fused.inputs([projected, &self.recurrent_kernel]).input(or_empty(mask, DType::Bool));
        let call = call.input(or_empty(self.state_dropout.as_ref(), dtype)).inputs(states);
        // Where an LSTM's op takes the second state, a GRU's takes the recurrent bias.
        Ok(if states.len() == 1 { call.input(or_empty(self.bias_row(1)?.as_ref(), dtype)) } else { call })
    }

    fn dropped(&self, state: &Tensor) -> Result<Tensor> {
        self.state_dropout.iter().try_fold(state.clone(), tf::multiply)
    }

    /// The state's share of the gates.
    fn recur(&self, state: &Tensor) -> Result<Tensor> {
        biased(self.dropped(state)?.matmul(&self.recurrent_kernel)?, self.bias_row(1)?)
    }
}

/// A built-in cell. Its inputs' share of the gates does not depend on the state, so one product serves all steps.
pub(super) trait Gates {
    fn make_weights(&mut self, context: &BuildContext) -> Result<()>;

    fn prepared(&self, batch: &Tensor, context: &CallContext) -> Result<Prepared>;

    /// The new states, of which the first is the output.
    fn step(&self, projected: &Tensor, states: &[Tensor], shared: &Prepared) -> Result<Vec<Tensor>>;

    /// The op that runs a whole sequence, if there is one for the cell's activations.
    fn fused_op(&self) -> Option<OpBuilder> {
        None
    }
}

fn has_usual_activations(candidate: &AnyActivation, gates: &AnyActivation) -> bool {
    candidate.is(&Activation::Tanh) && gates.is(&Activation::Sigmoid)
}

/// Calls `work` with the cell if it is built in.
pub(super) fn with_gates<R>(cell: &AnyLayer, work: impl FnOnce(Option<&dyn Gates>) -> R) -> R {
    let (simple, lstm, gru) = (cell.get::<SimpleRNNCell>(), cell.get::<LSTMCell>(), cell.get::<GRUCell>());
    let simple = simple.as_deref().map(|cell| cell as &dyn Gates);
    work(simple.or(lstm.as_deref().map(|cell| cell as _)).or(gru.as_deref().map(|cell| cell as _)))
}

impl Gates for SimpleRNNCell {
    fn make_weights(&mut self, context: &BuildContext) -> Result<()> {
        self.add_weights(context, 1, &[])
    }

    fn prepared(&self, batch: &Tensor, context: &CallContext) -> Result<Prepared> {
        self.prepare(batch, context)
    }

    fn step(&self, projected: &Tensor, states: &[Tensor], shared: &Prepared) -> Result<Vec<Tensor>> {
        Ok(vec![self.activation.apply(projected + shared.recur(&states[0]))?])
    }
}

impl Gates for LSTMCell {
    fn fused_op(&self) -> Option<OpBuilder> {
        has_usual_activations(&self.activation, &self.recurrent_activation).then(|| op("FusedLSTM"))
    }

    fn make_weights(&mut self, context: &BuildContext) -> Result<()> {
        self.add_weights(context, 4, &[])?;
        match &self.bias {
            Some(bias) if self.unit_forget_bias => {
                bias.assign_slice(s![self.units..2 * self.units], tf::ones([self.units], bias.dtype()))
            }
            _ => Ok(()),
        }
    }

    fn prepared(&self, batch: &Tensor, context: &CallContext) -> Result<Prepared> {
        self.prepare(batch, context)
    }

    fn step(&self, projected: &Tensor, states: &[Tensor], shared: &Prepared) -> Result<Vec<Tensor>> {
        let [input, forget, candidate, output]: [Tensor; 4] =
            tf::split(projected + shared.recur(&states[0]), 4, 1)?.unpack()?;
        let gate = |x| self.recurrent_activation.apply(x);
        let carry = (gate(forget) * &states[1] + gate(input)? * self.activation.apply(candidate)).eval()?;
        Ok(vec![tf::multiply(gate(output), self.activation.apply(&carry))?, carry])
    }
}

impl Gates for GRUCell {
    fn fused_op(&self) -> Option<OpBuilder> {
        has_usual_activations(&self.activation, &self.recurrent_activation)
            .then(|| op("FusedGRU").attr("reset_after", self.reset_after))
    }

    fn make_weights(&mut self, context: &BuildContext) -> Result<()> {
        self.add_weights(context, 3, if self.reset_after { &[2] } else { &[] })
    }

    fn prepared(&self, batch: &Tensor, context: &CallContext) -> Result<Prepared> {
        self.prepare(batch, context)
    }

    fn step(&self, projected: &Tensor, states: &[Tensor], shared: &Prepared) -> Result<Vec<Tensor>> {
        let (state, gated) = (&states[0], 2 * self.units);
        let [update, reset, candidate]: [Tensor; 3] = tf::split(projected, 3, 1)?.unpack()?;
        let gate = |from_input: Tensor, from_state: &Tensor| self.recurrent_activation.apply(from_input + from_state);
        let (update, recalled) = if self.reset_after {
            let recurrent = tf::split(shared.recur(state), 3, 1)?;
            (gate(update, &recurrent[0])?, tf::multiply(gate(reset, &recurrent[1]), &recurrent[2]))
        } else {
            let (dropped, kernel) = (shared.dropped(state)?, &shared.recurrent_kernel);
            let recurrent = tf::split(dropped.matmul(kernel.slice(s![.., ..gated])), 2, 1)?;
            let kept = gate(reset, &recurrent[1]) * dropped;
            (gate(update, &recurrent[0])?, tf::matmul(kept, kernel.slice(s![.., gated..]), ()))
        };
        Ok(vec![(&update * state + (1 - &update) * self.activation.apply(candidate + recalled)).eval()?])
    }
}
