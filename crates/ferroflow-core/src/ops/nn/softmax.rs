//! Softmax, and the losses that are ops of their own.

use ferroflow_kernels::cross_entropy::{self, Labels};
use ferroflow_kernels::softmax::{log_softmax, softmax};

use crate::ops::prelude::*;
use crate::ops::region::broadcast;

pub(super) fn ops() -> Vec<OpDef> {
    let over_last_axis = |name, signature, is_log| {
        OpDef::new(name, signature)
            .attrs("T in floats")
            .shape(|args| Ok(Dims::from_slice(args.at_least(0, 1)?)))
            .kernel(move |call| normalized(call.input(0), is_log))
    };
    vec![
        over_last_axis("Softmax", "(logits: T) -> (softmax: T)", false)
            .gradient(0, |forward, grad| through_softmax(forward.output(0), grad)),
        over_last_axis("LogSoftmax", "(logits: T) -> (logsoftmax: T)", true)
            .gradient(0, |forward, grad| (grad - row_sums(grad)? * math::exp(forward.output(0))).eval()),
        OpDef::new("SoftmaxCrossEntropyWithLogits", "(features: T, labels: T) -> (loss: T, backprop: T)")
            .attrs("T in floats")
            .shape(|args| {
                let shape = if args.inputs.iter().all(|input| input.rank().is_some()) {
                    args.broadcast_shape()?
                } else {
                    args.same_shape(0..2)?.merge_with(&TensorShape::of_rank(2))?
                };
                ensure!(shape.rank() == Some(2), "features and labels must broadcast to rank 2, not to {shape}");
                Ok(vec![[shape.raw()[0]].into(), shape])
            })
            .kernel(cross_entropy)
            .gradients(|forward, grads| {
                let (logits, labels) = (forward.input(0), forward.input(1));
                let mut gradients = vec![unbroadcast(logits_gradient(forward, grads), logits)?.into()];
                if forward.needs(1) && !grads[0].is_none() {
                    let weighted = -(tf::expand_dims(&grads[0], -1)? * tf::nn::log_softmax(logits, ()));
                    gradients.push(unbroadcast(weighted, labels)?.into());
                }
                Ok(gradients)
            }),
        OpDef::new("SparseSoftmaxCrossEntropyWithLogits", "(features: T, labels: Tlabels) -> (loss: T, backprop: T)")
            .attrs("T in floats; Tlabels in index = int64")
            .shape(|args| {
                let ([rows, classes], [labels]) = (args.ranked(0)?, args.ranked(1)?);
                ensure!(dim::agree(rows, labels), "there are {labels} labels for {rows} rows of logits");
                ensure!(classes > 0, "there must be at least one class");
                Ok(vec![[rows.min(labels)].into(), [rows.min(labels), classes].into()])
            })
            .kernel(sparse_cross_entropy)
            .gradients(|forward, grads| Ok(vec![logits_gradient(forward, grads)?.into()])),
        OpDef::new("L2Loss", "(t: T) -> (output: T)")
            .attrs("T in floats")
            .shape(|_| Ok(()))
            .composed(|call| math::multiply(math::reduce_sum(math::square(call.input(0)), ()), 0.5))
            .gradient(0, |forward, grad| math::multiply(forward.input(0), grad)),
    ]
}

/// The softmax of an eager tensor, or its logarithm.
fn normalized(logits: &Tensor, is_log: bool) -> Result<Tensor> {
    let mut output = Tensor::allocate(logits.dtype(), logits.dims())?;
    let classes = logits.dims()[logits.dims().len() - 1];
    with_type!(logits.dtype(), floats, T => {
        let kernel = if is_log { log_softmax::<T> } else { softmax::<T> };
        kernel(logits.data(), classes, output.data_mut());
    });
    Ok(output)
}

fn row_sums(x: impl IntoTensor) -> Result<Tensor> {
    math::reduce_sum(x, math::Reduce::new().axis(-1).keepdims(true))
}

