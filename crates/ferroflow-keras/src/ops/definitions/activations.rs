//! Activations, with their options.

use super::prelude::*;
use crate::activations::{self, Activation};
use crate::engine::notes::with_logits;

definitions! { |a|
    in Some("nn") => {
        Relu "x" nn::relu(a.x());
        Relu6 "x" nn::relu6(a.x());
        Sigmoid "x" Activation::Sigmoid.apply(a.x());
        LogSigmoid "x" math::log_sigmoid(a.float());
        SparseSigmoid "x" activations::sparse_sigmoid(a.float());
        Softplus "x" math::softplus(a.float());
        SparsePlus "x" activations::sparse_plus(a.float());
        Squareplus "x | b" activations::squareplus(a.float(), a.or("b", 4.)?);
        Softsign "x" math::softsign(a.float());
        Silu "x" nn::swish(a.float());
        Selu "x" nn::selu(a.float());
        HardSigmoid "x" Activation::HardSigmoid.apply(a.x());
        HardSilu "x" Activation::HardSwish.apply(a.x());
        HardTanh "x" Activation::HardTanh.apply(a.x());
        SoftShrink "x | threshold" activations::soft_shrink(a.float(), a.or("threshold", 0.5)?);
        HardShrink "x | threshold" activations::hard_shrink(a.float(), a.or("threshold", 0.5)?);
        TanhShrink "x" activations::tanh_shrink(a.float());
        Threshold "x | threshold default_value" activations::threshold(a.x(), a.get("threshold")?, a.get("default_value")?);
        LeakyRelu "x | negative_slope" nn::leaky_relu(a.float(), a.or("negative_slope", 0.2)?);
        Elu "x | alpha" elu(a.float()?, a.or("alpha", 1.0)?);
        Celu "x | alpha" activations::celu(a.float(), a.or("alpha", 1.)?);
        Gelu "x | approximate" nn::gelu(a.float(), a.or("approximate", true)?);
        Glu "x | axis" activations::glu(a.float(), a.or("axis", -1)?);
        Softmax "x | axis" softmax(a);
        LogSoftmax "x | axis" log_softmax(a);
        Sparsemax "x | axis" activations::sparsemax(a.float(), a.or("axis", -1)?);
    }
}

fn elu(x: Tensor, alpha: f64) -> Result<Tensor> {
    let plain = nn::elu(&x)?;
    if alpha == 1.0 { Ok(plain) } else { tf::where_(x.greater(0), &plain, &plain * alpha) }
}

fn softmax(a: &Arguments) -> Result<Tensor> {
    match a.last_or_all_axes()?.0[..] {
        [axis] => with_logits(&nn::softmax(a.float(), axis)?, a.float()?),
        _ => tf::exp(log_softmax(a)),
    }
}

fn log_softmax(a: &Arguments) -> Result<Tensor> {
    let (x, axes) = (a.float()?, a.last_or_all_axes()?);
    match axes.0[..] {
        [axis] => nn::log_softmax(x, axis),
        _ => tf::subtract(&x, tf::reduce_logsumexp(&x, axes.kept())),
    }
}
