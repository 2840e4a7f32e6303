//! Where TensorFlow takes an op in several forms and the converter of TensorFlow Lite only in one, that one is written.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::dispatch::Op;
use crate::value::tensor::symbol::UNKNOWN_INT;
use crate::{DType, Result, Tensor, cast, math};

/// The op's output by way of that form, if it is not in it already.
pub(super) fn respelled(op: &Op, inputs: &[Tensor]) -> Option<Result<Tensor>> {
    Some(match (op.name(), inputs) {
        ("FusedGelu", [x]) => gelu(x),
        ("Sum" | "Mean" | "Prod" | "Max" | "Min" | "Any" | "All", [x, axes]) if axes.dtype() == DType::Int64 => {
            let call = crate::op(op.name()).input(x).input(cast(axes, DType::Int32));
            call.attr("keep_dims", op.flag("keep_dims")).output()
        }
        // With int64 indices and an ellipsis, the converter takes another slice.
        ("StridedSlice", [x, indices @ ..]) => {
            let narrow = indices.iter().map(as_int32).collect::<Option<Vec<_>>>()?;
            let mut op = op.clone();
            op.attrs.retain(|(name, _)| *name != "Index");
            op.apply(&[std::slice::from_ref(x), &narrow].concat()).map(|mut outputs| outputs.remove(0))
        }
        _ => return None,
    })
}

/// A constant vector of int64 as int32, if its values fit.
fn as_int32(indices: &Tensor) -> Option<Tensor> {
    let wide = indices.hinted_ints()?.to_vec();
    if indices.dtype() != DType::Int64 || wide.contains(&UNKNOWN_INT) {
        return None;
    }
    let narrow: Vec<i32> = wide.into_iter().map(|index| index.try_into().ok()).collect::<Option<_>>()?;
    Tensor::from_vec(narrow, indices.shape()).ok()
}

/// TensorFlow Lite has GELU but no `Erfc`, and recognises the one in the other only by these very ops.
fn gelu(x: &Tensor) -> Result<Tensor> {
    (x * 0.5 * math::erfc(math::negative(x)? * FRAC_1_SQRT_2)).eval()
}
