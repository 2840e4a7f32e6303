//! `tf::sparse`, and the ops of feature columns.

use ferroflow::raw_ops::op;
use ferroflow::{self as tf, Result, SparseTensor, sparse};

use crate::support::{assert_invalid, assert_same};

fn matrix() -> SparseTensor {
    sparse::from_dense([[0, 1], [0, 0], [2, 3]]).unwrap()
}

#[track_caller]
fn assert_dense(sparse: Result<SparseTensor>, expected: impl tf::IntoTensor) {
    assert_same(sparse::to_dense(&sparse.unwrap(), ()), expected);
}

#[test]
fn to_and_from_dense() -> Result<()> {
    assert_same(matrix().indices(), [[0i64, 1], [2, 0], [2, 1]]);
    assert_eq!((matrix().shape(), matrix().dtype()), ([3, 2].into(), tf::int32));
    assert_same(sparse::to_dense(&matrix(), sparse::ToDense::new().default_value(-1)), [[-1, 1], [-1, -1], [2, 3]]);
    let unordered = SparseTensor::new([[2], [0]], ["c", "a"], [3])?;
    assert_invalid(sparse::to_dense(&unordered, ()), "out of order");
    assert_dense(sparse::reorder(&unordered), ["a", "", "c"]);
    Ok(())
}

#[test]
fn inconsistent_parts_are_errors() -> Result<()> {
    assert_invalid(SparseTensor::new([[0, 0]], [1, 2], [2, 2]), "do not fit");
    let outside = SparseTensor::new([[0, 5]], [1], [2, 2])?;
    assert_invalid(sparse::to_dense(&outside, ()), "[0, 5]");
    assert_invalid(sparse::fill_empty_rows(&outside, 0), "[0, 5]");
    assert_invalid(sparse::sparse_dense_matmul(&outside, [[1], [1]], ()), "index 5");
    assert_invalid(sparse::reshape(&matrix(), [4, -1]), "reshaped");
    Ok(())
}

#[test]
fn rearranging() -> Result<()> {
    assert_dense(sparse::reshape(&matrix(), [-1, 3]), [[0, 1, 0], [0, 2, 3]]);
    assert_dense(sparse::concat(1, [&matrix(), &matrix()]), [[0, 1, 0, 1], [0; 4], [2, 3, 2, 3]]);
    assert_dense(sparse::slice(&matrix(), [1, 1], [5, 1]), [[0], [3]]);
    let (filled, was_empty) = sparse::fill_empty_rows(&matrix(), 9)?;
    assert_dense(Ok(filled), [[0, 1], [9, 0], [2, 3]]);
    assert_same(was_empty, [false, true, false]);
    Ok(())
}

#[test]
fn arithmetic_also_in_a_traced_function() -> Result<()> {
    let triple = tf::function(|x: SparseTensor| sparse::add(&x, &x.with_values(x.values() * 2)?));
    assert_dense(triple.call(matrix()), [[0, 3], [0, 0], [6, 9]]);
    assert_same(sparse::sparse_dense_matmul(&matrix(), [[10], [1]], ()), [[1], [0], [23]]);
    assert_same(sparse::reduce_sum(&matrix(), 0), [2, 4]);
    assert_same(sparse::reduce_sum(&matrix(), ()), 6);
    let parts = tf::IntoTensors::into_tensors(matrix())?;
    assert_same(op("SparseDenseCwiseMul").inputs(&parts).input([10, 100]).output(), [100, 20, 300]);
    assert_same(op("SparseTensorDenseAdd").inputs(&parts).input([[1; 2]; 3]).output(), [[1, 2], [1, 1], [3, 4]]);
    Ok(())
}

#[test]
fn features_are_bucketed_counted_and_crossed() -> Result<()> {
    assert_same(op("Bucketize").input([-1., 0., 5., 10.]).attr("boundaries", [0f32, 10.]).output(), [0, 1, 1, 2]);
    let parts = tf::IntoTensors::into_tensors(matrix())?;
    assert_same(op("SparseBincount").inputs(&parts).input(3).input([0; 0]).output(), [[0, 1, 0], [0; 3], [0, 0, 1]]);
    assert_same(
        op("RaggedBincount").input([0i64, 2, 3]).input([1, 1, 0]).input(2).input([1, 2, 4]).output(),
        [[0, 3], [4, 0]],
    );

    let cross = |other: Result<tf::Tensor>, dtype| {
        let call = op("SparseCross").inputs([[[0i64, 0], [0, 1]]]).input(["a", "b"]).input([1i64, 2]).input(other);
        let call = call.attr("hashed_output", dtype == tf::int64).attr("out_type", dtype).attr("internal_type", dtype);
        call.attr("num_buckets", 1000).attr("hash_key", 0xDE_CAFC_AFFEi64).outputs()
    };
    assert_same(&cross(tf::constant([["x", "y"]]), tf::string)?[1], ["a_X_x", "a_X_y", "b_X_x", "b_X_y"]);
    assert_same(&cross(tf::constant([[3i64]]), tf::int64)?[1], [486i64, 964]);
    Ok(())
}
