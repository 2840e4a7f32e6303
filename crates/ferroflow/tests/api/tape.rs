//! `GradientTape`, and the gradient rules that users write.

use ferroflow::{self as tf, DType, ErrorKind, GradientOptions, GradientTape, Result, Tensor, Variable};

use crate::support::{assert_close, assert_fails, assert_invalid};

#[test]
fn only_a_persistent_tape_gives_a_second_gradient() -> Result<()> {
    let x = Variable::new(3f32)?;
    let (once, often) = (GradientTape::new(), GradientTape::new().persistent(true));
    let square = tf::square(&x)?;
    let fourth = tf::square(&square)?;
    assert_close(once.gradient(&fourth, &x), 108);
    assert_fails(once.gradient(&square, &x), ErrorKind::FailedPrecondition, "persistent");
    assert_close(often.gradient(&fourth, &x), 108);
    assert_close(often.gradient(&square, &x), 6);
    assert_close(often.gradient(&fourth, &square), 18);
    Ok(())
}

#[test]
fn nested_tapes_give_third_derivatives() -> Result<()> {
    let x = Variable::new(2f64)?;
    let tapes = [(); 3].map(|()| GradientTape::new());
    let mut y = tf::pow(&x, 4)?;
    for (tape, expected) in tapes.iter().rev().zip([32, 48, 48]) {
        y = tape.gradient(&y, &x)?.to_tensor()?;
        assert_close(&y, expected);
    }
    Ok(())
}

#[test]
fn constants_and_frozen_variables_need_watching() -> Result<()> {
    let (watched, unwatched) = (tf::constant(2f32)?, tf::constant(3f32)?);
    let frozen = Variable::with_options(5f32, tf::VariableOptions::new().trainable(false))?;
    let tape = GradientTape::new().persistent(true);
    tape.watch(&watched)?;
    let y = (&watched * &unwatched * &frozen).eval()?;
    let gradients = tape.gradient(&y, (&watched, &unwatched, &frozen))?;
    assert_close(gradients.0, 15);
    assert!(gradients.1.is_none() && gradients.2.is_none());
    assert_close(tape.gradient_with(&y, &frozen, tf::UnconnectedGradients::Zero), 0);
    assert_invalid(tape.watch(tf::constant(1)?), "int32");
    Ok(())
}

#[test]
fn a_tape_can_ignore_the_variables_that_it_was_not_given() -> Result<()> {
    let (a, b) = (Variable::new(2f32)?, Variable::new(3f32)?);
    let tape = GradientTape::new().watch_accessed_variables(false);
    tape.watch(&a)?;
    let product = (&a * &b).eval()?;
    assert_eq!(tape.watched_variables(), std::slice::from_ref(&a));
    let [da, db] = tape.gradient(product, [&a, &b])?;
    assert_close(da, 3);
    assert!(db.is_none());
    Ok(())
}

#[test]
fn paused_and_stopped_paths_carry_no_gradient() -> Result<()> {
    let x = Variable::new(3f32)?;
    let (outer, tape) = (GradientTape::new(), GradientTape::new());
    let unseen = tape.stop_recording(|| tf::square(&x))?;
    let y = (unseen * &x + tf::stop_gradient(&x * 100)).eval()?;
    assert_close(tape.gradient(&y, &x), 9);
    assert_close(outer.gradient(&y, &x), 27);
    Ok(())
}

#[test]
fn output_gradients_weigh_several_targets() -> Result<()> {
    let x = Variable::new([1f32, 2.])?;
    let tape = GradientTape::new().persistent(true);
    let targets = (tf::square(&x)?, tf::reduce_sum(&x, ())?);
    let weights = GradientOptions::new().output_gradients((tf::constant([1f32, 10.]), tf::constant(0.5f32)));
    assert_close(tape.gradient_with(targets.clone(), &x, weights), [2.5, 40.5]);
    let too_few = GradientOptions::new().output_gradients(tf::constant(1f32));
    assert_invalid(tape.gradient_with(targets, &x, too_few), "output_gradients");
    Ok(())
}

#[test]
fn a_gradient_uses_the_value_that_was_read() -> Result<()> {
    let x = Variable::new([3f32, 4.])?;
    let tape = GradientTape::new();
    let y = tf::square(&x)?;
    x.assign_add([100f32, 100.])?;
    assert_close(tape.gradient(y, &x), [6, 8]);
    Ok(())
}

fn clip_gradient(x: &Tensor, limit: &Tensor) -> Result<Tensor> {
    tf::custom_gradient(x, |x: Tensor| {
        let limit = tf::identity(limit)?;
        Ok((x, move |upstream: Tensor| tf::clip_by_value(upstream, -&limit, &limit)))
    })
}

