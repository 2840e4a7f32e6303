//! Placing slices into a tensor by arrays of indices.

use super::combine::Combine;
use super::gather::{BAD_INDICES_POLICY, addressed_dims, addressed_positions, skipped_indices};
use super::prelude::*;
use super::rows::{self, Update};

pub(super) fn ops() -> Vec<OpDef> {
    let gather_updates = |forward: &Operation, grad: &Tensor| gather_again(forward, grad, 1);
    let unchanged = |_: &Operation, grad: &Tensor| Ok(grad.clone());
    vec![
        OpDef::new("ScatterNd", "(indices: Tindices, updates: T, shape: Tindices) -> (output: T)")
            .attrs("T in numbers | bool; Tindices in int16 | index")
            .attrs(BAD_INDICES_POLICY)
            .shape(|args| {
                let shape = args.shape_input(2)?.into_shape();
                Ok(check_updates(args, &shape, 0).map(|()| shape)?)
            })
            .kernel(|call| {
                // Once the output exists, no position in it can overflow.
                let mut output = call.zeros(0)?;
                let (positions, _) = addressed_positions(call.output_dims(0), call.input(0), skipped_indices(call)?)?;
                rows::scatter(Update::ADD, &mut output, &positions, call.input(1)).map(|()| output)
            })
            .gradient(1, |forward, grad| gather_again(forward, grad, 0)),
        tensor_scatter("TensorScatterAdd", "T in numbers | bool", Update::ADD)
            .gradient(0, unchanged)
            .gradient(2, gather_updates),
        tensor_scatter("TensorScatterSub", "T in numbers", Update::Subtract)
            .gradient(0, unchanged)
            .gradient(2, |forward, grad| math::negative(gather_again(forward, grad, 1))),
        tensor_scatter("TensorScatterUpdate", "T in data", Update::Replace)
            .gradient(0, |forward, grad| {
                scatter_again("TensorScatterUpdate", forward, grad, tf::zeros_like(forward.input(2)))
            })
            .gradient(2, gather_updates),
        tensor_scatter("TensorScatterMax", "T in real | bool", Update::Combine(Combine::Max))
            .gradients(extreme_gradients),
        tensor_scatter("TensorScatterMin", "T in real | bool", Update::Combine(Combine::Min))
            .gradients(extreme_gradients),
    ]
}

fn tensor_scatter(name: &'static str, dtypes: &'static str, how: Update) -> OpDef {
    OpDef::new(name, "(tensor: T, indices: Tindices, updates: T) -> (output: T)")
        .attrs(dtypes)
        .attrs("Tindices in int16 | uint16 | index")
        .attrs(BAD_INDICES_POLICY)
        .shape(|args| Ok(check_updates(args, args.input(0).shape(), 1).map(|()| args.input(0).shape().clone())?))
        .kernel(move |call| {
            let (positions, _) = addressed_positions(call.output_dims(0), call.input(1), skipped_indices(call)?)?;
            call.inputs[0].unshare()?;
            let mut output = call.inputs[0].take();
            rows::scatter(how, &mut output, &positions, call.input(2)).map(|()| output)
        })
}

/// Checks that the updates, which follow the input `indices`, are the slices that it addresses in a tensor of `shape`.
fn check_updates(args: &Args, shape: &TensorShape, indices: usize) -> Result<()> {
    let check = || {
        ensure!(shape.rank().ok_or_else(Stop::unknown)? > 0, "a scalar cannot be scattered into");
        let (wanted, given) =
            (addressed_dims(shape.raw(), args.dims(indices)?)?.into_shape(), args.input(indices + 1).shape());
        ensure!(wanted.is_compatible_with(given), "updates must have shape {wanted}, not {given}");
        Ok(())
    };
    check().or_else(Stop::allow_unknown)
}

/// The slices of `whole` at the forward op's input `indices`.
fn gather_again(forward: &Operation, whole: impl IntoTensor, indices: usize) -> Result<Tensor> {
    op("GatherNd").input(whole).input(tf::cast(forward.input(indices), DType::Int64)).attrs_of(forward.op()).output()
}

fn scatter_again(name: &str, forward: &Operation, whole: &Tensor, updates: impl IntoTensor) -> Result<Tensor> {
    op(name).input(whole).input(forward.input(1)).input(updates).attrs_of(forward.op()).output()
}

/// The old element and the updates that tie for the extreme share its gradient equally.
fn extreme_gradients(forward: &Operation, grads: &[Gradient]) -> Result<Vec<Gradient>> {
    let output = forward.output(0);
    let is_kept = tf::cast(forward.input(0).equal(output), output.dtype())?;
    let is_taken = tf::cast(forward.input(2).equal(gather_again(forward, output, 1)), output.dtype())?;
    let share = (&grads[0] / scatter_again("TensorScatterAdd", forward, &is_kept, &is_taken)).eval()?;
    let updates = is_taken * gather_again(forward, &share, 1);
    Ok(vec![(is_kept * share).eval()?.into(), Gradient::NONE, updates.eval()?.into()])
}
