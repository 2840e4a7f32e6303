//! Layers made from a closure or from another layer.

use std::fmt;

use super::prelude::*;

type Body = dyn Fn(&Tensors) -> Result<Tensors> + Send + Sync;

/// A closure as a layer without weights. A model that holds one cannot be saved as a Keras file.
#[derive(Module)]
pub struct Lambda {
    body: Box<Body>,
}

impl Lambda {
    /// Makes a layer of `body`.
    pub fn new<R: IntoTensors>(body: impl Fn(&Tensors) -> R + Send + Sync + 'static) -> Self {
        Self { body: Box::new(move |inputs| body(inputs).into_tensors()) }
    }
}

impl Layer for Lambda {
    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        (self.body)(inputs)
    }

    fn config(&self) -> Result<Config> {
        Err(error!(Unimplemented, "a Lambda's closure cannot be saved; write it as a Layer and register that"))
    }
}

impl FromConfig for Lambda {
    fn from_config(_: &Config) -> Result<Self> {
        Err(error!(
            Unimplemented,
            "a Lambda layer holds Python code, which is never run; write it as a Layer, and register that as \"Lambda\""
        ))
    }
}

impl fmt::Debug for Lambda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lambda")
    }
}

configurable! {
    /// Applies one layer to every step along the second axis.
    TimeDistributed { new(layer: AnyLayer as into) }
}

impl Layer for TimeDistributed {
    configured!();
    passes_masks!();

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        ensure!(x.rank() >= Some(3), "the input must have a batch, steps and features, not shape {}", x.shape());
        let (batch, steps) = (size_of(x, 0)?, size_of(x, 1)?);
        let with_leading = |x: &Tensor, leading: Result<Tensor>, replaced: i64| {
            tf::reshape(x, tf::concat([leading, tf::shape(x, ())?.slice(s![replaced..])], 0))
        };
        let folded = |x: &Tensor| with_leading(x, tf::stack([&batch * &steps], 0), 2);
        let samples =
            with_mask(&folded(x)?, mask_of(x).filter(|mask| mask.rank() > Some(2)).map(folded).transpose()?.as_ref());
        self.layer.call(samples, context)?.map(|output| with_leading(output, tf::stack([&batch, &steps], 0), 1))
    }
}
