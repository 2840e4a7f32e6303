//! Norms of vectors and matrices.

use crate::prelude::*;

/// Which [`norm`] to take: a number, `np::inf`, `"fro"` or `"nuc"`.
#[derive(Clone, Debug)]
pub struct Order(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Power(f64),
    Named(String),
}

impl From<f64> for Order {
    fn from(power: f64) -> Self {
        Self(Kind::Power(power))
    }
}

impl From<i32> for Order {
    fn from(power: i32) -> Self {
        Self(Kind::Power(power.into()))
    }
}

impl From<&str> for Order {
    fn from(name: &str) -> Self {
        Self(Kind::Named(name.into()))
    }
}

options! {
    /// The keyword arguments of [`norm`]. An order converts into it.
    Norm {
        /// Which norm; by default the square root of the sum of squares.
        ord: Order as some_into = None,
        /// One axis for norms of vectors, or two for norms of matrices; all by default.
        axis: TensorOption as tensor = None,
        /// Keeps each reduced axis, with size 1.
        keepdims: bool = false,
    }
    from f64, i32, &str => ord
}

/// Reduces axes to size 1.
fn keeping(axes: &[usize]) -> Reduce {
    Reduce::new().axis(axes).keepdims(true)
}

fn of_vectors(sizes: NDArray, power: f64, axes: Reduce) -> Result<NDArray> {
    match power {
        f64::INFINITY if sizes.size() == 0 => sizes.sum(axes),
        f64::INFINITY => sizes.max(axes),
        f64::NEG_INFINITY => sizes.min(axes),
        0.0 => sizes.not_equal(0)?.astype(sizes.dtype())?.sum(axes),
        1.0 => sizes.sum(axes),
        2.0 => np::sqrt(np::square(sizes)?.sum(axes)),
        _ => sizes.pow(power)?.sum(axes)?.pow(power.recip()),
    }
}

/// The singular values along the axis of the rows, with a size of 1 along that of the columns.
fn singular_values(x: &NDArray, axes: [usize; 2]) -> Result<NDArray> {
    let decomposed =
        tf::raw_ops::op("Svd").input(np::moveaxis(x, axes, [-2, -1])).attr("compute_uv", false).outputs()?;
    np::moveaxis(np::expand_dims(math::real(&decomposed[0]), -1), [-2, -1], axes)
}

fn of_matrices(x: &NDArray, order: Kind, axes: [usize; 2]) -> Result<NDArray> {
    let (sums, power) = match order {
        Kind::Named(name) if name == "fro" => return of_vectors(np::abs(x)?, 2.0, keeping(&axes)),
        Kind::Named(name) if name == "nuc" => return singular_values(x, axes)?.sum(keeping(&axes)),
        Kind::Named(name) => bail!("norm: {name:?} is not fro or nuc"),
        Kind::Power(power) => match power.abs() {
            1.0 => (np::abs(x)?.sum(keeping(&axes[..1])), power),
            2.0 => (singular_values(x, axes), power),
            f64::INFINITY => (np::abs(x)?.sum(keeping(&axes[1..])), power),
            _ => bail!("norm: a matrix's order is ±1, ±2, ±inf, fro or nuc, not {power}"),
        },
    };
    of_vectors(sums?, f64::INFINITY.copysign(power), keeping(&axes))
}

functions! {
    /// The norm of a vector or matrix, or of each along the given axes.
    ///
    /// ```
    /// # use {ferroflow_core as tf, ferroflow_numpy as np};
    /// assert_eq!(np::linalg::norm([3, -4], ())?.item::<f64>()?, 5.0);
    /// assert_eq!(np::linalg::norm([[3, -4], [1, 0]], np::linalg::Norm::from(1).axis(1))?, [7, 1]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    fn norm(x: array, options: into Norm) -> NDArray {
        let x = x.astype(rules::fractional(x.dtype()))?;
        let axes = options.axis.map_or_else(|| Ok((0..x.ndim()).collect()), |axes| rules::distinct_axes(axes, x.ndim()))?;
        let norms = match (options.ord.map(|order| order.0), &axes[..]) {
            (None, _) => of_vectors(np::abs(&x)?, 2.0, keeping(&axes)),
            (Some(Kind::Power(power)), [_]) => of_vectors(np::abs(&x)?, power, keeping(&axes)),
            (Some(order), &[rows, columns]) => of_matrices(&x, order, [rows, columns]),
            _ => bail!("norm: this order does not suit {} axes of shape {}", axes.len(), x.shape()),
        };
        if options.keepdims { norms } else { np::squeeze(norms, axes) }
    }
}
