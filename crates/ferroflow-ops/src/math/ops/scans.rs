//! The running logarithm of a sum of exponentials.

use ferroflow_core::internal::ops::{cast, region};

use crate::nn::ops::log_add;
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("CumulativeLogsumexp", "(x: T, axis: Tidx) -> (out: T)")
            .attrs("T in floats; Tidx in index = int32; exclusive: bool = false; reverse: bool = false")
            .shape(|args| Ok(args.ranked::<0>(1).map(|[]| args.input(0).shape().clone())?))
            .kernel(scan)
            .gradient(0, gradient),
    ]
}

fn scan(call: &mut Call) -> Result<Tensor> {
    let dims = call.output_dims(0);
    let [_, len, inner] = region::around(dims, resolve_axis(call.input(1).ints()[0], dims.len())?);
    let is_exclusive = call.flag("exclusive");
    let is_reversed = call.flag("reverse");
    let mut values = cast(call.input(0), DType::Float64)?.to_vec::<f64>()?;
    for block in values.chunks_mut(len * inner) {
        let mut totals = vec![f64::NEG_INFINITY; inner];
        for step in 0..len {
            let row = if is_reversed { len - 1 - step } else { step };
            for (value, total) in block[row * inner..].iter_mut().zip(&mut totals) {
                let before = std::mem::replace(total, log_add(*total, *value));
                *value = if is_exclusive { before } else { *total };
            }
        }
    }
    cast(&Tensor::from_vec(values, dims)?, call.specs[0].dtype)
}

/// The positive and the negative gradients are summed apart, each as logarithms, so that nothing overflows.
fn gradient(forward: &Operation, grad: &Tensor) -> Result<Tensor> {
    let part = |grad: &Tensor| {
        let counts = math::logical_and(grad.greater(0), math::is_finite(forward.output(0)))?;
        let logs = tf::where_(&counts, math::log(tf::where_(&counts, grad, 1))? - forward.output(0), f64::NEG_INFINITY);
        let call = op("CumulativeLogsumexp").input(logs).input(forward.input(1)).attrs_of(forward.op());
        tf::exp(call.attr("reverse", !forward.op().flag("reverse")).output()? + forward.input(0))
    };
    (part(grad)? - part(&math::negative(grad)?)).eval()
}
