//! Products, convolutions and chains take over the work around them.

use ferroflow::raw_ops::op;
use ferroflow::{self as tf, GradientTape, Result, Tensor, Variable, math, nn};

use super::{noise, ops, planned};
use crate::support::assert_close;

#[test]
fn a_convolution_takes_its_padding_batch_norm_residual_and_activation() -> Result<()> {
    tf::random::set_seed(1);
    let (x, kernel, depthwise, vector) =
        (noise([2, 7, 6, 5])?, noise([3, 3, 5, 5])?, noise([3, 3, 5, 1])?, noise([5])?);
    let block = |x: Tensor| {
        let y = nn::bias_add(
            nn::conv2d(tf::pad(&x, [[0, 0], [2, 0], [1, 1], [0, 0]], ()), &kernel, 1, "VALID", ()),
            &vector,
            (),
        );
        let y = nn::relu(nn::batch_normalization(y, &vector, tf::exp(&vector), &vector, &vector, 1e-3) + x);
        let statistics = nn::FusedBatchNorm::new().mean(&vector).variance(tf::exp(&vector)).is_training(false);
        let (y, ..) =
            nn::fused_batch_norm(nn::depthwise_conv2d(y, &depthwise, 2, "SAME", ()), &vector, &vector, statistics)?;
        Ok(nn::relu6(y)?.into())
    };
    assert_eq!(planned(&x, block), ops(["FusedConv2D", "FusedDepthwiseConv2D"]));
    Ok(())
}

#[test]
fn large_convolutions_run_in_bands_or_in_fewer_multiplications() -> Result<()> {
    tf::random::set_seed(7);
    let (x, wider, depthwise, square) =
        (noise([1, 15, 14, 32])?, noise([1, 1, 32, 32])?, noise([3, 3, 32, 1])?, noise([3, 3, 32, 32])?);
    let pointwise = |x| nn::conv2d(x, &wider * 0.2, 1, "SAME", ());
    let inverted = |x: Tensor| {
        Ok((pointwise(nn::depthwise_conv2d(
            tf::pad(nn::relu6(pointwise(Ok(x.clone()))), [[0, 0], [2, 0], [1, 1], [0, 0]], ()),
            &depthwise,
            1,
            "VALID",
            (),
        )) + x)
            .eval()?
            .into())
    };
    assert_eq!(planned(&x, inverted), ops(["FusedConvPipeline"]));
    assert_eq!(
        planned(&x, |x| Ok(nn::relu(nn::conv2d(x, &square * 0.1, 1, "SAME", ()))?.into())),
        ops(["FusedConv2D"])
    );
    Ok(())
}

#[test]
fn large_convolutions_are_trained_in_fewer_multiplications() -> Result<()> {
    tf::random::set_seed(27);
    let square = (noise([4, 17, 14, 16])?, noise([3, 3, 16, 20])?, 1);
    let dilated_line = (noise([3, 1, 77, 32])?, noise([1, 3, 32, 36])?, 3);
    for (x, kernel, dilation) in [square, dilated_line] {
        let gradients = |x: Tensor, kernel: Tensor| {
            let tape = GradientTape::new();
            [&x, &kernel].into_iter().try_for_each(|operand| tape.watch(operand))?;
            let y = tf::tanh(nn::conv2d(&x, &kernel, 1, "SAME", nn::Conv::new().dilations(dilation))? * 0.2)?;
            let (by_input, by_kernel) = tape.gradient(&y, (&x, &kernel))?;
            Ok(vec![y, (by_input.to_tensor()? * 0.2).eval()?, (by_kernel.to_tensor()? * 0.01).eval()?])
        };
        let (compiled, eager) =
            (tf::function(gradients).call((&x, &kernel))?, gradients(x.read_value()?, kernel.read_value()?)?);
        compiled.iter().zip(eager).for_each(|(got, want)| assert_close(got, want));
    }
    Ok(())
}

#[test]
fn any_elementwise_chain_is_an_epilogue() -> Result<()> {
    tf::random::set_seed(15);
    let (x, kernel, positions, by_row) = (noise([3, 5, 8])?, noise([8, 20])?, noise([5, 20])?, noise([3, 5, 1])?);
    let layer = |x: Tensor| {
        let y = (tf::matmul(x, &kernel, ()) + &positions).eval()?;
        let mish = &y * tf::tanh(math::softplus(&y));
        Ok(nn::leaky_relu(tf::where_(y.greater(0.1), mish * &by_row, -&y), 0.1)?.into())
    };
    assert_eq!(planned(&x, layer), ops(["FusedMatMul"]));
    let gated =
        |x: Tensor| Ok((nn::swish(tf::matmul(&x, &kernel, ()))? * tf::matmul(x, &kernel * 2, ())).eval()?.into());
    assert_eq!(planned(&x, gated), ops(["FusedMatMul"]));
    Ok(())
}

