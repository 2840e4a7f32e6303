//! One plan serves all batch sizes and lengths, with one copy of the weights.

use ferroflow::profiler::profile;
use ferroflow::{self as tf, Result, Tensor, TensorSpec, nn, s};

use super::{noise, ops, ops_of, profiled_for_shapes};
use crate::support::{assert_close, assert_invalid};

fn count(profile: &tf::profiler::Profile, op: &str) -> usize {
    profile.events().iter().filter(|event| event.op() == op).count()
}

#[test]
fn new_sizes_need_no_compilation_and_no_shape_arithmetic() -> Result<()> {
    tf::random::set_seed(24);
    let (filter, kernel) = (noise([3, 4, 6])?, noise([6, 5])?);
    let model = |x: Tensor| {
        let y = nn::relu(nn::conv1d(x, &filter, 2, "SAME", ()))?;
        let shape = tf::shape(&y, ())?;
        let rows = tf::reshape(y, tf::stack([(shape.slice(s![0])? * shape.slice(s![1])).eval()?, tf::constant(6)?], 0));
        Ok((tf::tanh(tf::matmul(rows, &kernel, ()))? / tf::cast(shape.slice(s![1]), tf::float32)).eval()?.into())
    };
    let profiles =
        profiled_for_shapes(&[-1, -1, 4], &[&[2, 7, 4], &[3, 10, 4], &[1, 1, 4], &[9, 31, 4], &[4, 4, 4]], model);
    assert_eq!(Vec::from_iter(profiles.iter().map(|profile| profile.compilations())), [1, 1, 0, 0, 0]);
    assert_eq!(Vec::from_iter(profiles.iter().map(|profile| count(profile, "PackWeights"))), [2, 0, 0, 0, 0]);
    assert_eq!(ops_of(&profiles[3]), ops(["FusedConv2D", "FusedMatMul"]));
    Ok(())
}

#[test]
fn what_only_the_examples_had_in_common_is_not_assumed() {
    // The first two calls agree in that they are square, short and even.
    let shapes: [&[usize]; _] = [&[2, 2], &[4, 4], &[4, 6], &[9, 7], &[1, 12], &[0, 3], &[3, 0], &[12, 1]];
    profiled_for_shapes(&[-1, -1], &shapes, |x| {
        let width = tf::shape(&x, ())?.slice(s![1])?;
        let is_even = tf::equal(&width % 2, 0)?;
        let scaled = tf::cond(is_even, || (&x * 2 + 1).eval(), || tf::tanh(&x))?;
        Ok([tf::exp(scaled.slice(s![.., ..5])? * 0.5)?, tf::matmul(&x, tf::transpose(&scaled, [1, 0]), ())?].into())
    });
}

#[test]
fn a_size_that_does_not_fit_is_still_the_op_s_error() -> Result<()> {
    let spec = TensorSpec::new([-1, -1], tf::float32);
    let product = tf::function(|a: Tensor, b: Tensor| nn::relu(a.matmul(b))).input_signature([spec.clone(), spec]);
    let call = |a: [usize; 2], b: [usize; 2]| product.call((tf::ones(a, ())?, tf::ones(b, ())?));
    assert_close(call([1, 2], [2, 2]), [[2., 2.]]);
    assert_close(call([1, 3], [3, 2]), [[3., 3.]]);
    assert_invalid(call([1, 4], [5, 2]), "the inner sizes differ: 4 and 5");
    assert_close(call([1, 4], [4, 2]), [[4., 4.]]);
    Ok(())
}

#[test]
fn traces_share_their_weights_and_are_bounded() -> Result<()> {
    tf::random::set_seed(25);
    let (kernel, gain) = (noise([40, 30])?, noise([30])?);
    let layer = |x: Tensor| (x.matmul(&kernel) * &gain).eval();
    let traced = tf::function(layer);
    let packs = |sizes: std::ops::Range<usize>| {
        let call = |rows| assert_close(traced.call(tf::ones([rows, 40], ())), layer(tf::ones([rows, 40], ()).unwrap()));
        count(&profile(|| sizes.for_each(call)).1, "PackWeights")
    };
    assert_eq!(packs(1..51), 1);
    gain.assign_add(tf::ones([30], ()))?;
    assert_eq!((packs(40..51), traced.tracing_count()), (1, 50));
    assert_eq!((packs(1..2), traced.tracing_count()), (0, 51));
    Ok(())
}

#[test]
fn callers_that_miss_together_compile_once() -> Result<()> {
    let kernel = noise([8, 8])?;
    let deep = tf::function(|x: Tensor| (0..200).try_fold(x, |x, _| tf::tanh(x.matmul(&kernel))));
    let (function, start) =
        (deep.get_concrete_function([TensorSpec::new([-1, 8], tf::float32)])?, std::sync::Barrier::new(4));
    let call = || {
        start.wait();
        profile(|| function.call(tf::ones([2, 8], ())).unwrap()).1
    };
    let profiles = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(call)).map(|thread| thread.join().unwrap()));
    assert_eq!(profiles.iter().map(|profile| profile.compilations()).sum::<usize>(), 1);
    assert_eq!(profiles.iter().map(|profile| count(profile, "PackWeights")).sum::<usize>(), 1);
    Ok(())
}
