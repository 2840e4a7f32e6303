//! Running sums and means of any values.

use super::State;
use crate::backend::{floatx, mask_of};
use crate::engine::dtypes::as_wide_float;
use crate::losses::weighting::{masked, same_rank};
use crate::prelude::*;

/// The mean of all the samples that it is given, such as the losses in a training loop of your own.
#[derive(Debug, Default, Module)]
pub struct Mean {
    state: State,
}

/// The sum of all the values that it is given.
#[derive(Debug, Default, Module)]
pub struct Sum {
    state: State,
}

/// The mean of each element over all the tensors of one shape that it is given, as in Keras 2.
#[derive(Debug, Default, Module)]
pub struct MeanTensor {
    state: State,
}

type Reducer = fn(Tensor, Vec<i64>) -> Result<Tensor>;

/// One weighted value and one weight for each sample. Further axes are reduced.
fn by_sample(values: &Tensor, weights: Option<&Tensor>, reduce: Reducer) -> Result<(Tensor, Tensor)> {
    let from_axis = |x: Tensor, first: usize| {
        let axes = (first as i64..x.rank().unwrap_or(0) as i64).collect();
        reduce(x, axes)
    };
    let values = as_wide_float(values)?;
    let Some(weights) = weights else {
        let values = from_axis(values, 1)?;
        return Ok((values.clone(), tf::size(values, ())?));
    };
    let values = if values.rank() == Some(0) { tf::broadcast_to(values, tf::shape(weights, ()))? } else { values };
    let (values, weights) = same_rank(&values, &tf::cast(weights, values.dtype())?)?;
    let values = from_axis(values, weights.rank().unwrap_or(0).max(1))?;
    let weights = tf::broadcast_to(weights, tf::shape(&values, ()))?;
    Ok((from_axis((values * &weights).eval()?, 1)?, from_axis(weights, 1)?))
}

fn accumulate(variable: &Variable, values: Tensor) -> Result<()> {
    variable.assign_add(tf::cast(tf::reduce_sum(values, ()), variable.dtype()))
}

macro_rules! trackers {
    ($($name:ident),*) => {$(
        impl $name {
            /// One that has seen nothing.
            pub fn new() -> Self {
                Self::default()
            }

            /// Takes values into account. For a mean or a sum, their first axis is that of the samples.
            ///
            /// # Errors
            /// If they are not numbers.
            pub fn update_state(&self, values: impl IntoTensor) -> Result<()> {
                self.update(&values.into_tensor()?, None)
            }

            /// [`update_state`](Self::update_state) with a weight for each sample.
            ///
            /// # Errors
            /// If the shapes do not fit.
            pub fn update_state_weighted(&self, values: impl IntoTensor, sample_weight: impl IntoTensor) -> Result<()> {
                self.update(&values.into_tensor()?, Some(&sample_weight.into_tensor()?))
            }

            /// Forgets all values.
            ///
            /// # Errors
            /// What an op returns.
            pub fn reset_state(&self) -> Result<()> {
                self.variables().iter().try_for_each(|variable| variable.assign(tf::zeros_like(variable)))
            }
        }
    )*};
}

trackers!(Mean, MeanTensor, Sum);

impl Mean {
    fn update(&self, values: &Tensor, weights: Option<&Tensor>) -> Result<()> {
        let (values, weights) = by_sample(values, weights, tf::reduce_mean)?;
        let [total, count] = self.state.get(&[])?;
        accumulate(total, values).and_then(|()| accumulate(count, weights))
    }

    /// Takes into account what `function` makes of targets and predictions, but for the steps that a mask leaves out.
    pub(crate) fn update_with(
        &self,
        y_true: &Tensor,
        y_pred: &Tensor,
        weights: Option<&Tensor>,
        function: impl FnOnce(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        let y_pred = as_wide_float(y_pred)?;
        let values = function(&tf::cast(y_true, y_pred.dtype())?, &y_pred)?;
        let weights = masked(weights, mask_of(&y_pred), y_pred.dtype())?;
        self.update(&values, masked(weights.as_ref(), mask_of(&values), y_pred.dtype())?.as_ref())
    }

    /// The mean so far, or zero.
    ///
    /// # Errors
    /// What an op returns.
    pub fn result(&self) -> Result<Tensor> {
        let [total, count] = self.state.get(&[])?;
        tf::cast(math::divide_no_nan(total, count), floatx())
    }
}

impl Sum {
    fn update(&self, values: &Tensor, weights: Option<&Tensor>) -> Result<()> {
        let [total] = self.state.get(&[])?;
        accumulate(total, by_sample(values, weights, tf::reduce_sum)?.0)
    }

    /// The sum so far.
    ///
    /// # Errors
    /// What an op returns.
    pub fn result(&self) -> Result<Tensor> {
        let [total] = self.state.get(&[])?;
        tf::cast(total, floatx())
    }
}

impl MeanTensor {
    fn update(&self, values: &Tensor, weights: Option<&Tensor>) -> Result<()> {
        let [total, count] = self.state.get(values.shape().dims()?)?;
        ensure!(total.shape() == values.shape(), "the values had shape {}, and now {}", total.shape(), values.shape());
        let values = tf::cast(values, total.dtype())?;
        let weights = super::confusion::element_weights(weights, &values, &values)?;
        total.assign_add(values * &weights).and_then(|()| count.assign_add(weights))
    }

    /// The means so far.
    ///
    /// # Errors
    /// If it has seen no values, and so has no shape.
    pub fn result(&self) -> Result<Tensor> {
        let [total, count] =
            self.state.made().ok_or_else(|| error!(FailedPrecondition, "it has seen no values yet"))?;
        tf::cast(math::divide_no_nan(total, count), floatx())
    }
}
