//! The sources of a graph, and the ops that hand their input on unchanged.

use super::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("Const", "() -> (output: dtype)")
            .attrs("value: tensor")
            .shape(|args| {
                let (value, dtype) = (args.tensor_attr("value"), args.dtype("dtype"));
                ensure!(value.dtype() == dtype && !value.is_symbolic(), "value must hold {dtype} values, not {value}");
                Ok(value.shape().clone())
            })
            .kernel(|call| Ok(call.tensor_attr("value").clone()))
            .not_differentiable(),
        OpDef::new("Placeholder", "() -> (output: dtype)")
            .attrs("shape: shape = unknown")
            .shape(|args| Ok(args.shape_attr("shape").clone()))
            .reads_state()
            .not_differentiable(),
        identity("PlaceholderWithDefault", "(input: dtype) -> (output: dtype)").attrs("shape: shape").shape(|args| {
            // Another value may be fed in its place, so nothing more is known than the attribute says.
            args.shape_attr("shape").merge_with(args.input(0).shape())?;
            Ok(args.shape_attr("shape").clone())
        }),
        OpDef::new("NoOp", "()").kernel(|_| Ok(())).not_differentiable(),
        identity("Identity", UNARY).forwards_hints(),
        identity("Snapshot", UNARY).forwards_hints(),
        identity("StopGradient", UNARY).forwards_hints().not_differentiable(),
        identity("PreventGradient", UNARY).attrs("message: string = ''").gradients(|forward, _| {
            Err(error!(NotFound, "the gradient is disabled on purpose: {}", forward.op().text("message")))
        }),
        identity("EnsureShape", UNARY)
            .attrs("shape: shape")
            .shape(|args| Ok(args.input(0).shape().merge_with(args.shape_attr("shape"))?))
            .forwards_hints(),
        OpDef::new("IdentityN", "(input: T) -> (output: T)")
            .attrs("T: types")
            .shape(|args| Ok(args.inputs.iter().map(|input| input.shape().clone()).collect::<Vec<_>>()))
            .kernel(|call| Ok(call.inputs.to_vec()))
            .forwards_hints()
            .gradients(pass_through),
    ]
}

const UNARY: &str = "(input: T) -> (output: T)";

fn identity(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature).shape_of_input(0).kernel(|call| Ok(call.input(0).clone())).gradients(pass_through)
}

/// Gives each input the gradient of the matching output. A sparse one stays sparse.
pub(super) fn pass_through(_: &Operation, gradients: &[Gradient]) -> Result<Vec<Gradient>> {
    Ok(gradients.to_vec())
}
