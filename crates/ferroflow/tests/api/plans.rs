//! A plan, with all that its passes fuse, computes what the same ops do one by one.

use std::collections::BTreeSet;

use ferroflow::raw_ops::op;
use ferroflow::{self as tf, GradientTape, Result, Tensor, Tensors, Variable, math, nn};

use crate::support::assert_close;

fn noise<const N: usize>(shape: [usize; N]) -> Result<Variable> {
    Variable::new(tf::random::normal(shape, tf::random::Normal::new().stddev(0.5)))
}

/// Compares a traced call with an eager one, and returns the ops that a warm call of its plan runs.
#[track_caller]
fn planned(x: &Variable, function: impl Fn(Tensor) -> Result<Tensors>) -> BTreeSet<String> {
    let traced = tf::function(&function);
    let (eager, first) = (function(x.read_value().unwrap()).unwrap(), traced.call(x).unwrap());
    let (second, profile) = tf::profiler::profile(|| traced.call(x).unwrap());
    assert_eq!(eager.len(), first.len());
    for ((eager, first), second) in eager.iter().zip(&first).zip(&second) {
        assert_close(first, eager);
        assert_eq!(first.as_bytes().unwrap(), second.as_bytes().unwrap());
    }
    profile.events().iter().map(|event| event.op().to_owned()).collect()
}

fn ops<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.map(String::from).into()
}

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
    assert!(fused.is_subset(&ops(["FusedMatMul", "Reshape"])), "{fused:?}");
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
fn a_loop_of_known_length_is_unrolled_around_one_copy_of_its_weights() -> Result<()> {
    tf::random::set_seed(9);
    let (rows, kernel, recurrent) = (noise([5, 2, 3])?, noise([3, 4])?, noise([4, 4])?);
    let step = |state: Tensor, row: Tensor| tf::tanh(row.matmul(&kernel)? + state.matmul(&recurrent));
    let fold = |rows: Tensor| tf::foldl(step, rows, tf::ones([2, 4], ()));
    let traced = tf::function(fold).input_signature([tf::TensorSpec::new([-1, 2, 3], tf::float32)]);
    let (state, profile) = tf::profiler::profile(|| traced.call(&rows));
    assert_close(state, fold(rows.read_value()?));
    let count = |op: &str| profile.events().iter().filter(|event| event.op() == op).count();
    assert_eq!([count("While"), count("PackWeights"), count("FusedMatMul")], [0, 2, 5]);
    Ok(())
}

#[test]
fn an_unrolled_loop_stacks_its_outputs_without_a_list() -> Result<()> {
    tf::random::set_seed(10);
    let rows = noise([4, 6])?;
    let step = |state: Tensor, row: Tensor| {
        let halves = tf::split(row, 2, 0)?;
        tf::tanh(state * &halves[0] + &halves[1])
    };
    let scan = |rows: Tensor| tf::scan(step, rows, tf::ones([3], ()));
    let traced = tf::function(scan).input_signature([tf::TensorSpec::new([-1, 6], tf::float32)]);
    let (states, profile) = tf::profiler::profile(|| traced.call(&rows));
    assert_close(states, scan(rows.read_value()?));
    let names = BTreeSet::from_iter(profile.events().iter().map(|event| event.op()));
    assert!(names.contains("Pack") && !names.iter().any(|name| name.starts_with("TensorList")), "{names:?}");
    Ok(())
}

#[test]
fn an_lstm_s_gates_become_one_op() -> Result<()> {
    tf::random::set_seed(11);
    let (sums, first) = (noise([3, 20])?, noise([3, 5])?);
    let steps = |sums: Tensor, order: [usize; 4]| {
        let (parts, mut states) = (tf::split(sums, 4, 1)?, vec![first.read_value()?]);
        let [i, f, g, o] = order.map(|gate| &parts[gate]);
        let c = (tf::sigmoid(f)? * &states[0] + tf::tanh(g)? * tf::sigmoid(i)).eval()?;
        states.extend([(tf::sigmoid(o)? * tf::tanh(&c)).eval()?, c]);
        Ok(states.into())
    };
    assert_eq!(planned(&sums, |sums| steps(sums, [0, 1, 2, 3])), ops(["FusedLSTMGates"]));
    assert!(!planned(&sums, |sums| steps(sums, [0, 2, 1, 3])).contains("FusedLSTMGates"));
    Ok(())
}

