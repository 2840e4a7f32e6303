//! Products of vectors and matrices.

use crate::prelude::*;

functions! {
    /// Python's `x1 @ x2`. See [`NDArray::matmul`].
    fn matmul(x1: array, x2: array) -> NDArray {
        x1.matmul(x2)
    }

    /// Sums the products over the last axis of `a` and the second last of `b`, or its only one. Scalars are multiplied.
    fn dot(a: array, b: array) -> NDArray {
        match (a.ndim(), b.ndim()) {
            (0, _) | (_, 0) => np::multiply(a, b),
            (_, 1 | 2) => a.matmul(b),
            _ => array(rules::contract([a.into_operand()?, b.into_operand()?], &|a, b| tf::tensordot(a, b, [[-1], [-2]]))),
        }
    }

    /// The product of each element of `a` with each of `b`, as a matrix.
    fn outer(a: array, b: array) -> NDArray {
        (a.reshape([a.size(), 1])? * b.ravel()).eval()
    }
}