#[test]
fn squeeze_and_excite_takes_no_pass_of_its_own() -> Result<()> {
    tf::random::set_seed(16);
    let (depthwise, square) = (noise([3, 3, 16, 1])?, noise([1, 1, 16, 16])?);
    let block = |x: Tensor| {
        let y = nn::swish(nn::depthwise_conv2d(x, &depthwise, 1, "SAME", ()))?;
        let means = tf::reduce_mean(&y, tf::Reduce::from([1, 2]).keepdims(true));
        let gate = tf::sigmoid(nn::conv2d(means, &square, 1, "SAME", ()))?;
        Ok(nn::conv2d(y * gate, &square, 1, "SAME", ())?.into())
    };
    assert_eq!(planned(&noise([2, 14, 9, 16])?, block), ops(["FusedConvPipeline", "FusedConv2D"]));
    assert_eq!(planned(&noise([1, 4, 4, 16])?, block), ops(["FusedDepthwiseConv2D", "FusedConv2D"]));
    Ok(())
}

#[test]
fn a_pointwise_convolution_joins_and_maps_its_input() -> Result<()> {
    tf::random::set_seed(17);
    let (x, other, scale, kernel) = (noise([2, 9, 9, 8])?, noise([2, 9, 9, 16])?, noise([32])?, noise([1, 1, 32, 4])?);
    let dense_block = |x: Tensor| {
        let joined = tf::concat([tf::concat([&x, &other.read_value()?], 3)?, x], -1)?;
        Ok(nn::conv2d(nn::relu(joined * &scale + 0.1), &kernel, 1, "VALID", ())?.into())
    };
    assert_eq!(planned(&x, dense_block), ops(["FusedConv2D"]));
    Ok(())
}

#[test]
fn a_transposed_convolution_takes_its_bias_and_activation() -> Result<()> {
    tf::random::set_seed(18);
    let (x, kernel, row) = (noise([2, 4, 5, 3])?, noise([3, 3, 6, 3])?, noise([6])?);
    let layer =
        |x: Tensor| Ok(tf::tanh(nn::conv2d_transpose(x, &kernel, [2, 8, 10, 6], 2, "SAME", ()) * &row + &row)?.into());
    assert_eq!(planned(&x, layer), ops(["FusedConv2DTranspose"]));
    Ok(())
}

#[test]
fn products_of_every_spelling_take_their_bias() -> Result<()> {
    tf::random::set_seed(2);
    let (x, kernel, bias, square, row) =
        (noise([2, 3, 4])?, noise([4, 2, 3])?, noise([2, 3])?, noise([6, 6])?, noise([6])?);
    let layers = |x: Tensor| {
        let y = tf::reshape(tf::einsum("abc,cde->abde", [x, kernel.read_value()?]) + &bias, [2, 3, 6]);
        let y = tf::reshape(nn::relu(tf::matmul(y, &square, ()) - &row), [6, 6]);
        Ok((tf::matmul(y, &square, tf::linalg::MatMul::new().transpose_b(true)) * &row + 1).eval()?.into())
    };
    let fused = planned(&x, layers);
    assert_eq!(fused, ops(["FusedMatMul"]));
    // An intermediate value that is read twice, or a term for each row, stays outside.
    planned(&square, |x| {
        let product = x.matmul(&square)?;
        Ok([nn::relu(&product)?, (product + tf::reshape(&row, [6, 1])).eval()?, (x.matmul(&square) * &square).eval()?]
            .into())
    });
    Ok(())
}

#[test]
fn what_is_derived_from_a_variable_follows_its_assignments() -> Result<()> {
    let (kernel, gain) = (Variable::new(tf::eye(2, ()))?, Variable::new([1f32, 1.])?);
    let layer = tf::function(|x: Tensor| (x.matmul(&kernel) * &gain).eval());
    let x = tf::constant([[1f32, 2.]])?;
    assert_close(layer.call(&x), [[1., 2.]]);
    gain.assign_add([1f32, 2.])?;
    assert_close(layer.call(&x), [[2., 6.]]);
    kernel.scatter_update([0], [[0f32, 1.]])?;
    assert_close(layer.call(&x), [[0., 9.]]);
    Ok(())
}

#[test]
fn summed_rows_go_straight_into_a_chain() -> Result<()> {
    tf::random::set_seed(14);
    let (rows, table) = (noise([6, 300])?, noise([6, 300])?);
    let summed = |rows: Tensor, ids: Tensor| {
        let (sums, squares) =
            (math::unsorted_segment_sum(&rows, &ids, 6)?, math::unsorted_segment_sum(&rows * &rows * 2, &ids, 6));
        (sums * &table + squares).eval()
    };
    let ids = tf::constant([4, 0, -1, 4, 5, 4])?;
    assert_eq!(planned(&rows, |rows| Ok(summed(rows, ids.clone())?.into())), ops(["FusedElementwise"]));
    let refused = tf::function(|(rows, ids): (Tensor, Tensor)| summed(rows, ids)).call((&rows, &ids + 1));
    assert!(refused.unwrap_err().to_string().contains("index 6 is not in [0, 6)"));
    Ok(())
}

