//! Wrong arguments are errors that name the op and what it got.

use ferroflow::{self as tf, ErrorKind, Result, Tensor, s};

use crate::support::{assert_fails, assert_invalid, assert_same};

#[test]
fn wrong_shapes_dtypes_axes_and_indices() -> Result<()> {
    let x = tf::ones([2, 3], ())?;
    assert_invalid(x.matmul(&x), "float32 (2, 3), float32 (2, 3)");
    assert_invalid((&x + [1f32, 2.]).eval(), "AddV2");
    assert_invalid((&x * [1, 2, 3]).eval(), "int32");
    assert_invalid(tf::add([1, 2], 0.5), "0.5");
    assert_invalid(tf::add([1u8], 256), "256");
    assert_invalid(tf::sqrt(["text"]), "string");
    assert_invalid(tf::reduce_sum(&x, 2), "axis 2");
    assert_invalid(tf::reshape(&x, [4, -1]), "Reshape");
    assert_invalid(tf::transpose(&x, [0, 0]), "Transpose");
    assert_invalid(tf::gather(&x, [-1], ()), "index -1");
    assert_invalid(x.slice(s![0, 0, 0]), "StridedSlice");
    assert_invalid(x.slice("1:x"), "x");
    assert_invalid(x.to_vec::<f64>(), "float64");
    assert_invalid(tf::constant(vec![vec![1], vec![2, 3]]), "differ in length");
    assert_invalid(Tensor::from_vec(vec![1, 2, 3], [2, 2]), "(2, 2)");
    assert_fails(tf::raw_ops::op("NoSuchOp").outputs(), ErrorKind::Unimplemented, "NoSuchOp");
    Ok(())
}

#[test]
fn an_error_points_at_the_callers_line() {
    let (error, line) = (tf::reshape([1, 2], [3]).unwrap_err(), line!());
    assert_eq!(error.location().map(|at| (at.file(), at.line())), Some((file!(), line)));
}

#[test]
fn integer_division_by_zero_is_an_error_and_overflow_wraps() {
    assert_invalid(tf::math::floordiv([1, 2], [1, 0]), "zero");
    assert_invalid(tf::math::floormod([1i64], 0), "zero");
    assert_invalid(tf::truncatediv([1u8], 0), "zero");
    assert_invalid(tf::pow([2], -1), "negative");
    assert_same(tf::math::floordiv([i32::MIN], -1), [i32::MIN]);
    assert_same(tf::abs([i8::MIN]), [i8::MIN]);
    assert_same(tf::reduce_sum([i32::MAX, 1], ()), i32::MIN);
}

#[test]
fn an_allocation_too_large_to_make_is_an_error() {
    let huge = 1i64 << 60;
    let calls = [
        tf::zeros([huge], ()),
        tf::zeros([huge, huge, 0], ()),
        tf::fill([huge], "text"),
        tf::range(huge),
        tf::tile([1, 2], [huge]),
        tf::broadcast_to(1, [huge, huge]),
        tf::pad([1], [[huge, huge]], ()),
        tf::random::normal([huge], ()),
        tf::math::unsorted_segment_sum([1], [0], huge),
    ];
    calls.into_iter().for_each(|call| assert_fails(call, ErrorKind::ResourceExhausted, "allocate"));
}