#[test]
fn a_custom_gradient_replaces_the_real_one_eagerly_and_traced() -> Result<()> {
    let (x, limit) = (tf::constant([1f32, -5.])?, tf::constant(4f32)?);
    let traced = tf::function(|x: Tensor, limit: Tensor| clip_gradient(&x, &limit));
    let tape = GradientTape::new().persistent(true);
    tape.watch(&x)?;
    let losses = [tf::square(clip_gradient(&x, &limit))?, tf::square(traced.call((&x, &limit)))?];
    losses.iter().for_each(|loss| assert_close(tape.gradient(loss, &x), [2, -4]));
    Ok(())
}

#[test]
fn a_custom_gradient_is_checked() -> Result<()> {
    let (x, weight) = (Variable::new([1f32, 2.])?, Variable::new(2f32)?);
    let tape = GradientTape::new();
    let hides_a_weight = tf::custom_gradient(&x, |x: Tensor| Ok(((x * &weight).eval()?, |dy: Tensor| Ok(dy))));
    assert_invalid(hides_a_weight, "trainable variable");
    let y = tf::custom_gradient(&x, |x: Tensor| Ok((x, |dy: Tensor| tf::reduce_sum(dy, ()))))?;
    assert_invalid(tape.gradient(y, &x), "(2,)");
    Ok(())
}

#[test]
fn jacobians_have_the_shapes_of_target_and_source() -> Result<()> {
    let x = Variable::new([[1f32, 2.], [3., 4.]])?;
    let tape = GradientTape::new().persistent(true);
    let (y, sums) = (tf::square(&x)?, tf::reduce_sum(&x * &x, 1)?);
    assert_close(tape.jacobian(&sums, &x), [[[2, 4], [0, 0]], [[0, 0], [6, 8]]]);
    assert_close(tape.batch_jacobian(&y, &x), [[[2, 0], [0, 4]], [[6, 0], [0, 8]]]);
    assert_invalid(tape.batch_jacobian(&sums, &x), "rank 2");
    Ok(())
}

#[test]
fn the_jacobian_of_a_gradient_is_the_hessian() -> Result<()> {
    let x = Variable::new([2f64, 3.])?;
    let (outer, inner) = (GradientTape::new(), GradientTape::new());
    let gradient = inner.gradient(tf::square(x.slice("0"))? * x.slice("1"), &x)?;
    assert_close(outer.jacobian(gradient, &x), [[6, 4], [4, 0]]);
    Ok(())
}

#[test]
fn gathers_give_sparse_gradients_until_a_dense_one_joins() -> Result<()> {
    let table = Variable::new(tf::ones([4, 2], ()))?;
    let tape = GradientTape::new().persistent(true);
    let picked = (tf::reduce_sum(table.sparse_read([3, 1])? * 2, ())
        + (tf::reduce_sum(tf::gather(&table, [3], ()), ())? * 1))
        .eval()?;
    let mixed = (&picked + tf::reduce_sum(&table, ())).eval()?;
    let sparse = tape.gradient(&picked, &table)?;
    assert_eq!(sparse.as_indexed_slices().unwrap().values().shape(), [3, 2]);
    assert_close(sparse, [[0, 0], [2, 2], [0, 0], [3, 3]]);
    let dense = tape.gradient(&mixed, &table)?;
    assert!(dense.as_indexed_slices().is_none());
    assert_close(dense, [[1, 1], [3, 3], [1, 1], [4, 4]]);
    Ok(())
}

#[test]
fn a_registered_gradient_reads_its_eager_operation() -> Result<()> {
    tf::register_gradient("SlopeEverywhere", |operation, upstream| {
        assert_eq!(operation.as_eager().unwrap().inputs()[0].item::<f32>()?, 2.0);
        Ok(vec![(&upstream[0] * operation.get_attr::<f32>("alpha")?).eval()?.into()])
    })?;
    let x = Variable::new(2f32)?;
    let tape = GradientTape::new();
    let overridden = tf::gradient_override_map([("LeakyRelu", "SlopeEverywhere")], || tf::nn::leaky_relu(&x, 0.25))?;
    assert_close(tape.gradient(overridden + tf::nn::leaky_relu(&x, 0.25), &x), 1.25);
    assert_fails(tf::register_gradient("Relu", |_, _| Ok(vec![])), ErrorKind::AlreadyExists, "Relu");
    assert_fails(tf::gradient_override_map([("Relu", "Nothing")], || Ok(())), ErrorKind::NotFound, "Nothing");
    Ok(())
}