#[test]
fn elementwise_ops_become_one_pass() -> Result<()> {
    tf::random::set_seed(3);
    let (x, row, column) = (noise([300, 130])?, noise([130])?, noise([300, 1])?);
    let chain = |x: Tensor| {
        let y = nn::gelu(&x * &row + &column, false)?;
        let is_kept = tf::logical_and(y.less(0.5), x.greater_equal(&row))?;
        Ok([
            tf::where_(&is_kept, tf::reshape(&y, [300, 130]), -1)?,
            is_kept,
            (tf::sigmoid(&y) / tf::exp(x)?).eval()?,
            y,
        ]
        .into())
    };
    assert_eq!(planned(&x, chain), ops(["FusedElementwise"]));
    Ok(())
}

#[test]
fn an_update_in_place_keeps_the_order_of_reads_and_writes() -> Result<()> {
    let (velocity, weights) = (Variable::new([1f32, 2.])?, Variable::new([10f32, 20.])?);
    let step = tf::function(|gradient: Tensor| {
        let before = weights.read_value()?;
        velocity.assign(&velocity * 0.5 + gradient)?;
        weights.assign_sub(&velocity * 2)?;
        let total = tf::reduce_sum(&weights, ())?;
        weights.assign_add(tf::square(&velocity))?;
        Ok((before, total, (&weights + 1).eval()?))
    });
    let held = weights.read_value()?;
    let (outcome, profile) = tf::profiler::profile(|| step.call(tf::constant([0.5f32, 2.])));
    let (before, total, after) = outcome?;
    assert_close(
        tf::stack([held, before, after, velocity.read_value()?], 0),
        [[10., 20.], [10., 20.], [10., 24.], [1., 3.]],
    );
    assert_close(total, 22.);
    assert!(profile.events().iter().any(|event| event.op() == "FusedUpdate"));
    Ok(())
}

#[test]
fn gradients_pass_a_pooled_relu_in_either_order() -> Result<()> {
    tf::random::set_seed(5);
    let (x, kernel, bias) = (noise([2, 7, 7, 2])?, noise([2, 2, 2, 3])?, noise([3])?);
    planned(&x, |x| {
        let tape = GradientTape::new();
        let pooled =
            nn::max_pool(nn::relu(nn::bias_add(nn::conv2d(x, &kernel, 1, "SAME", ()), &bias, ())), 3, 2, "SAME", ());
        tape.gradient(math::sin(pooled), [&kernel, &bias])?.iter().map(tf::Gradient::to_tensor).collect()
    });
    Ok(())
}

#[test]
fn fused_ops_match_their_expansions() -> Result<()> {
    tf::random::set_seed(6);
    let (gates, recurrent, state, row) = (noise([4, 3, 20])?, noise([5, 20])?, noise([3, 5])?, noise([20])?);
    let mask = tf::greater(noise([4, 3])?, -0.3)?;
    let function = tf::function(|gates: Tensor| {
        let tape = GradientTape::new();
        tape.watch(&gates)?;
        let normal =
            op("FusedLayerNorm").input(nn::gelu(&gates, false)).inputs([&row, &row]).attr("epsilon", 0.01).output();
        let lstm = |gates| {
            let call = op("FusedLSTM").input(gates).input(&recurrent).input(&mask).input(tf::zeros([0], ()));
            call.inputs([&state, &state]).outputs()
        };
        let (states, later) = (lstm(normal?)?, lstm(gates.clone())?);
        let loss = tf::sin(&states[0] * &states[2] + &later[0])?;
        let (by_gates, by_weights) = tape.gradient(&loss, (&gates, [&recurrent, &state, &row]))?;
        let flat =
            [loss, by_gates.to_tensor()?].map(Ok).into_iter().chain(by_weights.iter().map(tf::Gradient::to_tensor));
        tf::concat(flat.map(|tensor| tf::reshape(tensor, [-1])), 0)
    });
    let fused = function.get_concrete_function([gates.read_value()?.spec().clone()])?;
    let expanded = tf::convert_variables_to_constants(&fused)?;
    assert!(expanded.nodes().all(|(_, op)| !op.starts_with("Fused")));
    assert_close(
        &fused.call(&gates)?,
        &tf::Session::new(&tf::Graph::from_graph_def(expanded)?).run(["Identity:0"], [("args", &gates)])?,
    );
    Ok(())
}
