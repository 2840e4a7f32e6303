//! The layer that standardizes features by statistics of the whole data.

use serde_json::Value;

use super::prelude::*;
use crate::Shared;
use crate::saving::json;

/// A number, or an array of them.
#[derive(Clone, Debug)]
pub struct Numbers(Value);

impl Numbers {
    pub(crate) fn tensor(&self, dtype: DType) -> Result<Tensor> {
        tf::cast(json::to_tensor(&self.0), dtype)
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
            axis: Option<Axes> as some_into = Some((-1).into()),
            /// The mean, if it is not to be adapted.
            mean: Option<Numbers> as some_into = None,
            /// The variance, if it is not to be adapted.
            variance: Option<Numbers> as some_into = None,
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
    passes_masks!();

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
        let dtype = self.adapted.first().map(Variable::dtype);
        let x = crate::losses::weighting::as_float(inputs.single()?)?;
        let (x, kept) = (tf::cast(&x, dtype.unwrap_or(x.dtype()))?, self.kept_axes(x.shape())?);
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
        if self.invert { &x * deviation + mean } else { (&x - mean) / deviation }.into_tensors()
    }
}

impl Shared<Normalization> {
    /// Sets the mean and the variance to those of `data`, which has the shape of an input.
    ///
    /// # Errors
    /// If the layer was given its statistics, or was built for another shape.
    pub fn adapt(&self, data: impl IntoTensor) -> Result<()> {
        let data = tf::cast(data, self.compute_dtype())?;
        ensure!(self.layer().mean.is_none(), "a layer that was given its mean and variance cannot adapt");
        self.build_once([data.spec()])?;
        let kept = self.layer().kept_axes(data.shape())?;
        let others = (0..rank_of(data.shape())?).filter(|axis| !kept.contains(axis)).map(|axis| axis as i64);
        let (mean, variance) = nn::moments(&data, others.collect::<Vec<_>>())?;
        AnyLayer::assign_all(self.weights().into_iter().zip([mean, variance]).collect())
    }
}
