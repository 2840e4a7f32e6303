//! To and from the `ndarray` crate.

use ferroflow_core::Element;
use ndarray::{ArrayBase, ArrayViewD, Data, Dimension};

use crate::prelude::*;

/// An array of the `ndarray` crate as an [`NDArray`]. An owned one in row-major order gives up its memory.
///
/// ```
/// # use {ferroflow_core as tf, ferroflow_numpy as np};
/// let theirs = ndarray::array![[1, 2], [3, 4], [5, 6]];
/// assert_eq!(np::from_ndarray(theirs.t())?, [[1, 3, 5], [2, 4, 6]]);
/// assert_eq!(np::from_ndarray(theirs.slice_move(ndarray::s![1..2, ..]))?, [[3, 4]]);
/// # tf::Result::<()>::Ok(())
/// ```
pub fn from_ndarray<T: Element>(array: ArrayBase<impl Data<Elem = T>, impl Dimension>) -> Result<NDArray> {
    let (dims, len) = (array.shape().to_vec(), array.len());
    if !array.is_standard_layout() {
        return NDArray::from_vec(array.iter().cloned().collect(), dims);
    }
    let (values, start) = array.into_owned().into_raw_vec_and_offset();
    let start = start.unwrap_or(0);
    let all = values.len();
    NDArray::from_vec(values, [all])?.slice(s![start..start + len])?.reshape(dims)
}

/// An array's elements as a view of the `ndarray` crate, without a copy.
///
/// ```
/// # use {ferroflow_core as tf, ferroflow_numpy as np};
/// let ours = np::array([[1f32, 2.], [3., 4.]])?;
/// assert_eq!(np::to_ndarray::<f32>(&ours)?[[1, 0]], 3.);
/// assert!(np::to_ndarray::<f64>(&ours).is_err());
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If `T` is not the element type.
pub fn to_ndarray<T: Element>(array: &NDArray) -> Result<ArrayViewD<'_, T>> {
    ArrayViewD::from_shape(array.dims(), array.as_slice()?).map_err(|cause| error!(InvalidArgument, "{cause}"))
}
