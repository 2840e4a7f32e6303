//! Running sums and products.

use ferroflow_kernels::{Number, parallel};

use super::prelude::*;
use super::region::around;
use crate::value::element::Stored;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        scan("Cumsum")
            .kernel(
                |call| with_type!(call.specs[0].dtype, numbers, T => accumulate(call, <T as Number>::ZERO, T::plus)),
            )
            .gradient(0, |forward, grad| sum_backwards(forward, grad)),
        scan("Cumprod")
            .kernel(
                |call| with_type!(call.specs[0].dtype, numbers, T => accumulate(call, <T as Number>::ONE, T::times)),
            )
            // As in TensorFlow, a factor that is zero gets no gradient.
            .gradient(0, |forward, grad| {
                let sums = sum_backwards(forward, grad * math::conj(forward.output(0)));
                math::divide_no_nan(sums, math::conj(forward.input(0)))
            }),
    ]
}

fn scan(name: &'static str) -> OpDef {
    OpDef::new(name, "(x: T, axis: Tidx) -> (out: T)")
        .attrs("T in numbers; Tidx in index = int32; exclusive: bool = false; reverse: bool = false")
        .shape(|args| {
            if let (Some(axis), Some(rank)) = (args.scalar(1)?, args.input(0).rank()) {
                resolve_axis(axis, rank)?;
            }
            Ok(args.input(0).shape().clone())
        })
}

/// The running sum in the other direction than the forward op's.
fn sum_backwards(forward: &Operation, x: impl IntoTensor) -> Result<Tensor> {
    let call = op("Cumsum").input(x).input(forward.input(1)).attrs_of(forward.op());
    call.attr("reverse", !forward.op().flag("reverse")).output()
}

fn accumulate<T: Stored + Copy>(call: &Call, identity: T, combine: impl Fn(T, T) -> T + Sync) -> Result<Tensor> {
    let (x, dims, mut output) = (call.input(0).data::<T>(), call.output_dims(0), call.allocate(0)?);
    let [_, len, inner] = around(dims, resolve_axis(call.input(1).ints()[0], dims.len())?);
    let (is_exclusive, is_reversed) = (call.flag("exclusive"), call.flag("reverse"));
    let start_of = |step: usize| inner * if is_reversed { len - 1 - step } else { step };
    let task: &(dyn Fn(usize, &mut [T]) + Sync) = &|first, out| {
        for (out, x) in out.chunks_mut(len * inner).zip(x[first * len * inner..].chunks(len * inner)) {
            for at in start_of(0)..start_of(0) + inner {
                out[at] = if is_exclusive { identity } else { x[at] };
            }
            for step in 1..len {
                let (previous, current) = (start_of(step - 1), start_of(step));
                let terms = &x[if is_exclusive { previous } else { current }..][..inner];
                for (column, &term) in terms.iter().enumerate() {
                    out[current + column] = combine(out[previous + column], term);
                }
            }
        }
    };
    parallel::for_each_rows(output.data_mut(), len * inner, 2 * x.len(), task);
    Ok(output)
}
