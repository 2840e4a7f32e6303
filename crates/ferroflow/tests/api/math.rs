//! The functions of `tf::math`, `tf::nn` and `tf::linalg` that no larger test covers, on values that can be checked by hand.

use std::f64::consts::{E, FRAC_PI_2, FRAC_PI_4, LN_2, PI};

use ferroflow::{self as tf, Result, linalg, math, nn};

use crate::support::{assert_close, assert_same, numbers};

const SQUARE: [[f64; 2]; 2] = [[1., 2.], [3., 4.]];

#[test]
fn element_by_element() {
    assert_same(math::add_n([[1, 2], [10, 20], [100, 200]]), [111, 222]);
    assert_close(math::multiply_no_nan([f64::NAN, 2.], [0., 3.]), [0, 6]);
    assert_close(math::divide_no_nan([1., 6.], [0., 3.]), [0, 2]);
    assert_same(math::truediv(1, 2), 0.5);
    assert_close(math::realdiv(1., 4.), 0.25);
    assert_close(math::scalar_mul(2, [1., 3.]), [2, 6]);
    assert_close((math::reciprocal(4.), math::rsqrt(4.)), [0.25, 0.5]);
    assert_close(
        (math::asin(1.), math::acos(-1.), math::atan(1.), math::atan2(1., 0.)),
        [FRAC_PI_2, PI, FRAC_PI_4, FRAC_PI_2],
    );
    assert_close((math::asinh(0.75), math::acosh(1.25), math::atanh(0.6)), [LN_2; 3]);
    assert_close((math::erf(1.), math::softplus(0.)), [0.842_700_79, LN_2]);
    assert_close(math::angle(math::complex(1., 1.)), FRAC_PI_4);
    assert_same(math::is_inf([f64::NEG_INFINITY, f64::NAN]), [true, false]);
}

#[test]
fn reductions() {
    assert_close(math::reduce_prod(SQUARE, 0), [3, 8]);
    assert_close(math::reduce_max(SQUARE, 1), [2, 4]);
    assert_close(math::reduce_min(SQUARE, 0), [1, 2]);
    assert_close(math::reduce_variance(SQUARE, ()), 1.25);
    assert_close(math::reduce_logsumexp([1000., 1000.], ()).and_then(|sum| (sum - 1000).eval()), LN_2);
    assert_close(math::reduce_euclidean_norm([3., 4.], ()), 5);
    assert_same((math::reduce_any([true, false], ()), math::reduce_all([true, false], ())), [true, false]);
    assert_same(math::count_nonzero([0, 5, 7], ()), 2i64);
}

#[test]
fn segments_and_ranks() {
    let (data, ids) = ([1., 3., 8.], [0, 0, 1]);
    let reduced = (math::segment_sum(data, ids), math::segment_mean(data, ids), math::segment_max(data, ids));
    assert_close(reduced, [[4, 8], [2, 8], [3, 8]]);
    assert_same(math::invert_permutation([2, 0, 1]), [1, 2, 0]);
    assert_same(math::in_top_k([0, 1], [[0.1f32, 0.9], [0.2, 0.8]], 1), [false, true]);
    assert_same(math::confusion_matrix([0, 1, 1], [0, 0, 1], ()), [[1, 0], [1, 1]]);
}

#[test]
fn activations_and_losses() {
    assert_close((nn::elu(-1.), nn::selu(1.), nn::swish(1.)), [1. / E - 1., 1.050_700_99, E / (1. + E)]);
    assert_close(nn::log_softmax([5., 5.], ()), [-LN_2; 2]);
    assert_close(nn::l2_loss([3., 4.]), 12.5);
    assert_close(nn::l2_normalize([3., 4.], ()), [0.6, 0.8]);
    assert_close(nn::zero_fraction([0, 1, 2, 3]), 0.25);
    let (logits, loss) = ([[0., 3f64.ln()]], [4f64.ln()]);
    assert_close(nn::sigmoid_cross_entropy_with_logits([[1., 0.]], logits), [[LN_2, loss[0]]]);
    assert_close(nn::softmax_cross_entropy_with_logits([[1., 0.]], logits), loss);
    assert_close(nn::sparse_softmax_cross_entropy_with_logits([0], logits), loss);
}

#[test]
fn windows_and_lookups() -> Result<()> {
    let (image, ones) = (tf::reshape([1f32, 2., 3., 4.], [1, 2, 2, 1])?, |shape: &[usize]| tf::ones(shape, ()));
    assert_close(nn::conv1d([[[1f32], [2.], [4.]]], ones(&[2, 1, 1]), 1, "VALID", ()), [[[3], [6]]]);
    assert_close(nn::conv3d(ones(&[1, 2, 2, 2, 1]), ones(&[2, 2, 2, 1, 1]), 1, "VALID", ()), [[[[[8]]]]]);
    assert_close(
        nn::conv2d_transpose([[[[2f32]]]], tf::reshape(&image, [2, 2, 1, 1]), [1, 2, 2, 1], 2, "VALID", ()),
        &image * 2,
    );
    assert_close(nn::avg_pool(&image, 2, 2, "VALID", ()), [[[[2.5]]]]);
    assert_close(nn::lrn([[[[2f32, 2., 4.]]]], ()), [[[[0.4, 0.4, 0.8]]]]);
    assert_close(nn::embedding_lookup(SQUARE, [1, 1, 0], ()), [[3, 4], [3, 4], [1, 2]]);

    let kept = numbers(nn::dropout(ones(&[4000]), 0.75, nn::Dropout::new().seed(1)));
    assert!(kept.iter().all(|value| [0., 4.].contains(value)));
    assert!((3500. ..4500.).contains(&kept.iter().sum::<f64>()));
    Ok(())
}

