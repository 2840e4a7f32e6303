//! Optionals: some tensors, or none. A branch hands its gradient what it computed in these.

use super::List;
use crate::ops::prelude::*;

/// An optional is a list of variant dtype whose items may be of any, so that its depth is counted as a list's is.
pub(super) fn ops() -> Vec<OpDef> {
    let holding = |call: &mut Call| {
        let mut list = List::new(DType::Variant, TensorShape::unknown(), call.inputs.len());
        call.inputs.iter().zip(0..).try_for_each(|(item, index)| list.store(index, item.clone()))?;
        Ok(list.into_handle())
    };
    vec![
        OpDef::new("OptionalNone", "() -> (optional: variant)").shape(|_| Ok(())).kernel(holding).not_differentiable(),
        OpDef::new("OptionalFromValue", "(components: Toutput_types) -> (optional: variant)")
            .attrs("Toutput_types: types")
            .shape(|_| Ok(()))
            .kernel(holding),
        OpDef::new("OptionalHasValue", "(optional: variant) -> (has_value: bool)")
            .shape(|_| Ok(()))
            .kernel(|call| (List::of(call.input(0))?.len > 0).into_tensor())
            .not_differentiable(),
        OpDef::new("OptionalGetValue", "(optional: variant) -> (components: output_types)")
            .attrs("output_types: types; output_shapes: shapes")
            .shape(|args| Ok(args.shape_list("output_shapes").to_vec()))
            .kernel(|call| {
                let items = &List::of(call.input(0))?.items;
                ensure!(items.len() == call.specs.len(), "it holds {} values, not {}", items.len(), call.specs.len());
                let promised = |(output, item): (usize, &Tensor)| super::as_promised(call, output, item.clone());
                items.values().enumerate().map(promised).collect::<Result<Vec<_>>>()
            }),
    ]
}
