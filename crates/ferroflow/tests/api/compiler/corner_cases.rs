//! Programs that look like what the compiler rewrites, or that fail part of the way, still do what their ops do.

use ferroflow::raw_ops::op;
use ferroflow::{self as tf, Result, Tensor, TensorSpec, Tensors, Variable, math, nn};

use super::{noise, planned, profiled_for_shapes};
use crate::support::{assert_close, assert_same};

#[test]
fn a_value_is_not_confused_with_a_twin_that_only_gave_its_shape() -> Result<()> {
    tf::random::set_seed(30);
    let with_twin = |x: Tensor| {
        let shape = tf::shape(tf::sin(&x), ())?;
        Ok([tf::matmul(&x, tf::sin(&x), ())?, tf::einsum("abc,acd->abd", [x.clone(), tf::sin(&x)?])?, shape].into())
    };
    profiled_for_shapes(&[-1, 3, 3], &[&[2, 3, 3], &[4, 3, 3], &[1, 3, 3]], with_twin);
    Ok(())
}

#[test]
fn a_batch_norm_of_single_values_keeps_its_statistics() -> Result<()> {
    tf::random::set_seed(31);
    planned(&noise([1, 5, 1, 1])?, |x| {
        let training = nn::FusedBatchNorm::new().data_format("NCHW").is_training(true);
        let (y, mean, _) = nn::fused_batch_norm(x, tf::ones([5], ()), tf::zeros([5], ()), training)?;
        Ok([y, mean].into())
    });
    Ok(())
}

#[test]
fn an_assignment_before_a_failed_assertion_stays() -> Result<()> {
    let (before, after) = (Variable::new([0f32, 0.])?, Variable::new([0f32, 0.])?);
    let step = tf::function(|x: Tensor, is_fine: Tensor| {
        before.assign_add(&x * 2)?;
        tf::debugging::assert(is_fine, (), ())?;
        after.assign_add(&x * 3)?;
        Ok(x)
    });
    assert!(step.call((tf::constant([1f32, 2.])?, tf::constant(false)?)).is_err());
    assert_same(&before, [2f32, 4.]);
    assert_same(&after, [0f32, 0.]);
    Ok(())
}

#[test]
fn a_branch_that_is_not_taken_need_not_suit_the_shapes() -> Result<()> {
    let signature = [TensorSpec::new([-1], tf::float32), TensorSpec::new(tf::TensorShape::scalar(), tf::bool)];
    let choose = |x: Tensor, is_square: Tensor| {
        tf::cond(is_square, || tf::reduce_max(tf::reshape(&x, [2, 2]), ()), || tf::reduce_sum(&x, ()))
    };
    let traced = tf::function(choose).input_signature(signature);
    let x = tf::constant([1f32, 2., 3.])?;
    assert_close(traced.call((&x, tf::constant(false)?)), 6f32);
    assert!(traced.call((&x, tf::constant(true)?)).is_err());
    assert_close(traced.call((tf::constant([1f32, 2., 3., 4.])?, tf::constant(true)?)), 4f32);
    Ok(())
}

#[test]
fn a_loop_that_does_not_run_need_not_suit_the_shapes() -> Result<()> {
    let count_down = |x: Tensor| {
        let step = |left: Tensor| tf::subtract(left, tf::reduce_max(tf::reshape(&x, [2, 2]), ()));
        tf::while_loop(|left: &Tensor| left.greater(0), step, tf::reduce_sum(&x, ())?)
    };
    let traced = tf::function(count_down).input_signature([TensorSpec::new([-1], tf::float32)]);
    assert_close(traced.call(tf::constant([-1f32, -2., -3.])?), -6f32);
    assert!(traced.call(tf::constant([1f32, 2., 3.])?).is_err());
    Ok(())
}

#[test]
fn blocks_that_are_put_back_along_another_axis_are_no_dilation() -> Result<()> {
    tf::random::set_seed(32);
    let filter = noise([1, 2, 3, 3])?;
    planned(&noise([1, 8, 3])?, |x| {
        let batched = op("SpaceToBatchND").input(x).input([2]).input([[0, 0]]).output();
        let convolved = nn::conv2d(tf::expand_dims(batched, 1), &filter, 1, "VALID", ());
        Ok(op("BatchToSpaceND").input(convolved).input([2]).input([[0, 0]]).output()?.into())
    });
    Ok(())
}

#[test]
fn a_dilated_convolution_may_be_cropped_by_more_than_its_padding() -> Result<()> {
    tf::random::set_seed(33);
    let filter = noise([2, 3, 3])?;
    planned(&noise([1, 12, 3])?, |x| {
        let batched = op("SpaceToBatchND").input(x).input([2]).input([[1, 1]]).output();
        let convolved = nn::conv1d(batched, &filter, 1, "VALID", ());
        Ok(op("BatchToSpaceND").input(convolved).input([2]).input([[2, 3]]).output()?.into())
    });
    Ok(())
}

