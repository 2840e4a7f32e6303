//! `tf::random`.

use ferroflow::random::{self, Normal, Uniform};
use ferroflow::{self as tf, Result, math};

use crate::support::{assert_close, assert_invalid, assert_same, numbers};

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

#[test]
fn stateless_values_are_tensorflows() {
    let seed = [1, 2];
    assert_close(random::stateless_uniform([3], seed, ()), [0.84406, 0.192045, 0.996223]);
    assert_same(random::stateless_uniform([3], seed, Uniform::from(tf::int32).minval(-5).maxval(50)), [10, 44, 29]);
    assert_close(random::stateless_normal([3], seed, Normal::new().mean(1).stddev(2)), [2.08822, 1.414761, 1.147129]);
    let truncated = [0.54411, 0.20738, 0.073564, 0.046435, 0.168206, -1.685033];
    assert_close(random::stateless_truncated_normal([6], seed, ()), truncated);
    assert_same(random::stateless_categorical([[0f32, 1., 0.]], 6, seed), [[1i64, 2, 0, 2, 1, 1]]);
    assert_same(random::stateless_shuffle(tf::range(5), seed), [0, 2, 1, 4, 3]);
    assert_invalid(random::stateless_normal([3], 1, ()), "seed");
}

#[test]
fn a_generator_gives_tensorflows_stream_eagerly_and_traced() -> Result<()> {
    let generator = random::Generator::from_seed(7)?;
    assert_close(generator.normal([2], ()), [-1.32404, 0.287857]);
    assert_close(tf::function(|| generator.uniform([2], ())).call(()), [0.321159, 0.453825]);
    assert_close(generator.truncated_normal([2], ()), [-0.496954, 1.352955]);
    assert_same(generator.state(), [1543i64, 0, 0]);
    assert_close(generator.split(2)?[1].normal([2], ()), [1.229066, 0.193673]);
    generator.reset_from_seed(7)?;
    assert_close(generator.normal([2], ()), [-1.32404, 0.287857]);
    Ok(())
}

#[test]
fn gamma_and_poisson_have_their_moments() -> Result<()> {
    random::set_seed(4);
    assert_moments(random::gamma([20_000], 9, random::Gamma::new().beta(2)), 4.5, 1.5);
    assert_moments(random::gamma([40_000], 0.49, ()), 0.49, 0.7);
    assert_moments(random::poisson([20_000], 4, ()), 4.0, 2.0);
    assert_moments(random::poisson([20_000], 400, tf::int64), 400.0, 20.0);
    assert_eq!(random::gamma([5], [1f32, 2.], ())?.shape(), [5, 2]);
    assert_invalid(random::poisson([1], -1, ()), "negative");
    Ok(())
}

#[test]
fn a_normal_distribution_as_a_value() -> Result<()> {
    random::set_seed(6);
    let normal = random::distributions::Normal::new(1.0, 2.0)?;
    assert_moments(normal.sample([20_000], ()), 1.0, 2.0);
    assert_close((normal.mean(), normal.stddev(), normal.entropy()), [1., 2., 2.112086]);
    assert_close((normal.prob(3), normal.log_prob(3), normal.cdf(3)), [0.120985, -2.112086, 0.841345]);
    Ok(())
}

/// The corner of a seeded crop of a picture whose pixels all differ.
fn crop() -> Result<tf::Tensor> {
    tf::reshape(tf::image::random_crop(tf::range(10_000), [1], 42), ())
}

/// Asserts that each pair is of equal values, and that the pairs are not all the same.
#[track_caller]
fn assert_in_step(pairs: impl IntoIterator<Item = Result<(tf::Tensor, tf::Tensor)>>) {
    let pairs: Vec<_> = pairs.into_iter().map(Result::unwrap).map(|(a, b)| (numbers(a), numbers(b))).collect();
    assert!(pairs.iter().all(|(a, b)| a == b) && pairs.iter().any(|pair| *pair != pairs[0]), "{pairs:?}");
}

#[test]
fn traced_ops_with_one_seed_draw_alike() {
    let both = tf::function(|| Ok((crop()?, crop()?)));
    assert_in_step((0..4).map(|_| both.call(())));
    let (picture, mask) = (tf::function(crop), tf::function(crop));
    assert_in_step((0..4).map(|_| Ok((picture.call(())?, mask.call(())?))));
    let nested = tf::function(|| Ok((picture.call(())?, picture.call(())?)));
    assert_in_step((0..4).map(|_| nested.call(())));
}

#[test]
fn ops_with_one_seed_draw_alike_in_a_dataset() -> Result<()> {
    let (four, traced) = (tf::data::Dataset::range(4)?, tf::function(crop));
    assert_in_step(four.map(|_: tf::Tensor| Ok((crop()?, crop()?)), 2).iter_as());
    assert_in_step(four.map(move |_: tf::Tensor| Ok((traced.call(())?, traced.call(())?)), ()).iter_as());
    let [pictures, masks] = [(); 2].map(|()| four.map(|_: tf::Tensor| crop(), ()));
    pictures.iter().next().transpose()?;
    assert_in_step(tf::data::Dataset::zip([&pictures, &masks]).iter_as());
    Ok(())
}

#[test]
fn a_seeded_op_in_a_loop_draws_anew_each_round() -> Result<()> {
    let crops = |rows: &tf::Tensor| {
        tf::map_fn(|row: tf::Tensor| tf::cond(row.greater(-1), crop, crop), rows).and_then(|all| tf::unstack(all, 0))
    };
    let twice = move |rows: tf::Tensor| Ok((crops(&rows)?, crops(&rows)?));
    let in_dataset = tf::data::Dataset::from_tensors(tf::range(4))?.map(twice, ()).iter_as().next().unwrap();
    for (pictures, masks) in [tf::function(twice).call(tf::range(4))?, in_dataset?] {
        assert_in_step(pictures.into_iter().zip(masks).map(Ok));
    }
    Ok(())
}

#[test]
fn eager_ops_of_different_kinds_do_not_share_a_seeds_stream() -> Result<()> {
    random::set_seed(1);
    let alone = random::uniform([4], Uniform::new().seed(9))?;
    random::set_seed(1);
    random::normal([4], Normal::new().seed(9))?;
    assert_same(random::uniform([4], Uniform::new().seed(9)), alone);
    Ok(())
}

#[test]
fn numpy_has_a_stream_of_its_own() -> Result<()> {
    use tf::np;
    random::set_seed(1);
    let ours = random::uniform([4], tf::float64)?;
    np::random::seed(2);
    let numpys = np::random::rand([4])?;

    random::set_seed(1);
    np::random::seed(2);
    assert_same(random::uniform([4], tf::float64), &ours);
    random::set_seed(1);
    assert_same(np::random::rand([4]), numpys);
    assert_same(random::uniform([4], tf::float64), ours);

    let seeding = tf::data::Dataset::from_generator(|| {
        np::random::seed(3);
        (0..2).map(|_| np::random::rand([1]))
    });
    assert_eq!(crate::data::shown(&seeding), crate::data::shown(&seeding));
    Ok(())
}

#[test]
fn gamma_values_are_never_zero() {
    let least = tf::reduce_min(random::gamma([1000], 0.01, ()), ());
    assert_same(least, f32::MIN_POSITIVE);
}
