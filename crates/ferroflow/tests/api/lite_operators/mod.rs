//! Each operator of TensorFlow Lite gives LiteRT's outputs, or is named.

mod cases;

use std::collections::BTreeSet;

use cases::{CASES, Case};
use ferroflow::lite::Interpreter;
use ferroflow::{self as tf, ByteString, CustomOp, DType, ErrorKind, Result, Tensor, Tensors};

use crate::support::{assert_fails, assert_invalid, assert_same, numbers};

fn open(name: &str) -> Result<Interpreter> {
    Interpreter::from_bytes(CASES[name].model.clone(), ())
}

fn call(name: &str) -> Result<Tensors> {
    open(name)?.function()?.call(CASES[name].inputs.clone())
}

fn agrees(ours: &Tensor, theirs: &Tensor, tolerance: f64) -> bool {
    let is_close = |(a, b): (f64, f64)| a == b || (a - b).abs() <= tolerance.max(2e-5 * (1. + b.abs()));
    ours.spec() == theirs.spec()
        && match theirs.dtype() {
            DType::String => ours.to_vec::<ByteString>().ok() == theirs.to_vec().ok(),
            dtype if dtype.is_floating() || tolerance > 0. => {
                numbers(ours).into_iter().zip(numbers(theirs)).all(is_close)
            }
            _ => ours.as_bytes().ok() == theirs.as_bytes().ok(),
        }
}

fn check(name: &str, case: &Case) -> Result<()> {
    let function = open(name)?.function()?;
    for call in 0..2 {
        let ours = function.call(case.inputs.clone())?;
        let theirs = case.calls.get(&call).unwrap_or(&case.calls[&0]);
        tf::ensure!(ours.len() == theirs.len(), "{} outputs for {}", ours.len(), theirs.len());
        for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
            tf::ensure!(agrees(ours, theirs, case.tolerance), "call {call}, output {index}: {ours} is not {theirs}");
        }
    }
    Ok(())
}

#[test]
fn each_gives_the_recorded_outputs() {
    let run = CASES.iter().filter(|(_, case)| !case.calls.is_empty());
    let failures = Vec::from_iter(run.filter_map(|(name, case)| Some(format!("{name}: {}", check(name, case).err()?))));
    assert!(CASES.len() > 100 && failures.is_empty(), "{}", failures.join("\n"));
}

/// The ops that run in a second call of each case whose name starts with `prefix`.
fn ops_of(prefix: &str) -> Result<Vec<(&'static str, Vec<String>)>> {
    let ops = |name: &'static str| {
        let function = open(name)?.function()?;
        function.call(CASES[name].inputs.clone())?;
        let (outputs, profile) = tf::profiler::profile(|| function.call(CASES[name].inputs.clone()));
        outputs.map(|_| (name, profile.events().iter().map(|event| event.op().to_owned()).collect()))
    };
    CASES.keys().filter(|name| name.starts_with(prefix)).map(|name| ops(name)).collect()
}

#[test]
fn quantised_models_stay_in_integers_and_weights_stay_small() -> Result<()> {
    let (integer, small) = (ops_of("integer_")?, ops_of("small_")?);
    assert!(integer.len() >= 24 && small.len() >= 5);
    for (name, ops) in integer {
        assert!(!ops.iter().any(|op| op.starts_with("Fused") || op == "LiteDequantize"), "{name}: {ops:?}");
        let is_one_kernel =
            ["_depthwise", "_residual", "_swish"].iter().any(|end| name.ends_with(end)) && name.contains("_int8");
        assert!(!is_one_kernel || ops.len() == 1, "{name}: {ops:?}");
    }
    for (name, ops) in small {
        assert!(ops.iter().any(|op| op == "FusedQuantizedMatMul" || op == "LiteConvolveFloats"), "{name}: {ops:?}");
    }
    for (name, ops) in ops_of("rows_of_")? {
        assert!(ops.iter().any(|op| op == "Cast"), "{name} widens its whole table: {ops:?}");
    }
    assert!(ops_of("widened_transposed")?[0].1.iter().any(|op| op == "Cast"), "the filter is kept as floats");
    assert!(ops_of("int8_mostly_padding")?[0].1.iter().any(|op| op == "LiteDequantize"));
    Ok(())
}

