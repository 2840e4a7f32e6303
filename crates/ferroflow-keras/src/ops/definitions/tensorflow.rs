//! TensorFlow's functions that stand between the layers of Keras 2's models, and for which Keras 3 has no operation.

use super::prelude::*;
use crate::layers::geometry::aligned_mask;

definitions! { |a|
    in None => {
        Shape "x | | out_type" a.typed("out_type", tf::shape(a.x(), ()));
        Size "x | | out_type" a.typed("out_type", tf::size(a.x(), ()));
        Range "start | | limit delta dtype" a.typed("dtype", range(a, "limit", "delta"));
        Zeros "shape | | dtype" tf::zeros(a.vector("shape"), a.or("dtype", DType::Float32)?);
        Ones "shape | | dtype" tf::ones(a.vector("shape"), a.or("dtype", DType::Float32)?);
        Fill "dims | | value" tf::fill(a.vector("dims"), a.tensor("value"));
        AddN "inputs" tf::add_n(a.list()?);
        SquaredDifference "x1 x2" a.pair(|x, y| math::squared_difference(x, y));
        MultiplyNoNan "x1 x2" a.pair(|x, y| math::multiply_no_nan(x, y));
        DivV1 "x1 x2" a.pair(|x, y| tf::divide(x, y));
        WhereV1 "condition x1 x2" choose_rows(a);
        Rint "x" math::rint(a.x());
        GatherNd "params | | indices" tf::gather_nd(a.x(), a.tensor("indices"));
        EnsureShape "x | | shape" tf::ensure_shape(a.x(), a.get::<TensorShape>("shape")?);
        BandPart "x | | num_lower num_upper" tf::linalg::band_part(a.x(), a.tensor("num_lower"), a.tensor("num_upper"));
        MatrixTranspose "x" tf::linalg::matrix_transpose(a.x());
        SequenceMask "lengths | | maxlen dtype" sequence_mask(a);
    }
}

/// The numbers from `start`, with the other two arguments under these names. Without an end, `start` is the end.
pub(super) fn range(a: &Arguments, end: &str, step: &str) -> Result<Tensor> {
    let (zero, one) = (0.into(), 1.into());
    let (start, end) = if a.has(end) { (a.value("start"), a.value(end)) } else { (&zero, a.value("start")) };
    op("Range").inputs(a.promoted(&[start, end, if a.has(step) { a.value(step) } else { &one }])?).output()
}

fn choose_rows(a: &Arguments) -> Result<Tensor> {
    let values = a.promoted(&[a.value("x1"), a.value("x2")])?;
    tf::where_(aligned_mask(&a.x()?, &values[0]), &values[0], &values[1])
}

fn sequence_mask(a: &Arguments) -> Result<Tensor> {
    let options = tf::SequenceMask::new().dtype(a.or("dtype", DType::Bool)?);
    tf::sequence_mask(a.x(), if a.has("maxlen") { options.maxlen(a.tensor("maxlen")) } else { options })
}
