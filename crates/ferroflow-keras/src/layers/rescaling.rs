//! The layer that shifts and scales its input by constants.

use super::prelude::*;

configurable! {
    /// `input * scale + offset`, as floats. Each is one number, or one for each channel.
    Rescaling {
        new(scale: PerChannel as into)
        options {
            /// By default 0.
            offset: PerChannel as into = 0.0.into(),
        }
    }
}

/// One number, or one for each channel. It converts from a float or an array of them.
#[derive(Clone, Debug)]
pub struct PerChannel(Vec<f64>);

tf::plain_data!(PerChannel);

impl From<f64> for PerChannel {
    fn from(value: f64) -> Self {
        Self(vec![value])
    }
}

impl<const N: usize> From<[f64; N]> for PerChannel {
    fn from(values: [f64; N]) -> Self {
        Self(values.into())
    }
}

impl PerChannel {
    fn tensor(&self, dtype: DType) -> Result<Tensor> {
        if let [value] = self.0[..] { tf::cast(value, dtype) } else { tf::cast(self.0.clone(), dtype) }
    }
}

impl ConfigValue for PerChannel {
    fn to_json(&self) -> Result<serde_json::Value> {
        if let [value] = self.0[..] { value.to_json() } else { self.0.to_json() }
    }

    fn from_json(value: &serde_json::Value) -> Result<Self> {
        Vec::from_json(value).map(Self)
    }
}

impl Layer for Rescaling {
    configured!();
    ragged_rule!(EachStep);
    passes_masks!();
    dtype_rule!(Float);
    loses_masks_with!(ScalingLosesMasks);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        (x * self.scale.tensor(x.dtype()) + self.offset.tensor(x.dtype())).into_tensors()
    }
}
