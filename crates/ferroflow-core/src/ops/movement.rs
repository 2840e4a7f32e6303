//! One gradient rule for all ops that only move, repeat or drop elements.

use super::prelude::*;

impl OpDef {
    /// Differentiates an op whose `output` holds only zeros and elements of the inputs that `sources` names.
    ///
    /// Running the op on serial numbers in place of those elements shows where each one went.
    pub fn moves(self, sources: &'static [&'static str], output: &'static str) -> Self {
        self.gradients(move |forward, grads| {
            let args = forward.args();
            // Lists of outputs only ever come before the moved one, so it is found from the back.
            let later = forward.op().schema().outputs.iter().rev().position(|arg| arg.name == output);
            let output = grads.len() - 1 - later.expect("the op has such an output");
            let (mut inputs, mut gradients) = (forward.inputs().to_vec(), vec![Gradient::NONE; args.inputs.len()]);
            if grads[output].is_none() {
                return Ok(gradients);
            }
            let sources: Vec<_> =
                (0..inputs.len()).filter(|&index| sources.contains(&args.input_name(index))).collect();
            let mut next = 1i64.into_tensor()?;
            for &index in &sources {
                let end = math::add(&next, tf::size(&inputs[index], DType::Int64))?;
                inputs[index] = reshape_like(tf::range((next, &end)), &inputs[index])?;
                next = end;
            }
            let moved = op(forward.op_type()).inputs(&inputs).attrs_of(forward.op()).run()?;
            let sums = math::unsorted_segment_sum(&grads[output], &moved[output], next)?;
            for index in sources.into_iter().filter(|&index| forward.needs(index)) {
                gradients[index] = tf::gather(&sums, &inputs[index], 0)?.into();
            }
            Ok(gradients)
        })
    }
}
