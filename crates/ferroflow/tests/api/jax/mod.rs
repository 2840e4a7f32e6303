//! What JAX exports gives JAX's results.

mod cases;

use cases::{CASES, Case, Run};
use ferroflow::profiler::profile;
use ferroflow::{self as tf, ErrorKind, GradientTape, Result, Tensor, TensorSpec, Tensors};
use ferroflow_formats::proto::{self, AttrKind, AttrValue, NodeDef};

use crate::support::{assert_fails, assert_invalid, numbers};

fn compare(ours: &[Tensor], theirs: &[Tensor]) -> Result<()> {
    tf::ensure!(ours.len() == theirs.len(), "{} results for {}", ours.len(), theirs.len());
    for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        let largest = numbers(theirs).into_iter().map(f64::abs).filter(|size| size.is_finite()).fold(1., f64::max);
        let slack = if theirs.dtype().is_floating() { 1e-5 * largest } else { 0. };
        let is_close = |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= slack;
        let agrees = ours.spec() == theirs.spec() && numbers(ours).into_iter().zip(numbers(theirs)).all(is_close);
        tf::ensure!(agrees, "result {index} is {ours}, not {theirs}");
    }
    Ok(())
}

fn for_each_case(check: impl Fn(&Case) -> Result<()>) {
    let supported = CASES.iter().filter(|(name, _)| *name != "unsupported");
    let failures = Vec::from_iter(supported.filter_map(|(name, case)| Some(format!("{name}: {}", check(case).err()?))));
    assert!(CASES.len() > 70 && failures.is_empty(), "{}", failures.join("\n"));
}

/// The call as one function for inputs of any sizes.
fn traced(case: &Case) -> Result<tf::ConcreteFunction> {
    let spec = |input: &Tensor| TensorSpec::new(vec![-1; input.rank().unwrap()], input.dtype());
    tf::function(|inputs: Vec<Tensor>| case.call(&inputs)).get_concrete_function(case.runs[0].inputs.iter().map(spec))
}

#[test]
fn eagerly() {
    for_each_case(|case| case.runs.iter().try_for_each(|run| compare(&case.call(&run.inputs)?, &run.outputs)));
}

#[test]
fn traced_once_for_all_sizes() {
    for_each_case(|case| {
        let function = traced(case)?;
        case.runs.iter().try_for_each(|run| compare(&function.call(run.inputs.clone())?, &run.outputs))
    });
}

#[test]
fn gradients_are_those_of_jax() {
    for_each_case(|case| {
        let Run { inputs, gradient, .. } = &case.runs[0];
        let differentiate = |inputs: Vec<Tensor>| {
            let tape = GradientTape::new();
            tape.watch(&inputs[0])?;
            Ok(Tensors::from(tape.gradient(tf::square(&case.call(&inputs)?[0]), &inputs[0])?.to_tensor()?))
        };
        if gradient.is_empty() {
            return Ok(());
        }
        compare(&differentiate(inputs.clone())?, gradient)?;
        compare(&tf::function(differentiate).call(inputs.clone())?, gradient)
    });
}

#[test]
fn the_compiler_fuses_what_jax_spells() -> Result<()> {
    for (name, fused) in [("dense", "FusedMatMul"), ("attention", "FusedAttention"), ("layer_norm", "FusedLayerNorm")] {
        let Case { runs, .. } = &CASES[name];
        let weights = runs[0].inputs[1..].iter().map(tf::Variable::new).collect::<Result<Vec<_>>>()?;
        let layer = |x: Tensor| {
            let weights = weights.iter().map(tf::Variable::read_value);
            CASES[name].call(&[Ok(x)].into_iter().chain(weights).collect::<Result<Vec<_>>>()?)
        };
        let spec = TensorSpec::new(vec![-1; runs[0].inputs[0].rank().unwrap()], tf::float32);
        let function = tf::function(layer).input_signature([spec]);
        for run in runs {
            function.call(&run.inputs[0])?;
            let (_, profile) = profile(|| function.call(&run.inputs[0]));
            let ops = Vec::from_iter(profile.events().iter().map(|event| event.op()));
            let is_fused = ops.iter().all(|op| [fused, "FusedMatMul", "Reshape"].contains(op));
            assert!(is_fused && ops.contains(&fused), "{name} runs {ops:?}");
        }
    }
    Ok(())
}

#[test]
fn sizes_that_do_not_fit_the_symbols_are_refused() -> Result<()> {
    let (case, inputs) = (&CASES["equal_sizes"], vec![tf::ones([3, 2], ())?, tf::ones([1], ())?]);
    assert_invalid(case.call(&inputs), "Found inconsistency between dimension size");
    assert_invalid(traced(case)?.call(inputs), "Found inconsistency between dimension size");
    assert_invalid(case.call(&[tf::ones([3, 5], ())?, tf::ones([3], ())?]), "the module needs");
    Ok(())
}

#[test]
fn all_that_is_not_supported_is_named_at_once() -> Result<()> {
    let case = &CASES["unsupported"];
    let names = [
        "stablehlo.custom_call @lapack_sgetrf_ffi",
        "stablehlo.select_and_scatter",
        "stablehlo.scatter by a function, without unique_indices",
        "StableHLO's floats of 8 bits or fewer",
    ];
    names.iter().for_each(|name| assert_fails(case.call(&case.runs[0].inputs), ErrorKind::Unimplemented, name));

    let attrs = [("version", AttrKind::I(10)), ("module", AttrKind::S(case.module.clone()))];
    let attr = attrs.into_iter().map(|(name, value)| (name.into(), AttrValue { value: Some(value) })).collect();
    let node = vec![NodeDef { name: "call".into(), op: "XlaCallModule".into(), attr, ..Default::default() }];
    let graph = tf::GraphDef::from_bytes(&proto::encode(&proto::GraphDef { node, library: None, versions: None }))?;
    let listed = graph.unsupported_ops();
    assert!(names.iter().all(|name| listed.iter().any(|listed| listed == name)), "{listed:?}");
    Ok(())
}

#[test]
fn a_damaged_module_is_an_error() {
    let case = &CASES["dense"];
    for len in [0, 3, 30, case.module.len() / 2, case.module.len() - 1] {
        assert_fails(case.call_module(&case.module[..len], &case.runs[0].inputs), ErrorKind::DataLoss, "damaged");
    }
}
