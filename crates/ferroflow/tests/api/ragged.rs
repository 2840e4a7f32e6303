//! `tf::ragged`.

use ferroflow::ragged::{self, FromRows, ToTensor};
use ferroflow::raw_ops::op;
use ferroflow::{self as tf, RaggedTensor, Result, s};

use crate::support::{assert_invalid, assert_same};

fn digits() -> RaggedTensor {
    ragged::constant([vec![3, 1, 4, 1], vec![], vec![5, 9, 2], vec![6]]).unwrap()
}

#[track_caller]
fn assert_rows(ragged: Result<RaggedTensor>, rows: &[&[i32]]) {
    let ragged = ragged.unwrap();
    assert_same(ragged.flat_values(), rows.concat());
    assert_same(ragged.row_lengths(), rows.iter().map(|row| row.len()).collect::<Vec<_>>());
}

#[test]
fn every_way_to_partition_gives_the_same_rows() {
    let rows: &[&[i32]] = &[&[1, 2], &[], &[3], &[]];
    assert_rows(RaggedTensor::from_row_splits([1, 2, 3], [0, 2, 2, 3, 3]), rows);
    assert_rows(RaggedTensor::from_row_lengths([1, 2, 3], [2, 0, 1, 0]), rows);
    assert_rows(RaggedTensor::from_value_rowids([1, 2, 3], [0, 0, 2], FromRows::new().nrows(4)), rows);
    assert_rows(RaggedTensor::from_value_rowids([1, 2, 3], [0, 0, 2], ()), &rows[..3]);
    let dense = [[1, 2], [0, 0], [3, 0], [0, 0]];
    assert_rows(RaggedTensor::from_tensor(dense, FromRows::new().padding(0)), rows);
    assert_rows(RaggedTensor::from_tensor(dense, FromRows::new().lengths([5, 0, 1, 0])), rows);
    assert_rows(RaggedTensor::from_tensor([[1, 0]], ()), &[&[1, 0]]);
    assert_rows(ragged::range([1, 5, 3, 0], [3, 2, 4, 0], 1), rows);
}

#[test]
fn inconsistent_partitions_are_errors() {
    assert_invalid(RaggedTensor::from_row_splits([1, 2], [0, 3]), "must end");
    assert_invalid(RaggedTensor::from_row_splits([1, 2], [0, 2, 1, 2]), "negative");
    assert_invalid(RaggedTensor::from_value_rowids([1, 2], [1, 0], ()), "rise");
    assert_invalid(digits().with_flat_values([1]), "number of values");
    assert_invalid(op("RaggedTensorToSparse").input([0, 9]).input([1]).outputs(), "rises from 0 to 1");
}

#[test]
fn it_describes_and_converts_itself() -> Result<()> {
    assert_same(digits().nrows(), 4i64);
    assert_same(digits().value_rowids(), [0i64, 0, 0, 0, 2, 2, 2, 3]);
    assert_eq!(digits().shape().to_string(), "(4, None)");
    assert_same(digits().to_tensor(ToTensor::new().default_value(-1).shape([3, 2])), [[3, 1], [-1, -1], [5, 9]]);
    assert_same(tf::sparse::to_dense(&digits().to_sparse()?, ()), digits().to_tensor(()));
    let by_ids = op("RaggedTensorToTensor").input(-1).input([1, 2, 3]).input(0).input(3).input([0, 0, 2]);
    assert_same(
        by_ids.attr("row_partition_types", ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]).output(),
        [[1, 2], [0, 0], [3, 0]],
    );
    Ok(())
}

#[test]
fn indexing_is_pythons() -> Result<()> {
    assert_same(digits().get(s![2]), [5, 9, 2]);
    assert_same(digits().get("-2, 1"), 9);
    assert_rows(digits().slice(s![.., -2..]), &[&[4, 1], &[], &[9, 2], &[6]]);
    assert_rows(digits().slice(s![..3, ..;-1]), &[&[1, 4, 1, 3], &[], &[2, 9, 5]]);
    assert_rows(digits().slice("::2, 2:0:-1"), &[&[4, 1], &[2, 9]]);
    assert_rows(digits().gather([3, 3]), &[&[6], &[6]]);
    assert_invalid(digits().get(s![4]), "4");
    assert_invalid(digits().get(s![.., 0]), "too short");

    let nested = ragged::constant([digits(), digits().slice(s![2..])?])?;
    assert_eq!(nested.ragged_rank(), 2);
    assert_rows(nested.slice(s![1, .., ..1]), &[&[5], &[6]]);
    assert_same(nested.slice(s![.., -1.., ..2])?.to_tensor(()), [[[6]], [[6]]]);
    Ok(())
}

#[test]
fn it_passes_through_a_traced_function() {
    let doubled_tails = tf::function(|x: RaggedTensor| x.with_flat_values(x.flat_values() * 2)?.slice(s![.., 2..]));
    assert_rows(doubled_tails.call(digits()), &[&[8, 2], &[], &[4], &[]]);
}