fn through_softmax(probabilities: &Tensor, grad: &Tensor) -> Result<Tensor> {
    ((grad - row_sums(grad * probabilities)) * probabilities).eval()
}

/// A cross-entropy's second output is its own derivative, so a gradient for that output is of second order.
fn logits_gradient(forward: &Operation, grads: &[Gradient]) -> Result<Tensor> {
    let first_order = math::multiply(tf::expand_dims(grads[0].or_zeros_like(forward.output(0)), -1), forward.output(1));
    if grads[1].is_none() {
        return first_order;
    }
    math::add(first_order, through_softmax(&tf::nn::softmax(forward.input(0), ())?, &grads[1].to_tensor()?))
}

/// The logarithms of the probabilities, and the probabilities. Each has its own kernel's precision.
fn both_normalized(logits: &Tensor) -> Result<[Tensor; 2]> {
    Ok([normalized(logits, true)?, normalized(logits, false)?])
}

/// The losses and their gradient in single precision, which overwrites logits that nothing else holds.
fn tuned_cross_entropy(mut logits: Tensor, labels: Labels, mut losses: Tensor) -> Result<[Tensor; 2]> {
    if logits.is_unshared() {
        cross_entropy::cross_entropy(None, labels, losses.data_mut(), logits.data_mut());
        return Ok([losses, logits]);
    }
    let mut backprop = Tensor::allocate(DType::Float32, logits.dims())?;
    cross_entropy::cross_entropy(Some(logits.data()), labels, losses.data_mut(), backprop.data_mut());
    Ok([losses, backprop])
}

fn cross_entropy(call: &mut Call) -> Result<[Tensor; 2]> {
    let dims = call.output_dims(1);
    if dims[1] == 0 {
        return Ok([call.zeros(0)?, call.zeros(1)?]);
    }
    let (logits, labels) = (broadcast(call.input(0), dims)?, broadcast(call.input(1), dims)?);
    let mut losses = call.allocate(0)?;
    if logits.dtype() == DType::Float32 {
        drop(call.inputs[0].take());
        return tuned_cross_entropy(logits, Labels::Dense(labels.data()), losses);
    }
    let [logs, mut backprop] = both_normalized(&logits)?;
    with_type!(losses.dtype(), floats, T => {
        let rows = logs.data::<T>().chunks(dims[1]).zip(labels.data::<T>().chunks(dims[1]));
        for (loss, (logs, labels)) in losses.data_mut::<T>().iter_mut().zip(rows) {
            *loss = logs.iter().zip(labels).map(|(log, label)| -log * label).sum();
        }
        backprop.data_mut::<T>().iter_mut().zip(labels.data::<T>()).for_each(|(probability, label)| *probability -= label);
    });
    Ok([losses, backprop])
}

pub(crate) fn check_labels(labels: &[i64], classes: usize) -> Result<()> {
    match labels.iter().find(|label| !(0..classes as i64).contains(label)) {
        Some(label) => bail!("label {label} is out of range for {classes} classes"),
        None => Ok(()),
    }
}

fn sparse_cross_entropy(call: &mut Call) -> Result<[Tensor; 2]> {
    let (classes, labels) = (call.output_dims(1)[1], call.input(1).ints());
    check_labels(&labels, classes)?;
    let mut losses = call.allocate(0)?;
    if losses.dtype() == DType::Float32 {
        return tuned_cross_entropy(call.inputs[0].take(), Labels::Sparse(&labels), losses);
    }
    let [logs, mut backprop] = both_normalized(call.input(0))?;
    with_type!(losses.dtype(), floats, T => {
        let (logs, backprop) = (logs.data::<T>(), backprop.data_mut::<T>());
        for (row, (loss, &label)) in losses.data_mut::<T>().iter_mut().zip(&labels).enumerate() {
            let at = row * classes + label as usize;
            *loss = 0.0 - logs[at];
            backprop[at] -= 1.0;
        }
    });
    Ok([losses, backprop])
}
