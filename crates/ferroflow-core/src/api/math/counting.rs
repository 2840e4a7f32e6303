//! Counting how often values occur.

use super::{maximum, minimum, reduce_max};
use crate::options::TensorOption;
use crate::{
    DType, IntoTensor, Result, Tensor, bail, broadcast_to, cast, concat, op, options, reshape, scatter_nd, shape,
    stack, zeros,
};

options! {
    /// The keyword arguments of [`bincount`].
    Bincount {
        /// What each element adds to its bin, in the elements' shape; one by default.
        weights: TensorOption as tensor = None,
        /// The least number of bins.
        minlength: TensorOption as tensor = None,
        /// The greatest number of bins. Values beyond them are left out.
        maxlength: TensorOption as tensor = None,
        /// The dtype of the counts when there are no weights; int32 by default.
        dtype: DType = DType::Int32,
        /// 0, the default, counts all elements together, and -1 each row of a matrix by itself.
        axis: i64 = 0,
        /// Gives one for each value that occurs, however often.
        binary_output: bool = false,
    }
}

/// How often each integer from zero to the greatest occurs. Floats lose their fractions first.
///
/// ```
/// # use ferroflow_core as tf;
/// assert_eq!(tf::math::bincount([1, 3, 1], ())?.to_vec::<i32>()?, [0, 2, 0, 1]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If a value is negative.
#[track_caller]
pub fn bincount(arr: impl IntoTensor, options: impl Into<Bincount>) -> Result<Tensor> {
    let (values, options) = (cast(arr, DType::Int64)?, options.into());
    crate::ensure!(options.weights.is_none() || !options.binary_output, "bincount: binary_output takes no weights");
    let size =
        options.minlength.into_iter().fold(covering(&values), |size, least| maximum(size, cast(least, DType::Int64)));
    let size = options.maxlength.into_iter().fold(size, |size, most| minimum(size, cast(most, DType::Int64)));
    let weights = options.weights.map_or_else(|| zeros([0], options.dtype), IntoTensor::into_tensor);
    let (values, weights) = match options.axis {
        0 => (reshape(values, -1), reshape(weights, -1)),
        -1 => (Ok(values), weights),
        axis => bail!("bincount: axis must be 0 or -1, not {axis}"),
    };
    op("DenseBincount").input(values).input(size).input(weights).attr("binary_output", options.binary_output).output()
}

/// The number of bins that reach the greatest value.
#[track_caller]
fn covering(values: &Tensor) -> Result<Tensor> {
    (maximum(reduce_max(values, ()), -1)? + 1).eval()
}

options! {
    /// The keyword arguments of [`confusion_matrix`]. A number of classes converts into it.
    ConfusionMatrix {
        /// The number of classes; by default enough for the greatest label or prediction.
        num_classes: TensorOption as tensor = None,
        /// What each pair adds to its cell; one by default.
        weights: TensorOption as tensor = None,
        /// The dtype; int32 by default.
        dtype: DType = DType::Int32,
    }
    from i32, usize => num_classes
}

/// How often each label, by rows, met each prediction, by columns.
///
/// # Errors
/// If the two are not vectors or columns of one length, or a class is out of range.
#[track_caller]
pub fn confusion_matrix(
    labels: impl IntoTensor,
    predictions: impl IntoTensor,
    options: impl Into<ConfusionMatrix>,
) -> Result<Tensor> {
    let ConfusionMatrix { num_classes, weights, dtype } = options.into();
    let as_classes = |given: Tensor| {
        let is_vector =
            given.shape().raw().iter().skip(1).all(|&size| size == 1 || size == crate::value::shape::dim::UNKNOWN);
        crate::ensure!(is_vector, "confusion_matrix: shape {} is not that of classes; take the argmax", given.shape());
        reshape(cast(given, DType::Int64), -1)
    };
    let classes = [labels.into_tensor()?, predictions.into_tensor()?].map(as_classes);
    let count = shape(classes[0].clone(), ());
    let pairs = stack(classes, 1)?;
    let size = reshape(num_classes.map_or_else(|| covering(&pairs), |size| cast(size, DType::Int64)), 1)?;
    let weights = weights.map_or_else(|| crate::one(dtype), |weights| cast(reshape(weights, -1), dtype));
    scatter_nd(pairs, broadcast_to(weights, count), concat([&size, &size], 0))
}