#[test]
fn an_lstm_s_steps_become_one_op() -> Result<()> {
    tf::random::set_seed(12);
    let (x, first, kernel, recurrent, bias) =
        (noise([5, 2, 3])?, noise([2, 4])?, noise([3, 16])?, noise([4, 16])?, noise([16])?);
    let steps = |x: Tensor, order: &[usize]| {
        let (rows, mut h, mut c) = (tf::unstack(x, 0)?, first.read_value()?, tf::tanh(&first)?);
        let mut states = Vec::new();
        for &row in order {
            let gates = tf::split(h.matmul(&recurrent)? + rows[row].matmul(&kernel) + &bias, 4, 1)?;
            c = (tf::sigmoid(&gates[1])? * &c + tf::sigmoid(&gates[0])? * tf::tanh(&gates[2])).eval()?;
            h = (tf::sigmoid(&gates[3])? * tf::tanh(&c)).eval()?;
            states.extend([h.clone(), c.clone()]);
        }
        Ok(states.into())
    };
    let kinds = |order: &[usize]| {
        let ops = planned(&x, |x| steps(x, order));
        ["FusedLSTM", "FusedLSTMGates"].map(|op| ops.contains(op))
    };
    assert_eq!(kinds(&[0, 1, 2, 3, 4]), [true, false]);
    assert_eq!(kinds(&[2, 3, 4, 0, 1, 1]), [true, true]);
    assert_eq!(kinds(&[4, 2, 0]), [false, true]);
    Ok(())
}

#[test]
fn gelu_is_recognised() -> Result<()> {
    use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
    tf::random::set_seed(13);
    let x = noise([7, 9])?;
    let with_erfc = |x: Tensor, scale: f32| Ok((0.5 * &x * math::erfc(-&x * scale)).eval()?.into());
    let with_erf = |x: Tensor| Ok((&x * (0.5 * (1 + math::erf(&x / SQRT_2)?))).eval()?.into());
    assert_eq!(planned(&x, |x| with_erfc(x, FRAC_1_SQRT_2)), ops(["FusedGelu"]));
    assert_eq!(planned(&x, with_erf), ops(["FusedGelu"]));
    assert_eq!(planned(&x, |x| with_erfc(x, 0.707)), ops(["FusedElementwise"]));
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
fn a_layer_norm_is_recognised() -> Result<()> {
    tf::random::set_seed(4);
    let (x, gamma, beta) = (noise([3, 4, 20])?, noise([20])?, noise([20])?);
    let normalize = |x: Tensor| {
        let (mean, variance) = nn::moments(&x, tf::Reduce::from(-1).keepdims(true))?;
        Ok(nn::batch_normalization(x, mean, variance, &beta, &gamma, 1e-3)?.into())
    };
    assert_eq!(planned(&x, normalize), ops(["FusedLayerNorm"]));
    Ok(())
}

#[test]
fn attention_is_recognised() -> Result<()> {
    tf::random::set_seed(8);
    let (queries, keys, values) = (noise([2, 5, 3, 4])?, noise([2, 7, 3, 4])?, noise([2, 7, 3, 6])?);
    let attend = |x: Tensor| {
        let scores = tf::einsum("aecd,abcd->acbe", [keys.read_value()?, (x * 0.5).eval()?])?;
        Ok(tf::einsum("acbe,aecd->abcd", [nn::softmax(scores * 3, ())?, values.read_value()?])?.into())
    };
    assert_eq!(planned(&queries, attend), ops(["FusedAttention"]));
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