#[test]
fn an_eager_operation_has_every_kind_of_attribute() -> Result<()> {
    let (x, filter) = (tf::ones([1, 3, 3, 1], ())?, tf::ones([2, 2, 1, 1], ())?);
    let tape = GradientTape::new();
    tape.watch(&x)?;
    let call = tf::raw_ops::op("Conv2D").inputs([&x, &filter]).attr("strides", [1, 2, 2, 1]);
    let y = tf::ensure_shape(call.attr("padding", "VALID").output(), [-1, 1, 1, 1])?;
    tf::identity_n((tf::stack([&y, &y, &y], -1), tf::constant(1)))?;

    let [conv, check, pack, identity] = &tape.operations()[..] else { panic!("{:?}", tape.operations()) };
    assert_eq!(conv.to_string(), "<tf.EagerOperation 'Conv2D'>");
    assert_eq!(conv.skip_input_indices(), [1]);
    assert_close(&conv.outputs()[0], [[[[4]]]]);
    assert_eq!(conv.get_attr::<Vec<i64>>("strides")?, [1, 2, 2, 1]);
    assert_eq!(conv.get_attr::<Vec<i32>>("dilations")?, [1; 4]);
    assert_eq!(conv.get_attr::<String>("data_format")?, "NHWC");
    assert_eq!(check.get_attr::<tf::TensorShape>("shape")?.to_string(), "(None, 1, 1, 1)");
    assert_eq!((pack.get_attr::<usize>("N")?, pack.get_attr::<i64>("axis")?), (3, -1));
    assert_eq!(identity.get_attr::<Vec<DType>>("T")?, [tf::float32, tf::int32]);
    assert_invalid(conv.get_attr::<bool>("padding"), "string");
    assert_invalid(conv.get_attr::<bool>("stride"), "strides");
    Ok(())
}

#[test]
fn a_chain_of_a_million_ops_is_walked_and_dropped_without_recursion() -> Result<()> {
    let x = tf::constant(1f32)?;
    let (tape, idle) = (GradientTape::new(), GradientTape::new());
    tape.watch(&x)?;
    idle.watch(&x)?;
    let y = (0..1_000_000).try_fold(x.clone(), |y, _| tf::identity(y))?;
    assert_close(tape.gradient(y * 3, &x), 3);
    Ok(())
}

#[test]
fn a_tape_does_not_see_other_threads() -> Result<()> {
    let x = Variable::new(3f32)?;
    let tape = GradientTape::new();
    let elsewhere = std::thread::scope(|scope| scope.spawn(|| tf::square(&x)).join().unwrap())?;
    assert_close(tape.gradient(elsewhere * &x, &x), 9);
    Ok(())
}

#[test]
fn a_prevented_gradient_is_an_error() -> Result<()> {
    let x = Variable::new(3f32)?;
    let tape = GradientTape::new();
    let y = tf::raw_ops::op("PreventGradient").input(&x).attr("message", "no way back").output()?;
    assert_fails(tape.gradient(y, &x), ErrorKind::NotFound, "no way back");
    Ok(())
}

#[test]
fn a_persistent_tape_goes_on_recording() -> Result<()> {
    let x = Variable::new(2f32)?;
    let tape = GradientTape::new().persistent(true);
    let slope = tape.gradient(&x * &x * &x, &x)?;
    assert_close(tape.gradient(&slope, &x)?, 12.);
    assert_close(tape.gradient(&x * 5, &x)?, 5.);
    tape.stop();
    assert!(tape.gradient(&x * 5, &x)?.is_none());
    Ok(())
}

#[test]
fn a_gathers_gradient_is_clipped_row_by_row() -> Result<()> {
    let table = Variable::new([[1f32], [1.]])?;
    let tape = GradientTape::new();
    let gradient = tape.gradient(tf::gather(&table, [0, 0], ())? * [[3f32], [4.]], &table)?;
    assert_close(tf::clip_by_value(&gradient, -1, 1), [[2.], [0.]]);
    assert_close(tf::clip_by_norm(&gradient, 1, ()), [[1.4], [0.]]);
    Ok(())
}

#[test]
fn a_norm_has_its_second_derivative_where_an_element_is_zero() -> Result<()> {
    let x = Variable::new([0f32, 3., 4.])?;
    let (outer, inner) = (GradientTape::new(), GradientTape::new());
    let slope = inner.gradient(tf::norm(&x, ()), &x)?;
    assert_close(outer.jacobian(slope, &x)?, [[0.2, 0., 0.], [0., 0.128, -0.096], [0., -0.096, 0.072]]);
    Ok(())
}
