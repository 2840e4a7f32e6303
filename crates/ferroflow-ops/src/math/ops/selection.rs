//! Picking elements by their rank.

use ferroflow_core::internal::ops::gradient_of;

use crate::prelude::*;
use crate::spelled::spelled;

pub(super) fn ops() -> Vec<OpDef> {
    const SIGNATURE: &str = "(input: T) -> (values: T, indices: int32)";
    let nth = OpDef::new("NthElement", "(input: T, n: int32) -> (values: T)").shape(|args| {
        let (&size, outer) = args.at_least(0, 1)?.split_last().expect("the rank was checked");
        let n = args.size(1)?;
        ensure!(n == dim::UNKNOWN || n < size, "there is no element {n} among {size}");
        Ok(Dims::from_slice(outer))
    });
    vec![
        // The exact answer meets every recall target, and is what TensorFlow gives on a CPU.
        top(OpDef::new("ApproxTopK", SIGNATURE))
            .attrs("T in halves | float32; reduction_dimension: int = -1; recall_target: float = 0.95")
            .attrs("is_max_k: bool = true; reduction_input_size_override: int = -1; aggregate_to_topk: bool = true"),
        top(OpDef::new("TopK", SIGNATURE)).attrs("T in real; sorted: bool = true"),
        spelled(nth.attrs("T in real; reverse: bool = false"), &[0], |call, inputs| {
            let size = tf::shape(&inputs[0], ())?.slice(s![-1])?;
            let count = if call.flag("reverse") { &inputs[1] + 1 } else { size - &inputs[1] };
            let [values, _] = op("TopKV2").input(&inputs[0]).input(count).unpack()?;
            values.slice(s![..., -1])
        }),
    ]
}

fn axis(op: &Op) -> i64 {
    op.attr("reduction_dimension").map_or(-1, |_| op.int("reduction_dimension"))
}

fn top(def: OpDef) -> OpDef {
    def.attrs("k: int")
        .shape(|args| {
            let mut dims = Dims::from_slice(args.at_least(0, 1)?);
            let axis = resolve_axis(axis(args), dims.len())?;
            let k =
                i32::try_from(args.int("k")).ok().and_then(|k| usize::try_from(k).ok()).filter(|&k| k <= dims[axis]);
            dims[axis] =
                k.ok_or_else(|| error!(InvalidArgument, "k is {}, for {} values", args.int("k"), dims[axis]))?;
            Ok(dims)
        })
        .composed(|call| extremes(call.op, call.input(0)))
        .gradient(0, |forward, grad| {
            gradient_of(|inputs| extremes(forward.op(), &inputs[0]).map(|[values, _]| values), forward, 0, grad)
        })
}

fn extremes(call: &Op, input: &Tensor) -> Result<[Tensor; 2]> {
    let swapped = |x: &Tensor| {
        if axis(call) == -1 {
            return Ok(x.clone());
        }
        let rank = x.rank().ok_or_else(Stop::unknown)?;
        let mut order: Vec<_> = (0..rank).collect();
        order.swap(resolve_axis(axis(call), rank)?, rank - 1);
        tf::transpose(x, order)
    };
    let is_least = call.attr("is_max_k").is_some() && !call.flag("is_max_k");
    let oriented = |x: Tensor| if is_least { math::negative(x) } else { Ok(x) };
    let [values, indices] = op("TopKV2").input(oriented(swapped(input)?)).input(call.int("k") as i32).unpack()?;
    Ok([swapped(&oriented(values)?)?, swapped(&indices)?])
}
