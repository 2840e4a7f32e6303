//! The models that `tools/lite_fixtures.py` converted, against TensorFlow Lite's outputs.

use ferroflow::lite::Interpreter;
use ferroflow::{self as tf, DType, ErrorKind, Result, np};

use crate::support::{assert_close, assert_fails, assert_invalid, numbers};

fn fixture(name: &str) -> String {
    format!("{}/tests/api/lite/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn ready(mut interpreter: Interpreter, x: &tf::NDArray) -> Result<Interpreter> {
    let input = interpreter.get_input_details().first().map_or(0, |input| input.index());
    interpreter.resize_tensor_input(input, x.shape())?;
    interpreter.allocate_tensors()?;
    interpreter.set_tensor(input, x).map(|()| interpreter)
}

fn open(name: &str) -> Result<(Interpreter, np::Npz)> {
    let recorded = np::load_npz(fixture(&format!("{name}.npz")))?;
    Ok((ready(Interpreter::new(fixture(&format!("{name}.tflite")), ())?, &recorded.get("x")?)?, recorded))
}

#[test]
fn every_kind_of_model_gives_tensorflow_lites_outputs() -> Result<()> {
    // Lite rounds the activations of a dynamic-range model too, and an int8 output may be a step off.
    let exact = ["float32", "float16", "lstm", "assorted", "variable", "edges"].map(|name| (name, 1e-5));
    for (name, tolerance) in
        exact.into_iter().chain([("dynamic_range", 2e-3), ("old_hybrid", 0.05), ("int8", 1.), ("int8_loop", 0.05)])
    {
        let (mut interpreter, recorded) = open(name)?;
        for call in 0..2 {
            interpreter.invoke()?;
            for (position, details) in interpreter.get_output_details().iter().enumerate() {
                let (got, want) =
                    (interpreter.get_tensor(details.index())?, recorded.get(&format!("{call}_{position}"))?);
                assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "{name} {position}");
                let is_close =
                    numbers(&got).iter().zip(numbers(&want)).all(|(got, want)| (got - want).abs() <= tolerance);
                assert!(is_close, "{name}, call {call}, output {position}: {got} is not {want}");
            }
        }
    }
    Ok(())
}

#[test]
fn details_signatures_and_states_are_as_in_python() -> Result<()> {
    let (interpreter, _) = open("int8")?;
    let (input, output) = (&interpreter.get_input_details()[0], &interpreter.get_output_details()[0]);
    assert_eq!((input.dtype(), input.shape_signature().to_string()), (DType::Int8, "(None, 8, 6, 3)".into()));
    assert_eq!((output.shape().to_string(), output.quantization()), ("(2, 10)".into(), Some((1. / 256., -128))));

    let (interpreter, recorded) = open("float32")?;
    assert_eq!(interpreter.get_signature_list()?, ["serving_default"]);
    let inputs = tf::Tensors::named([("image", recorded.get("x"))])?;
    assert_close(
        interpreter.get_signature_runner("serving_default")?.call(inputs)?.field("classes"),
        recorded.get("0_0"),
    );

    let (mut interpreter, recorded) = open("lstm")?;
    interpreter.invoke().and_then(|()| interpreter.reset_all_variables()).and_then(|()| interpreter.invoke())?;
    assert_close(interpreter.get_tensor(interpreter.get_output_details()[0].index()), recorded.get("0_0"));
    Ok(())
}

#[test]
fn misuse_is_named() -> Result<()> {
    let mut interpreter = Interpreter::new(fixture("float32.tflite"), ())?;
    assert_fails(interpreter.invoke(), ErrorKind::FailedPrecondition, "has not been set");
    assert_invalid(interpreter.set_tensor(0, [1f32]), "is float32 (1, 8, 6, 3), not float32 (1,)");
    assert_invalid(interpreter.set_tensor(99, 1), "not an input");
    assert_fails(Interpreter::new(fixture("int8.npz"), ()), ErrorKind::DataLoss, "not a TensorFlow Lite model");
    Ok(())
}

#[test]
fn a_damaged_model_is_an_error_or_runs() -> Result<()> {
    tf::random::set_seed(0);
    for name in ["int8", "lstm"] {
        let (whole, x) = (std::fs::read(fixture(&format!("{name}.tflite")))?, open(name)?.1.get("x")?);
        let places = tf::random::uniform([150], tf::random::Uniform::new().dtype(DType::Int32).maxval(whole.len()))?;
        let run = |bytes: Vec<u8>| ready(Interpreter::from_bytes(bytes, ())?, &x)?.invoke();
        let mut failures = 0;
        for place in places.to_vec::<i32>()?.into_iter().map(|place| place as usize) {
            let mut changed = whole.clone();
            changed[place] ^= 1 << (place % 3);
            failures += usize::from(run(changed).is_err()) + usize::from(run(whole[..place].to_vec()).is_err());
        }
        assert!((150..300).contains(&failures), "{failures} of the damaged files failed");
    }
    Ok(())
}

#[test]
fn an_interpreters_threads_are_its_own_and_change_no_result() -> Result<()> {
    let (recorded, threads) = (open("float32")?.1, tf::config::threading::get_intra_op_parallelism_threads());
    let options = tf::lite::InterpreterOptions::new().num_threads(threads + 1);
    let mut interpreter = ready(Interpreter::new(fixture("float32.tflite"), options)?, &recorded.get("x")?)?;
    interpreter.invoke()?;
    assert_eq!(tf::config::threading::get_intra_op_parallelism_threads(), threads);
    assert_close(interpreter.get_tensor(interpreter.get_output_details()[0].index()), recorded.get("0_0"));
    Ok(())
}
