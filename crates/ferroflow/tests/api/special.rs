//! `tf::bitwise`, the gamma functions, and CTC decoding.

use ferroflow::{self as tf, Result, bitwise, math};

use crate::support::{assert_close, assert_invalid, assert_same};

#[test]
fn bitwise_functions() {
    assert_same(bitwise::bitwise_and([12, -1], 10), [8, 10]);
    assert_same(bitwise::bitwise_or([12u8], 10), [14u8]);
    assert_same(bitwise::bitwise_xor([12i64], 10), [6i64]);
    assert_same(bitwise::invert([0u8, 5]), [255u8, 250]);
    assert_same(bitwise::left_shift(1, [3, -1, 99]), [8, 1, i32::MIN]);
    assert_same(bitwise::right_shift([-8, 8], 2), [-2, 2]);
    assert_invalid(bitwise::invert(1.0), "float64");
}

#[test]
fn gamma_functions() {
    assert_close(math::lgamma([1., 5.]), [0., 24f64.ln()]);
    assert_close(math::digamma(1.0), -0.5772156649);
    assert_close(math::polygamma(1, 1.0), std::f64::consts::PI.powi(2) / 6.0);
}

#[test]
fn greedy_ctc_decoding_merges_repeats_and_drops_blanks() -> Result<()> {
    let logits = tf::one_hot([[0], [0], [2], [0], [1], [1]], 3, ());
    let (labels, score) = tf::nn::ctc_greedy_decoder(logits, [5], ())?;
    assert_same(tf::sparse::to_dense(&labels, ()), [[0i64, 0, 1]]);
    assert_close(score, [[-5]]);
    Ok(())
}