#[test]
fn a_pooling_s_gradient_may_have_another_window() -> Result<()> {
    tf::random::set_seed(34);
    let gradient = noise([1, 4, 4, 2])?;
    planned(&noise([1, 4, 4, 2])?, |x| {
        let pooling = |name, size: i32| {
            op(name).attr("ksize", [1, size, size, 1]).attr("strides", [1; 4]).attr("padding", "SAME")
        };
        let x = nn::relu(x - 0.6)?;
        let pooled = pooling("MaxPool", 3).input(&x).output();
        let unpooled = pooling("MaxPoolGrad", 1).input(&x).input(pooled).input(&gradient).output();
        Ok(op("ReluGrad").input(unpooled).input(x).output()?.into())
    });
    Ok(())
}

#[test]
fn causal_attention_takes_any_scale_masked_score_and_count_of_keys() -> Result<()> {
    tf::random::set_seed(35);
    for (queries, keys) in [(1, 5), (5, 1), (3, 9), (9, 3), (70, 150), (150, 70)] {
        let (x, memory) = (noise([2, queries, 4])?, noise([2, keys, 4])?);
        let padding = tf::greater(noise([2, 1, keys])?, 0.2)?;
        for (scale, masked_score, is_padded) in [(-0.5, 0., false), (0., -3., true), (2., -1e9, true), (1., 4., true)] {
            let used = planned(&x, |x| {
                let ones = tf::ones([queries, keys], tf::int32)?;
                let causal = tf::greater_equal(math::cumsum(&ones, 0), math::cumsum(&ones, 1))?;
                let mask = if is_padded { math::logical_and(causal, &padding)? } else { causal };
                let scores = tf::einsum("bqd,bkd->bqk", [x, memory.read_value()?])? * scale;
                let weights = nn::softmax(tf::where_(mask, scores, masked_score), ())?;
                Ok(tf::einsum("bqk,bkd->bqd", [weights, memory.read_value()?])?.into())
            });
            assert!(used.contains("FusedAttention"), "{used:?}");
        }
    }
    Ok(())
}

#[test]
fn convolutions_in_bands_may_have_bands_of_padding_alone() -> Result<()> {
    tf::random::set_seed(36);
    let padded = |x: Tensor, zeros: i32| tf::pad(x, [[0, 0], [zeros, zeros], [0, 0], [0, 0]], ());
    for (channels, multiplier, zeros) in
        [(4, 1, [9, 0, 0]), (16, 1, [0, 30, 0]), (3, 2, [5, 9, 20]), (16, 1, [0, 0, 30])]
    {
        let (wide, bias) = (noise([1, 1, 2, channels])?, noise([channels])?);
        let (taps, narrow) = (noise([3, 3, channels, multiplier])?, noise([1, 1, channels * multiplier, 2])?);
        let block = |x: Tensor| {
            let y = nn::relu6(nn::conv2d(padded(x, zeros[0]), &wide, 1, "VALID", ()) + &bias)?;
            let y = nn::swish(nn::depthwise_conv2d(padded(y, zeros[1]), &taps, 2, "VALID", ()))?;
            let y = nn::conv2d(padded(y, zeros[2]), &narrow, 1, "VALID", ())?;
            Ok([tf::reduce_mean(&y, [1, 2])?, y].into())
        };
        profiled_for_shapes(
            &[-1, -1, -1, 2],
            &[&[1, 30, 5, 2], &[2, 27, 8, 2], &[1, 3, 3, 2], &[1, 4, 1500, 2]],
            block,
        );
    }
    Ok(())
}

#[test]
fn a_chain_gives_the_old_values_of_variables_that_it_exchanges() -> Result<()> {
    let (a, b) = (Variable::new(tf::fill([40_000], 1f32))?, Variable::new(tf::fill([40_000], 2f32))?);
    let exchange = tf::function(|x: Tensor| {
        let (old_a, old_b) = (a.read_value()?, b.read_value()?);
        let sum = (tf::abs(x) + &old_a + &old_b).eval()?;
        a.assign(&old_b)?;
        b.assign(&old_a)?;
        Ok(Tensors::from([sum * 1 - a.read_value()?, old_a * 5].map(|value| value.eval().unwrap())))
    });
    let results = exchange.call(tf::ones([40_000], ())?)?;
    for (value, expected) in results.into_iter().chain([a.read_value()?, b.read_value()?]).zip([2f32, 5., 2., 1.]) {
        assert_same(value, tf::fill([40_000], expected));
    }
    Ok(())
}

#[test]
fn a_function_that_reads_a_generator_s_state_sees_it_move() -> Result<()> {
    let generator = tf::random::Generator::from_seed(1)?;
    let state = tf::function(|| generator.state().read_value());
    state.call(())?;
    generator.normal([3], ())?;
    assert_same(state.call(()), generator.state());
    Ok(())
}