/// The builtins of the schema that do not run. LiteRT's interpreter has no kernel for any of them either.
const REFUSED: [(&str, &str); 4] = [
    ("It stands for a part of the graph that an interpreter has handed to an accelerator", "DELEGATE"),
    ("It marks the codes that do not fit a byte, and is no operator", "PLACEHOLDER_FOR_GREATER_OP_CODES"),
    ("The first schema named them, and they were never written", "CALL CONCAT_EMBEDDINGS"),
    (
        "The converter writes these of StableHLO only for accelerators' compilers",
        "STABLEHLO_ABS STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CBRT STABLEHLO_CLAMP STABLEHLO_COMPARE \
        STABLEHLO_CONCATENATE STABLEHLO_CONVERT STABLEHLO_CONVOLUTION STABLEHLO_COSINE STABLEHLO_CUSTOM_CALL \
        STABLEHLO_DIVIDE STABLEHLO_DOT_GENERAL STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE \
        STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_IOTA STABLEHLO_LOG STABLEHLO_LOGISTIC STABLEHLO_NEGATE \
        STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REDUCE STABLEHLO_REMAINDER STABLEHLO_RESHAPE STABLEHLO_RSQRT \
        STABLEHLO_SELECT STABLEHLO_SLICE STABLEHLO_SORT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_TRANSPOSE \
        STABLEHLO_WHILE",
    ),
];

#[test]
fn every_builtin_has_a_rule_or_a_reason() -> Result<()> {
    let with_reasons = REFUSED.iter().flat_map(|(_, names)| names.split(' ')).map(str::to_owned);
    assert_eq!(open("refused_builtins")?.unsupported_ops()?, BTreeSet::from_iter(with_reasons));
    Ok(())
}

#[test]
fn all_that_cannot_run_is_named_at_once() -> Result<()> {
    // The model also has a subgraph with a CALL, which nothing runs.
    let names = "8-bit floats, ADD (custom), FlexOdd, FlexWriteFile, Mystery (custom), ReadFile (custom), \
        STABLEHLO_SORT, TransformLandmarks (custom)";
    let mut interpreter = open("refused_mixture")?;
    assert_eq!(Vec::from_iter(interpreter.unsupported_ops()?).join(", "), names);
    assert_fails(interpreter.allocate_tensors(), ErrorKind::Unimplemented, &format!("{names}. An op of your own"));
    Ok(())
}

#[test]
fn a_variable_that_outgrows_its_reads_is_named() -> Result<()> {
    let names = Vec::from_iter(open("refused_growth")?.unsupported_ops()?);
    assert_eq!(names, ["ASSIGN_VARIABLE of another shape than is read"]);
    Ok(())
}

#[test]
fn a_signature_needs_only_its_own_ops() -> Result<()> {
    let (interpreter, case) = (open("signatures")?, &CASES["signatures"]);
    let (infer, save) = (interpreter.get_signature_runner("infer")?, interpreter.get_signature_runner("save")?);
    assert!(infer.unsupported_ops()?.is_empty());
    assert_same(infer.call(&case.inputs[0])?.field("y0"), &case.calls[&0][0]);
    assert_eq!(Vec::from_iter(save.unsupported_ops()?), ["FlexSave"]);
    assert_eq!(interpreter.unsupported_ops()?, save.unsupported_ops()?);
    assert_fails(save.call(&case.inputs[0]), ErrorKind::Unimplemented, "not supported: FlexSave");
    Ok(())
}

#[test]
fn an_op_that_the_program_adds_gets_the_options_as_attributes() -> Result<()> {
    assert_fails(call("own_op"), ErrorKind::Unimplemented, "Stretch (custom)");
    let attrs = ["scale: float", "offsets: list(int)", "mode: {'up', 'down'}", "twice: bool", "T: type", "wide: type"];
    let stretch = attrs.into_iter().fold(CustomOp::new("Stretch").input("x: T").output("y: wide"), CustomOp::attr);
    let stretch = stretch.kernel(|op| {
        assert!(op.get_attr::<String>("mode")? == "up" && op.get_attr::<bool>("twice")?);
        let offsets = tf::cast(op.get_attr::<Vec<i32>>("offsets")?, DType::Float32)?;
        tf::cast(&op.inputs()[0] * op.get_attr::<f32>("scale")? + offsets, op.get_attr("wide")?)
    });
    stretch.register()?;
    assert!(open("own_op")?.unsupported_ops()?.is_empty());
    assert_same(&call("own_op")?[0], tf::cast([13, -294], DType::Float64));
    Ok(())
}

#[test]
fn a_quantised_tensor_that_is_too_far_from_its_twin_is_an_error() {
    assert_invalid(call("refused_verify"), "further from its float twin");
}

#[test]
fn an_operator_without_a_seed_follows_the_programs() -> Result<()> {
    let draw = |seed| {
        tf::random::set_seed(seed);
        call("unseeded").map(|outputs| numbers(&outputs[0]))
    };
    let first = draw(1)?;
    assert!(first.len() == 10 && first.iter().all(|value| (0. ..1.).contains(value)));
    assert!(first == draw(1)? && first != draw(2)?);
    Ok(())
}
