//! Losses that are computed from logits, which is more exact than going through probabilities.

use crate::api::op_functions;
use crate::{DType, IntoTensor, Result, Tensor, cast, ensure, math, op, reshape, s, shape, where_};

op_functions! {
    /// Half the sum of the squares.
    l2_loss(t) = "L2Loss";
}

#[track_caller]
fn check_shapes(name: &str, labels: &Tensor, expected: &crate::TensorShape, logits: &Tensor) -> Result<()> {
    let fits = labels.shape().is_compatible_with(expected);
    ensure!(fits, "{name}: labels of shape {} do not fit logits of shape {}", labels.shape(), logits.shape());
    Ok(())
}

/// For each element, the cross-entropy between a label from 0 to 1 and the sigmoid of a logit.
///
/// # Errors
/// If the shapes or dtypes differ.
#[track_caller]
pub fn sigmoid_cross_entropy_with_logits(labels: impl IntoTensor, logits: impl IntoTensor) -> Result<Tensor> {
    let logits = logits.into_tensor()?;
    let labels = labels.into_tensor_like(logits.dtype())?;
    check_shapes("sigmoid_cross_entropy_with_logits", &labels, logits.shape(), &logits)?;
    // Selecting by one condition, unlike `relu` and `abs`, gives the right gradient at zero.
    let is_positive = logits.greater_equal(0)?;
    let tail = math::log1p(math::exp(where_(&is_positive, -&logits, &logits)));
    (where_(&is_positive, &logits, 0)? - logits * labels + tail).eval()
}

/// Runs an op that takes rows of logits on logits of any rank.
#[track_caller]
fn by_rows(name: &str, labels: Tensor, logits: Tensor, are_labels_sparse: bool) -> Result<Tensor> {
    ensure!(logits.rank() != Some(0), "{name}: the logits must have an axis of classes, not be a scalar");
    let losses = |logits, labels| op(name).input(logits).input(labels).unpack().map(|[losses, _]| losses);
    if logits.rank() == Some(2) {
        return losses(logits, labels);
    }
    let sizes = shape(&logits, ())?;
    let rows = (-1, sizes.slice(s![-1])).into_tensor()?;
    let labels = if are_labels_sparse { reshape(labels, -1) } else { reshape(labels, &rows) };
    reshape(losses(reshape(logits, rows)?, labels?), sizes.slice(s![..-1]))
}

/// The cross-entropy between distributions along the last axis of `labels` and the softmax of `logits`.
///
/// # Errors
/// If the shapes differ.
#[track_caller]
pub fn softmax_cross_entropy_with_logits(labels: impl IntoTensor, logits: impl IntoTensor) -> Result<Tensor> {
    let logits = logits.into_tensor()?;
    let labels = cast(labels, logits.dtype())?;
    if logits.rank() != Some(2) {
        check_shapes("softmax_cross_entropy_with_logits", &labels, logits.shape(), &logits)?;
    }
    by_rows("SoftmaxCrossEntropyWithLogits", labels, logits, false)
}

/// [`softmax_cross_entropy_with_logits`] for labels that are the numbers of classes.
///
/// ```
/// # use ferroflow_core as tf;
/// let losses = tf::nn::sparse_softmax_cross_entropy_with_logits([1], [[0f32, 0.]])?;
/// assert!((losses.item::<f32>()? - 2f32.ln()).abs() < 1e-6);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the labels' shape is not the logits' without its last axis, or a label is not a class.
#[track_caller]
pub fn sparse_softmax_cross_entropy_with_logits(labels: impl IntoTensor, logits: impl IntoTensor) -> Result<Tensor> {
    let (mut labels, logits) = (labels.into_tensor()?, logits.into_tensor()?);
    if let Some((_, rows)) = logits.shape().raw().split_last() {
        check_shapes("sparse_softmax_cross_entropy_with_logits", &labels, &rows.into(), &logits)?;
    }
    if labels.dtype().is_integer() && labels.dtype() != DType::Int32 {
        labels = cast(labels, DType::Int64)?;
    }
    by_rows("SparseSoftmaxCrossEntropyWithLogits", labels, logits, true)
}
