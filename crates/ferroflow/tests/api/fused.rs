//! Fused ops: the tuned kernels agree with the expansions, which is what runs in double precision and what is exported.

use ferroflow::raw_ops::op;
use ferroflow::{self as tf, DType, GradientTape, Result, Tensor, TensorShape, TensorSpec, Tensors};

use crate::support::{assert_close, assert_invalid};

/// From an op's float inputs to the outputs that have gradients.
type Call<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;

/// The outputs, and the gradients of their sines, as one vector.
fn with_gradients(call: Call, inputs: &[Tensor]) -> Result<Tensor> {
    let tape = GradientTape::new();
    inputs.iter().try_for_each(|input| tape.watch(input))?;
    let outputs = call(inputs)?;
    let targets = outputs.iter().map(tf::sin).collect::<Result<Vec<_>>>()?;
    let gradients = tape.gradient_with(targets, inputs, tf::UnconnectedGradients::Zero)?;
    let all = outputs.into_iter().map(Ok).chain(gradients.iter().map(tf::Gradient::to_tensor));
    tf::concat(all.map(|tensor| tf::reshape(tensor, [-1])), 0)
}

/// Compares a call on noise with that in double precision, and with its export for unknown leading sizes.
fn check(shapes: &[&[usize]], call: Call) -> Result<()> {
    let noise = |&shape: &&[usize]| (tf::random::normal(shape, ())? * 0.5).eval();
    let inputs = shapes.iter().map(noise).collect::<Result<Vec<_>>>()?;
    let wide = inputs.iter().map(|input| tf::cast(input, DType::Float64)).collect::<Result<Vec<_>>>()?;
    let tuned = with_gradients(call, &inputs)?;
    assert_close(&tuned, with_gradients(call, &wide)?);

    let partial = |shape: &&[usize]| {
        let sizes = shape.iter().enumerate().map(|(axis, &size)| (axis > 1 || shape.len() < 3).then_some(size));
        TensorSpec::new(TensorShape::from_iter(sizes), DType::Float32)
    };
    let function = tf::function(|inputs: Tensors| with_gradients(call, &inputs));
    let traced = function.get_concrete_function(shapes.iter().map(partial))?;
    assert_close(traced.call(inputs.clone())?, &tuned);
    let exported = tf::convert_variables_to_constants(&traced)?;
    assert!(exported.nodes().all(|(_, op)| !op.starts_with("Fused")));
    let names = exported.nodes().filter(|&(_, op)| op == "Placeholder").map(|(name, _)| name.to_owned());
    let names = Vec::from_iter(names);
    let session = tf::Session::new(&tf::Graph::from_graph_def(exported)?);
    assert_close(&session.run(["Identity:0"], Vec::from_iter(names.iter().map(String::as_str).zip(&inputs)))?, &tuned);
    Ok(())
}

fn none(dtype: DType) -> Result<Tensor> {
    tf::zeros([0], dtype)
}

fn flags(shape: &[usize]) -> Result<Tensor> {
    tf::greater(tf::random::uniform(shape, ())?, 0.4)
}

#[test]
fn attention() -> Result<()> {
    tf::random::set_seed(1);
    for (case, [batch, queries, keys, width]) in
        [[2, 5, 7, 3], [1, 9, 2, 4], [2, 3, 3, 1], [1, 4, 4, 2], [0, 2, 2, 2], [1, 0, 2, 2], [1, 2, 0, 2], [1, 2, 2, 0]]
            .into_iter()
            .enumerate()
    {
        let mask = if case == 3 { none(DType::Bool)? } else { flags(&[batch, 1, queries, keys])? };
        let bias = if case < 2 { tf::random::normal([1, 4, 1, keys], ())? } else { none(DType::Float32)? };
        let words = tf::random::Uniform::new().dtype(DType::Int32).maxval(i32::MAX);
        let seeds = (case % 2 == 0).then(|| tf::random::uniform([batch, 4, queries], words)).transpose()?;
        check(&[&[batch, queries, 4, width], &[batch, keys, 2, width], &[batch, keys, 2, 3]], &|x| {
            let call = op("FusedAttention").inputs(x).input(&mask).input(tf::cast(&bias, x[0].dtype())).inputs(&seeds);
            let call = call.attr("scale", 0.5).attr("causal", case > 0).attr("zeroes_masked", case == 2);
            Ok(call.attr("dropout", if seeds.is_some() { 0.25 } else { 0.0 }).outputs()?[..1].to_vec())
        })?;
    }
    Ok(())
}

#[test]
fn attention_with_a_learned_bias() -> Result<()> {
    tf::random::set_seed(2);
    check(&[&[2, 3, 2, 2], &[2, 4, 2, 2], &[2, 4, 2, 2], &[1, 2, 3, 4]], &|x| {
        Ok(op("FusedAttention").inputs(&x[..3]).input(none(DType::Bool)).input(&x[3]).outputs()?[..1].to_vec())
    })
}

