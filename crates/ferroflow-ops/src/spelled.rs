//! Defining an op by spelling it in other ops, which gives it a kernel and gradients at once.

use ferroflow_core::internal::ops::gradient_of;

use crate::prelude::*;

/// The one output of an op, from its attributes and inputs. It has to work while tracing too.
pub(crate) type Spelling = fn(&Op, &[Tensor]) -> Result<Tensor>;

/// Gives `def` a kernel, and a gradient for each of the `differentiable` inputs.
pub(crate) fn spelled(def: OpDef, differentiable: &[usize], spell: Spelling) -> OpDef {
    let def = def.composed(move |call| spell(call.op, call.inputs)).not_differentiable();
    differentiable.iter().fold(def, |def, &input| {
        def.gradient(input, move |forward, grad| {
            gradient_of(|inputs| spell(forward.op(), inputs), forward, input, grad)
        })
    })
}
