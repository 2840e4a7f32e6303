//! Picking elements by condition, position or diagonal.

use crate::creation::diagonal_numbers;
use crate::prelude::*;

/// Zeros in place of the elements of each matrix whose diagonal `keeps` refuses.
fn triangle(m: NDArray, keeps: &dyn Fn(NDArray) -> Result<NDArray>) -> Result<NDArray> {
    let (&[.., rows, columns] | &[rows @ columns]) = m.dims() else { bail!("a scalar has no triangle") };
    where_(keeps(diagonal_numbers(rows, columns)?), &m, np::zeros((), m.dtype()))
}

functions! {
    /// NumPy's `where(condition, x, y)`: `x` where the condition is not zero and `y` elsewhere.
    #[doc(alias = "where")]
    fn where_(condition: values, x: operand, y: operand) -> NDArray {
        let pair = rules::promote_all([x, y])?;
        array(tf::where_(condition.astype(DType::Bool), &pair[0], &pair[1]))
    }

    /// For each axis, the positions along it of the elements that are not zero.
    fn nonzero(a: values) -> Vec<NDArray> {
        ensure!(a.ndim() > 0, "nonzero: a scalar has no positions");
        tf::unstack(tf::where_true(a), 1)?.unpack()
    }

    /// The slices at `indices` along an axis. Negative ones count from the end.
    fn take(a: array, indices: array, axis: into Axis) -> NDArray {
        let indices = bools_as_integers(indices)?;
        ensure!(indices.dtype().is_integer(), "take: indices must be integers, not {}", indices.dtype());
        let (a, axis) = axis.resolve(&a)?;
        along(&a, axis, indices)
    }

    /// The diagonal of a matrix that is `k` above the main one, or the matrix that has a vector there.
    fn diag(v: array, k: plain i64) -> NDArray {
        let (below, above) = (k.min(0).unsigned_abs() as usize, k.max(0) as usize);
        let index = |len: usize| np::arange(len).map(|steps| s![&steps + below, &steps + above]);
        match *v.dims() {
            [len] => {
                let mut matrix = np::zeros([len + below + above; 2], v.dtype())?;
                matrix.set(index(len)?, v).map(|()| matrix)
            }
            [rows, columns] => v.slice(index(rows.saturating_sub(below).min(columns.saturating_sub(above)))?).map(NDArray::from),
            _ => bail!("diag: shape {} is not that of a vector or a matrix", v.shape()),
        }
    }

    /// Each matrix with zeros below the diagonal that is `k` above the main one.
    fn triu(m: array, k: plain i64) -> NDArray {
        triangle(m, &|diagonal| diagonal.greater_equal(k))
    }

    /// Each matrix with zeros above the diagonal that is `k` above the main one.
    fn tril(m: array, k: plain i64) -> NDArray {
        triangle(m, &|diagonal| diagonal.less_equal(k))
    }
}