#[test]
fn recurrences() -> Result<()> {
    tf::random::set_seed(3);
    for (case, [steps, batch]) in [[4, 3], [3, 2], [1, 1], [5, 2], [0, 2], [2, 0]].into_iter().enumerate() {
        let leading = if case % 2 == 0 { [steps, batch] } else { [batch, steps] };
        let mask = if case == 2 { none(DType::Bool)? } else { flags(&leading)? };
        let dropout = if case < 2 { flags(&[batch, 2])? } else { none(DType::Bool)? };
        for (name, reset_after) in [("FusedLSTM", None), ("FusedGRU", Some(true)), ("FusedGRU", Some(false))] {
            let (width, last): (_, &[usize]) = if reset_after.is_some() { (6, &[6]) } else { (8, &[batch, 2]) };
            check(&[&[leading[0], leading[1], width], &[2, width], &[batch, 2], last], &|x| {
                let call = reset_after.into_iter().fold(op(name), |call, flag| call.attr("reset_after", flag));
                let call = call.inputs(&x[..2]).input(&mask).input(tf::cast(&dropout, x[0].dtype())).inputs(&x[2..]);
                let call = call.attr("time_major", case % 2 == 0).attr("reverse", case % 3 == 0);
                let results = call.attr("zeroes_masked", case == 1).attr("is_training", case > 0).outputs()?;
                Ok(results[..results.len() - 1].to_vec())
            })?;
        }
    }
    Ok(())
}

