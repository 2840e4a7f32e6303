//! The layer that standardizes features by statistics of the whole data.

use serde_json::Value;

use super::prelude::*;
use super::preprocessing::{adapts, each_input};
use crate::Shared;
use crate::saving::json;

/// A number, or an array of them.
#[derive(Clone, Debug)]
pub struct Numbers(Value);

tf::plain_data!(Numbers);

impl Numbers {
    pub(crate) fn tensor(&self, dtype: DType) -> Result<Tensor> {
        tf::cast(json::to_tensor(&self.0), dtype)
    }

    pub(crate) fn to_vec(&self) -> Result<Vec<f64>> {
        tf::init_scope(|| self.tensor(DType::Float64)?.to_vec())
    }
}

impl From<i32> for Numbers {
    fn from(number: i32) -> Self {
        Self(number.into())
    }
}

impl<const N: usize> From<[i32; N]> for Numbers {
    fn from(numbers: [i32; N]) -> Self {
        Self(numbers.to_vec().into())
    }
}

impl From<f64> for Numbers {
    fn from(number: f64) -> Self {
        Self(number.into())
    }
}

impl From<Vec<f64>> for Numbers {
    fn from(numbers: Vec<f64>) -> Self {
        Self(numbers.into())
    }
}

impl<const N: usize> From<[f64; N]> for Numbers {
    fn from(numbers: [f64; N]) -> Self {
        numbers.to_vec().into()
    }
}

impl ConfigValue for Numbers {
    fn to_json(&self) -> Result<Value> {
        Ok(self.0.clone())
    }

    fn from_json(value: &Value) -> Result<Self> {
        json::to_tensor(value).map(|_| Self(crate::config::unwrapped(value).clone()))
    }
}

configurable! {
    /// Shifts and scales its input to a mean of 0 and a variance of 1, by given statistics or those that
    /// [`adapt`](Shared::adapt) finds.
    Normalization {
        new()
        options {
            /// The axes along which each index has statistics of its own; with none, all values share them.
            axis: Axes as some_into = Some((-1).into()),
            /// The mean, if it is not to be adapted.
            mean: Numbers as some_into = None,
            /// The variance, if it is not to be adapted.
            variance: Numbers as some_into = None,
            /// Turns standardized values back into the original ones instead.
            invert: bool = false,
        }
        state {
            adapted: Vec<Variable>,
        }
    }
}

impl Normalization {
    fn kept_axes(&self, input: &TensorShape) -> Result<Vec<usize>> {
        self.axis.as_ref().map_or(Ok(Vec::new()), |axes| axes.resolved(input))
    }

    fn sizes(&self, input: &TensorShape) -> Result<Vec<usize>> {
        self.kept_axes(input)?.into_iter().map(|axis| input.dim(axis as i64)).collect()
    }
}

impl Layer for Normalization {
    configured!();
    ragged_rule!(|layer, x| layer.axis.as_ref().map_or(RaggedRule::EachStep, |axes| RaggedRule::along(axes, x)));
    passes_masks!();
    dtype_rule!(Float);
    loses_masks_with!(ScalingLosesMasks);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        ensure!(self.mean.is_some() == self.variance.is_some(), "mean and variance must be given together");
        if self.mean.is_none() {
            let (sizes, fixed) = (self.sizes(context.shape()?)?, |first| Weight::from(first).trainable(false));
            self.adapted = vec![
                context.add_weight("mean", &sizes[..], fixed("zeros"))?,
                context.add_weight("variance", &sizes[..], fixed("ones"))?,
                context.add_weight("count", (), fixed("zeros").dtype(DType::Int64))?,
            ];
        }
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let kept = self.kept_axes(x.shape())?;
        let size = |axis| if kept.contains(&axis) { x.shape().dim(axis as i64) } else { Ok(1) };
        let shape = (0..rank_of(x.shape())?).map(size).collect::<Result<Vec<_>>>()?;
        let statistic = |given: &Option<Numbers>, index: usize| {
            let value = match given {
                Some(given) => tf::broadcast_to(given.tensor(x.dtype()), self.sizes(x.shape())?),
                None => built(&self.adapted.get(index))?.read_value(),
            };
            tf::reshape(value, &shape[..])
        };
        let mean = statistic(&self.mean, 0)?;
        let deviation = tf::maximum(tf::sqrt(statistic(&self.variance, 1)), crate::backend::epsilon())?;
        if self.invert { x * deviation + mean } else { (x - mean) / deviation }.into_tensors()
    }
}

impl Shared<Normalization> {
    fn adapt_to(&self, batches: &dyn crate::BatchSource) -> Result<()> {
        ensure!(self.layer().mean.is_none(), "a layer that was given its mean and variance cannot adapt");
        let (mut seen, mut mean, mut variance) =
            (0.0, tf::zeros([1], DType::Float64)?, tf::zeros([1], DType::Float64)?);
        each_input(batches, &mut |batch| {
            let batch = &rows_of(batch).map_or_else(|| Ok(batch.clone()), |rows| rows.as_samples(batch))?;
            self.build_once([batch.spec()])?;
            let (kept, sizes) = (self.layer().kept_axes(batch.shape())?, batch.shape().dims()?);
            let others = (0..sizes.len()).filter(|axis| !kept.contains(axis));
            let count = others.clone().map(|axis| sizes[axis] as f64).product::<f64>();
            if count > 0.0 {
                let axes: Vec<_> = others.map(|axis| axis as i64).collect();
                let (own_mean, own_variance) = nn::moments(tf::cast(batch, DType::Float64), axes)?;
                seen += count;
                let (share, gap) = (count / seen, tf::subtract(own_mean, &mean)?);
                variance = ((&variance + tf::square(&gap)? * share) * (1.0 - share) + own_variance * share).eval()?;
                mean = (&mean + gap * share).eval()?;
            }
            Ok(())
        })?;
        ensure!(seen > 0.0, "there are no samples");
        let fitted = |(weight, value): (Variable, Tensor)| {
            tf::reshape(tf::cast(value, weight.dtype()), weight.shape().dims()?).map(|value| (weight, value))
        };
        AnyLayer::assign_all(self.weights().into_iter().zip([mean, variance]).map(fitted).collect::<Result<_>>()?)
    }
}

adapts! {
    Normalization "the mean and variance";
}