#[test]
fn products_and_parts_of_matrices() -> Result<()> {
    assert_close(linalg::matmul([SQUARE; 2], [[[1.], [0.]], [[0.], [1.]]], ()), [[[1], [3]], [[2], [4]]]);
    assert_close(linalg::tensordot(SQUARE, SQUARE, 2), 30);
    assert_close(linalg::matvec(SQUARE, [1., 1.], ()), [3, 7]);
    assert_close(linalg::matrix_transpose([SQUARE]), [[[1, 3], [2, 4]]]);
    assert_close(linalg::band_part(SQUARE, -1, 0), [[1, 0], [3, 4]]);
    assert_close(linalg::global_norm([tf::constant([3.])?, tf::constant([[4.]])?]), 5);
    Ok(())
}

#[test]
fn arithmetic_and_rounding() {
    assert_close((math::subtract(5., 2.), math::maximum(5., 2.), math::minimum(5., 2.)), [3, 5, 2]);
    assert_same(math::divide(1, 4), 0.25);
    assert_close((math::expm1(LN_2), math::log1p(E - 1.), math::cos(PI), math::tan(FRAC_PI_4)), [1, 1, -1, 1]);
    assert_close((math::sinh(LN_2), math::cosh(LN_2)), [0.75, 1.25]);
    assert_close((math::sign(-1.5), math::ceil(-1.5), math::floor(-1.5)), [-1, -1, -2]);
    assert_close(math::imag(math::conj(math::complex(1., 2.))), -2);
}

#[test]
fn comparisons_and_logic() {
    let (x, a, b) = ([1, 2, 3], [true, true, false], [true, false, false]);
    assert_same((math::equal(x, 2), math::not_equal(x, 2)), [[false, true, false], [true, false, true]]);
    assert_same((math::less(x, 2), math::less_equal(x, 2), math::greater_equal(x, 2)), [b, a, [false, true, true]]);
    assert_same(
        (math::logical_or(a, b), math::logical_xor(a, b), math::logical_not(b)),
        [a, [false, true, false], [false, true, true]],
    );
    let odd = [f64::NAN, f64::INFINITY, 0.];
    assert_same((math::is_nan(odd), math::is_finite(odd)), [b, [false, false, true]]);
}

#[test]
fn scans_counts_and_extremes() -> Result<()> {
    let x = [2, 5, 1, 2];
    assert_same((math::argmax(x, ()), math::argmin(x, ())), [1i64, 2]);
    assert_same((math::cumsum(x, ()), math::cumprod(x, ())), [[2, 7, 8, 10], [2, 10, 10, 20]]);
    assert_same(math::bincount(x, ()), [0, 1, 2, 0, 0, 1]);
    assert_same(math::top_k(x, 2)?, [[5, 2], [1, 0]]);
    Ok(())
}

#[test]
fn functions_take_and_refuse_what_python_does() -> Result<()> {
    use crate::support::{assert_invalid, assert_same};
    assert_same(tf::math::bincount([1f32, 1., 2.], ()), [0, 2, 1]);
    assert_same(tf::nn::leaky_relu([-5, 5], ()), [-1f32, 5.]);
    assert_same(tf::range((0, tf::constant(2), 0.5)), [0f32, 0.5, 1., 1.5]);
    assert_same(tf::range((tf::constant(0), tf::constant(2i64))), [0i64, 1]);
    assert_same(tf::saturate_cast(tf::Complex::new(300f32, 0.), tf::uint8), 255u8);
    assert_same(tf::clip_by_norm([3f32, 4.], -1, ()), [0f32, 0.]);
    assert_invalid(tf::math::confusion_matrix([[1, 0], [0, 1]], [[0.8, 0.2], [0.2, 0.8]], ()), "argmax");
    Ok(())
}

#[test]
fn gelu_keeps_its_digits_far_below_zero() -> Result<()> {
    assert!((tf::nn::gelu(-10f64, ())?.item::<f64>()? / -7.619_853e-23 - 1.0).abs() < 1e-6);
    Ok(())
}

#[test]
fn a_noise_shape_takes_unknown_sizes_from_the_input() -> Result<()> {
    let dropped = tf::nn::dropout(tf::ones([9, 2], ()), 0.5, tf::nn::Dropout::new().noise_shape([-1, 1]))?;
    assert_close(dropped.slice(":, 0"), dropped.slice(":, 1"));
    Ok(())
}
