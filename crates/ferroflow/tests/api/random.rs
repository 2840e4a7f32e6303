//! `tf::random`.

use ferroflow::random::{self, Normal, Uniform};
use ferroflow::{self as tf, Result, math};

use crate::support::{assert_invalid, assert_same, numbers};

#[track_caller]
fn assert_moments(sample: Result<tf::Tensor>, mean: f64, stddev: f64) {
    let sample = tf::cast(sample, tf::float64).unwrap();
    let found = numbers((tf::reduce_mean(&sample, ()), math::reduce_std(&sample, ())));
    assert!((found[0] - mean).abs() < 0.03 * stddev && (found[1] / stddev - 1.0).abs() < 0.03, "{found:?}");
}

#[test]
fn a_seed_repeats_the_same_draws_eagerly_and_traced() -> Result<()> {
    let draw = || Ok((random::uniform([3], ())?, random::uniform([3], ())?));
    random::set_seed(5);
    let eager = [draw()?, draw()?];
    assert_ne!(numbers(&eager[0].0), numbers(&eager[0].1));
    let traced = tf::function(draw);
    random::set_seed(5);
    eager.into_iter().for_each(|expected| assert_same(traced.call(()), expected));
    Ok(())
}

#[test]
fn an_op_seed_has_a_stream_of_its_own() -> Result<()> {
    random::set_seed(1);
    let alone = random::normal([4], Normal::new().seed(9))?;
    random::set_seed(1);
    random::normal([4], ())?;
    assert_same(random::normal([4], Normal::new().seed(9)), &alone);
    assert_ne!(numbers(random::normal([4], Normal::new().seed(9))), numbers(alone));
    Ok(())
}

#[test]
fn distributions_have_their_moments() {
    random::set_seed(2);
    for dtype in [tf::float16, tf::float32, tf::float64] {
        assert_moments(random::uniform([20_000], Uniform::new().minval(-1).maxval(3).dtype(dtype)), 1.0, 1.1547);
        assert_moments(random::normal([20_001], Normal::new().mean(5).stddev(2).dtype(dtype)), 5.0, 2.0);
        assert_moments(random::truncated_normal([20_001], dtype), 0.0, 0.8796);
    }
    assert_moments(random::uniform([20_000], Uniform::new().minval(1).maxval(7).dtype(tf::int64)), 3.5, 1.7078);
    assert_moments(random::categorical(math::log([[1f32, 0., 3.]]), 20_000, ()), 1.5, 0.866);
    assert_invalid(random::uniform([1], tf::int32), "maxval");
}

#[test]
fn a_shuffle_is_a_permutation() -> Result<()> {
    random::set_seed(3);
    let shuffled = random::shuffle(tf::range(50), ())?;
    assert_ne!(numbers(&shuffled), numbers(tf::range(50)));
    assert_same(tf::sort(shuffled, ()), tf::range(50));
    Ok(())
}
