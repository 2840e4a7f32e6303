//! Norms of vectors and matrices.

use ferroflow_core::internal::TensorOption;
use ferroflow_core::internal::ops::{constant_ints, resolve_axis};
use ferroflow_core::{self as tf, IntoTensor, Result, Tensor, math, options};

use super::singular_values;

options! {
    /// The keyword arguments of [`norm`]. An order such as `1.0`, or the two axes of matrices, converts into it.
    Norm {
        /// The order: any positive number or infinity for vectors, and 1, 2 or infinity for matrices. By default the
        /// norm is the Euclidean one, which for matrices is Frobenius's.
        ord: f64 as some = None,
        /// One axis for vectors, or two for matrices. By default all the elements are one vector.
        axis: TensorOption as tensor = None,
        /// Keeps each reduced axis, with size 1.
        keepdims: bool = false,
    }
    from f64 => ord
    from [i32; 2] => axis
}

/// The norm of vectors or matrices, in the tensor's dtype.
#[track_caller]
pub fn norm(tensor: impl IntoTensor, options: impl Into<Norm>) -> Result<Tensor> {
    let tensor = tensor.into_tensor()?;
    let Norm { ord, axis, keepdims } = options.into();
    let axes = axis.map(|axes| constant_ints("axis", axes)).transpose()?;
    let along = |axes: &[i64]| math::Reduce::from(axes).keepdims(true);
    let sizes = math::abs(&tensor)?;
    let all = axes.as_deref().map_or(math::Reduce::new().keepdims(true), along);
    let norms = match (ord, axes.as_deref()) {
        (None, _) | (Some(2.0), None | Some([_])) => {
            // Squaring the sizes would lose the second derivative wherever an element is zero.
            math::sqrt(math::reduce_sum(math::real(&tensor * math::conj(&tensor)), all.clone()))
        }
        (Some(f64::INFINITY), None | Some([_])) => math::reduce_max(sizes, all.clone()),
        (Some(ord), None | Some([_])) if ord > 0.0 => {
            math::pow(math::reduce_sum(sizes.pow(ord), all.clone()), ord.recip())
        }
        (Some(1.0), Some(&[rows, columns])) | (Some(f64::INFINITY), Some(&[columns, rows])) => {
            math::reduce_max(math::reduce_sum(sizes, along(&[rows])), along(&[columns]))
        }
        (Some(2.0), Some(&[rows, columns])) => {
            let rank = tensor.shape().as_list()?.len();
            let pair = [resolve_axis(rows, rank)?, resolve_axis(columns, rank)?];
            let order: Vec<_> = (0..rank).filter(|axis| !pair.contains(axis)).chain(pair).collect();
            let greatest = math::reduce_max(singular_values(tf::transpose(&tensor, order)), -1);
            tf::reshape(greatest, tf::shape(math::reduce_sum(sizes, all.clone()), ()))
        }
        (Some(ord), _) => tf::bail!("norm: there is no norm of order {ord} over the axes {axes:?}"),
    };
    tf::cast(math::reduce_sum(norms, all.keepdims(keepdims)), tensor.dtype())
}
