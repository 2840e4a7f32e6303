//! Rust closures as steps of a graph.

use std::sync::Arc;

use super::prelude::*;

type Callback = Box<dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;

/// Calls `callback` now, or on each run of the graph that is being traced. It returns tensors like its inputs.
///
/// It must not touch a variable that the graph uses, since the compiler does not know that it does.
pub fn call_on_host(
    callback: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    inputs: &[Tensor],
) -> Result<Vec<Tensor>> {
    let callback = Tensor::from_object(DType::Variant, Arc::new(Box::new(callback) as Callback));
    Ok(op("HostCall").input(callback).inputs(inputs).run()?.into_vec())
}

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("HostCall", "(callback: variant, input: T) -> (output: T)")
            .attrs("T: types")
            .shape(|args| Ok(Vec::from_iter(args.inputs[1..].iter().map(|input| input.shape().clone()))))
            .composed(|call| {
                let callback = call.input(0).object::<Callback>();
                let outputs =
                    callback.ok_or_else(|| error!(InvalidArgument, "there is no callback"))?(&call.inputs[1..])?;
                ensure!(
                    outputs.iter().map(Tensor::spec).eq(call.specs),
                    "the callback's outputs are unlike its inputs"
                );
                Ok(outputs)
            })
            .writes_state()
            .not_differentiable()
            .internal(),
    ]
}
