//! Putting arrays together, and taking one apart.

use crate::prelude::*;
use crate::shapes::at_least;

/// Joins arrays along `axis` after `reshape` has been applied to each.
fn join_as(arrays: Vec<Operand>, axis: i64, reshape: fn(NDArray) -> Result<NDArray>) -> Result<NDArray> {
    concatenate(arrays.into_iter().map(|a| reshape(array(a)?)), axis)
}

functions! {
    /// Joins arrays along an axis that they have.
    ///
    /// ```
    /// # use {ferroflow_core as tf, ferroflow_numpy as np};
    /// let (a, b) = (np::array([[1, 2]])?, np::array([[0.5]])?);
    /// assert_eq!(np::concatenate([&a, &b], 1)?, [[1., 2., 0.5]]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    fn concatenate(arrays: operands, axis: plain i64) -> NDArray {
        array(tf::concat(rules::promote_all(arrays)?, axis))
    }

    /// Joins arrays of one shape along a new axis.
    fn stack(arrays: operands, axis: plain i64) -> NDArray {
        array(tf::stack(rules::promote_all(arrays)?, axis))
    }

    /// Joins arrays along their second axis, or vectors end to end.
    fn hstack(arrays: operands) -> NDArray {
        let has_columns = matches!(arrays.first(), Some(Operand::Tensor(first)) if first.rank() > Some(1));
        join_as(arrays, has_columns.into(), |a| at_least(&a, 1))
    }

    /// Joins arrays along their first axis, where a vector is one row.
    fn vstack(arrays: operands) -> NDArray {
        join_as(arrays, 0, |a| at_least(&a, 2))
    }

    /// Joins arrays along their third axis, where a vector is one row and a matrix is one element deep.
    fn dstack(arrays: operands) -> NDArray {
        join_as(arrays, 2, |a| if a.ndim() < 3 { np::expand_dims(at_least(&a, 2), 2) } else { Ok(a) })
    }

    /// Cuts along an axis: into a number of equal parts, or before each position of a list.
    fn split(a: array, indices_or_sections: array, axis: plain i64) -> Vec<NDArray> {
        if indices_or_sections.ndim() == 0 {
            return tf::split(a, indices_or_sections, axis)?.unpack();
        }
        let (a, axis) = Axis::from(axis).resolve(&a)?;
        let cuts = [vec![0], integers("positions", &indices_or_sections)?, vec![i64::MAX]].concat();
        cuts.windows(2).map(|part| along(&a, axis, part[0]..part[1])).collect()
    }
}
