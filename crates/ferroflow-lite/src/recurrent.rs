//! The operators that run over a sequence, and keep their states between calls.

use tf::Variable;

use crate::prelude::*;

/// `x` times weights whose rows are the units, plus any bias.
fn dense(x: &Tensor, weights: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    bias.into_iter().fold(tf::matmul(x, weights, tf::linalg::MatMul::new().transpose_b(true)), tf::add)
}

fn clipped(x: Result<Tensor>, limit: f32) -> Result<Tensor> {
    if limit > 0. { tf::clip_by_value(x, -limit, limit) } else { x }
}

/// Runs `step` over the input, from states that the inputs `states` name and that have these sizes. The first is the output.
fn over_steps(
    node: &Node,
    is_time_major: bool,
    states: &[(usize, usize)],
    step: &impl Fn(&Tensor, &[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Tensor> {
    let by_step = |x: &Tensor| if is_time_major { Ok(x.clone()) } else { tf::transpose(x, [1, 0, 2]) };
    let steps = by_step(node.input(0)?)?;
    let kept = states
        .iter()
        .map(|&(input, units)| node.state(input, [steps.shape().dim(1)?, units]))
        .collect::<Result<Vec<_>>>()?;
    let advance =
        |states: &[Tensor], row: &[Tensor]| step(&row[0], states).map(|next| (next.clone(), next[..1].to_vec()));
    let (last, outputs) =
        tf::internal::sweep(&advance, kept.iter().map(Variable::read_value).collect::<Result<_>>()?, &[steps])?;
    kept.iter().zip(last).try_for_each(|(state, last)| state.assign(last))?;
    by_step(&outputs[0])
}

pub(crate) fn rnn(node: &Node) -> Result<Tensor> {
    let step = |x: &Tensor, states: &[Tensor]| {
        Ok(vec![node.activated(
            1,
            tf::add(dense(x, node.input(1)?, node.optional(3)), dense(&states[0], node.input(2)?, None)),
        )?])
    };
    over_steps(node, node.flag(0)?, &[(4, node.input(1)?.shape().dim(0)?)], &step)
}

/// Its inputs from 1 on are, for the input, forget, cell and output gates: the kernels, the recurrent kernels, three peepholes
/// and the biases. Then come a projection with its bias, the two states, and weights for layer norms.
pub(crate) fn lstm(node: &Node) -> Result<Tensor> {
    if node.optional(21).is_some() || node.flag(5)? {
        return Err(error!(Unimplemented, "an LSTM with layer norms or diagonal kernels is not supported"));
    }
    let step = |x: &Tensor, states: &[Tensor]| {
        let gate = |gate: usize| {
            tf::add(
                dense(x, node.input(1 + gate)?, node.optional(12 + gate)),
                dense(&states[0], node.input(5 + gate)?, None),
            )
        };
        let peeping = |number: usize, peephole: usize, carry: &Tensor| {
            tf::sigmoid(
                node.optional(peephole).into_iter().fold(gate(number), |sum, weights| tf::add(sum, weights * carry)),
            )
        };
        let forget = peeping(1, 10, &states[1])?;
        // Without a kernel of its own, the input gate is the forget gate's complement.
        let input = if node.optional(1).is_some() { peeping(0, 9, &states[1]) } else { (1 - &forget).eval() }?;
        let carry = clipped((forget * &states[1] + input * node.activated(0, gate(2))).eval(), node.float(1)?)?;
        let output = tf::multiply(peeping(3, 11, &carry), node.activated(0, &carry))?;
        let projected =
            node.optional(16).map(|projection| clipped(dense(&output, projection, node.optional(17)), node.float(2)?));
        Ok(vec![projected.unwrap_or(Ok(output))?, carry])
    };
    let recurrent = node.input(8)?.shape();
    over_steps(node, node.flag(3)?, &[(18, recurrent.dim(1)?), (19, recurrent.dim(0)?)], &step)
}
