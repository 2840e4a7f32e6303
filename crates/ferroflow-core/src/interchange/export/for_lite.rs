//! Where TensorFlow takes an op in several forms and the converter of TensorFlow Lite only in one, that one is written.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::op::Op;
use crate::{DType, Result, Tensor, cast, math};

/// The op's output by way of that form, if it is not in it already.
pub(super) fn respelled(op: &Op, inputs: &[Tensor]) -> Option<Result<Tensor>> {
    Some(match (op.name(), inputs) {
        ("FusedGelu", [x]) => gelu(x),
        ("Sum" | "Mean" | "Prod" | "Max" | "Min" | "Any" | "All", [x, axes]) if axes.dtype() == DType::Int64 => {
            let call = crate::op(op.name()).input(x).input(cast(axes, DType::Int32));
            call.attr("keep_dims", op.flag("keep_dims")).output()
        }
        _ => return None,
    })
}

/// TensorFlow Lite has GELU but no `Erfc`, and recognises the one in the other only by these very ops.
fn gelu(x: &Tensor) -> Result<Tensor> {
    (x * 0.5 * math::erfc(math::negative(x)? * FRAC_1_SQRT_2)).eval()
}
