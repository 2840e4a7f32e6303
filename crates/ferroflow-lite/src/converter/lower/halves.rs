//! float16 and bfloat16 as float32, in which Lite's kernels compute. A model with mixed precision converts by this.

use std::borrow::Cow;

use tf::AttrValue;
use tf::internal::Op;
use tf::internal::graphs::is_pure;

use super::is_list_op;
use crate::prelude::*;

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::Float16 | DType::BFloat16)
}

pub(super) fn widened(x: Tensor) -> Result<Tensor> {
    match (is_half(x.dtype()), x.is_symbolic()) {
        (false, _) => Ok(x),
        (true, true) => tf::cast(x, DType::Float32),
        (true, false) => tf::init_scope(|| tf::cast(x, DType::Float32)),
    }
}

/// A call in float32, given the dtypes that its inputs were traced with.
///
/// It keeps those if it looks at the bits or uses a variable, and if it is on constants, which are widened only once
/// something else reads them.
pub(super) fn widened_call<'a>(
    op: &'a Op,
    inputs: Vec<Tensor>,
    traced: &[DType],
) -> Result<(Cow<'a, Op>, Vec<Tensor>)> {
    let is_plain = op.functions().next().is_none() && !is_list_op(op.name());
    let folds = is_pure(op) && !inputs.iter().any(Tensor::is_symbolic);
    if is_plain && (folds || op.name() == "Bitcast" || traced.contains(&DType::Resource)) {
        let as_traced =
            |(input, &dtype): (Tensor, &DType)| if is_half(dtype) { tf::cast(input, dtype) } else { Ok(input) };
        return Ok((Cow::Borrowed(op), inputs.into_iter().zip(traced).map(as_traced).collect::<Result<_>>()?));
    }

    let mut wide = Cow::Borrowed(op);
    for attr in &op.schema().attrs {
        if matches!(op.attr(attr.name), Some(&AttrValue::Type(dtype)) if is_half(dtype)) {
            wide.to_mut().set(attr.name, DType::Float32.into())?;
        }
    }
    Ok((wide, inputs.into_iter().map(widened).collect::<Result<_>>()?))
}