#[test]
fn norms() -> Result<()> {
    tf::random::set_seed(4);
    for x in [&[3, 2, 6][..], &[5, 6], &[0, 2, 6]] {
        check(&[x, &[6]], &|x| Ok(vec![op("FusedRMSNorm").inputs(x).attr("epsilon", 0.1).output()?]))?;
        // The statistics of an empty batch are not numbers.
        for (groups, across_batch) in [(2, false), (6, x[0] > 0)] {
            check(&[x, &[6], &[6]], &|x| {
                let call = op("FusedGroupNorm").inputs(x).attr("groups", groups).attr("across_batch", across_batch);
                Ok(call.attr("epsilon", 0.1).outputs()?[..1].to_vec())
            })?;
        }
    }
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_are_refused() -> Result<()> {
    let ones = |shape: &[usize]| tf::ones(shape, ());
    let attend = |groups, mask: &[usize]| {
        let call = op("FusedAttention").input(ones(&[1, 2, 4, 3])).inputs([(); 2].map(|()| ones(&[1, 5, groups, 3])));
        call.input(flags(mask)).input(none(DType::Float32))
    };
    assert_invalid(attend(3, &[0]).outputs(), "shared evenly");
    assert_invalid(attend(0, &[0]).outputs(), "shared evenly");
    assert_invalid(attend(2, &[1, 1, 2, 4]).outputs(), "does not broadcast");
    assert_invalid(attend(2, &[0]).attr("dropout", 0.5).outputs(), "seeds");

    let recur = |width, mask: &[usize]| {
        let call = op("FusedGRU").input(ones(&[3, 1, width])).input(ones(&[2, 6])).input(flags(mask));
        call.input(none(DType::Float32)).input(ones(&[1, 2])).input(none(DType::Float32)).outputs()
    };
    assert_invalid(recur(8, &[0]), "3 gates");
    assert_invalid(recur(6, &[1, 3]), "mask must have shape");

    for groups in [-1, 0, 4] {
        let call = op("FusedGroupNorm").inputs([ones(&[2, 6]), ones(&[6]), ones(&[6])]).attr("epsilon", 0.1);
        assert_invalid(call.attr("groups", groups).outputs(), "do not divide");
    }
    Ok(())
}

#[test]
fn adam() -> Result<()> {
    let variables = [1f32, 0.5, 0.25].map(|value| tf::Variable::new([[value; 3]; 2]));
    let variables = variables.into_iter().collect::<Result<Vec<_>>>()?;
    let step = tf::function(|gradient: Tensor| {
        let update = |name| {
            let call = op(name).inputs(variables.iter().map(tf::Variable::handle)).attr("epsilon", 1e-3);
            call.attr("momentum_rate", 0.1).attr("velocity_rate", 0.2)
        };
        update("FusedAdam").input(&gradient).input(0.5f32).outputs()?;
        update("FusedSparseAdam").input([1, 1]).input(&gradient).input(0.5f32).outputs()?;
        tf::stack(variables.iter().map(tf::Variable::read_value), 0)
    });
    let step = step.get_concrete_function([TensorSpec::new([2, 3], DType::Float32)])?;
    let folder = tempfile::tempdir()?;
    tf::saved_model::save(&variables, &folder, [("serving_default", step.clone())])?;
    let exported = tf::saved_model::load(&folder, ())?.signature("serving_default")?;
    let gradient = tf::constant([[1f32, -2., 0.], [3., 0.5, -1.]])?;
    assert_close(step.call(&gradient)?, &exported.call(&gradient)?[0]);
    Ok(())
}

/// Weights for `FusedQuantizedMatMul` of 10 terms and 7 columns, with what they stand for.
fn quantized_weights(
    dtype: DType,
    is_int4: bool,
    transpose_b: bool,
    group_size: usize,
) -> Result<([Tensor; 3], Tensor)> {
    let integers = |shape: [usize; 2]| tf::floor(tf::random::uniform(shape, ())? * 16 - 8);
    let stored = |x: &Tensor, dtype| tf::cast(if transpose_b { tf::transpose(x, ())? } else { x.clone() }, dtype);
    let (steps, groups) = (integers([10, 7])?, 10usize.div_ceil(group_size));
    let mut codes = stored(&steps, dtype)?;
    if is_int4 {
        let even = tf::pad(codes, [[0, 0], [0, i32::from(!transpose_b)]], ())?;
        let (low, high) = (even.slice(tf::s![.., ..;2]), even.slice(tf::s![.., 1..;2]));
        codes = tf::bitwise::bitwise_or(tf::bitwise::bitwise_and(low, 15), tf::bitwise::left_shift(high, 4))?;
    }
    let (scales, zero_points) =
        ((integers([groups, 7])? / 32).eval()?, (integers([groups, 7])? * i32::from(groups > 1)).eval()?);
    let spread = |grid| tf::gather(grid, Vec::from_iter((0..10).map(|term| term / group_size as i32)), ());
    let weights = ((steps - spread(&zero_points)) * spread(&scales)).eval()?;
    let zero_points = if groups > 1 { stored(&zero_points, DType::Int8) } else { none(DType::Int8) };
    Ok(([codes, stored(&scales, DType::Float32)?, zero_points?], weights))
}

#[test]
fn products_with_quantized_weights() -> Result<()> {
    tf::random::set_seed(1);
    let formats = [(DType::BFloat16, false), (DType::Float16, false), (DType::Int8, false), (DType::Int8, true)];
    for (case, (dtype, is_int4)) in formats.into_iter().cycle().take(24).enumerate() {
        let (transpose_b, group_size) = (case / 4 % 2 == 1, [10, 4, 3][case / 8]);
        let (stored, weights) = quantized_weights(dtype, is_int4, transpose_b, group_size)?;
        let call = |x: &Tensor| {
            let call =
                op("FusedQuantizedMatMul").input(x).inputs(&stored).attr("columns", 7).attr("packs_int4", is_int4);
            call.attr("transpose_b", transpose_b).attr("group_size", group_size)
        };
        check(&[&[2, 1 + case % 3, 10]], &|x| match x[0].dtype() {
            DType::Float32 => Ok(vec![call(&x[0]).output()?]),
            wide => Ok(vec![tf::matmul(&x[0], tf::cast(&weights, wide), ())?]),
        })?;

        // What is exported rounds the input as the kernels do.
        let (x, rounding) = (tf::random::normal([1 + case % 7, 10], ())?, ["symmetric", "asymmetric"][case / 3 % 2]);
        let rounded = tf::function(|x: Tensor| call(&x).attr("input_rounding", rounding).output());
        let exported = tf::convert_variables_to_constants(&rounded.get_concrete_function([x.spec().clone()])?)?;
        let input = exported.nodes().find(|&(_, op)| op == "Placeholder").map(|(name, _)| name.to_owned()).unwrap();
        let session = tf::Session::new(&tf::Graph::from_graph_def(exported)?);
        assert_close(&session.run(["Identity:0"], [(input.as_str(), &x)])?, rounded.call(&x));
    }
    Ok(())
}

#[test]
fn products_of_bytes_and_of_halves_equal_those_of_wider_numbers() -> Result<()> {
    let integers = |shape: &[usize], most: i32| tf::floor(tf::random::uniform(shape, ())? * (2 * most) - most);
    for (rows, transpose_b) in [(1, false), (1, true), (9, false), (9, true)] {
        let (options, b_shape) =
            (|| tf::linalg::MatMul::new().transpose_b(transpose_b), if transpose_b { [21, 5] } else { [5, 21] });
        let (a, b) = (integers(&[2, rows, 5], 128)?, integers(&b_shape, 128)?);
        let call = op("BatchMatMulV3").inputs([&a, &b].map(|x| tf::cast(x, DType::Int8))).attr("adj_y", transpose_b);
        let exact = tf::cast(tf::matmul(a, b, options()), DType::Int32)?;
        assert_eq!(call.attr("Tout", DType::Int32).output()?.to_vec::<i32>()?, exact.to_vec::<i32>()?);

        for dtype in [DType::BFloat16, DType::Float16] {
            let (a, b) = (tf::cast(integers(&[rows, 5], 7), dtype)?, tf::cast(integers(&b_shape, 7), dtype)?);
            let compiled = tf::function(|a: Tensor| tf::matmul(a, &b, options())).call(&a)?;
            assert_eq!(compiled.as_bytes()?, tf::matmul(&a, &b, options())?.as_bytes()?);
        }
    }
    Ok(())
}
