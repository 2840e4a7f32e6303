//! Several preprocessing layers as one.

use crate::Call;
use crate::layers::prelude::*;

configurable! {
    /// Applies layers one after another. Unlike a sequential model's, they train unless the call says otherwise.
    Pipeline { new(layers: Vec<AnyLayer> as into) }
}

impl Layer for Pipeline {
    configured!();
    ragged_rule!(Packed);
    dtype_rule!(Untouched);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let call = Call::new().training(context.scope.training.unwrap_or(true));
        self.layers.iter().try_fold(inputs.clone(), |values, layer| layer.call_with(values, context, call.clone()))
    }
}
