//! Converting to TensorFlow Lite. `tools/lite_reads_back.py` has LiteRT run the files that these tests write.

mod functions;
mod models;
mod quantized;
mod refusals;

use ferroflow::lite::{Converted, Converter, Interpreter};
use ferroflow::{self as tf, ConcreteFunction, IntoTensors, Result, Tensor, TensorSpec, Tensors};
use ferroflow_formats::{Bytes, tflite};

use crate::support::{assert_close, assert_same, for_read_back};

const KEY: &str = "serving_default";

/// Numbers between -2 and 2 without a pattern, which are the same in every run.
fn noise(shape: &[usize]) -> Result<Tensor> {
    let mut source = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    Tensor::from_vec(Vec::from_iter((0..shape.iter().product()).map(|_: usize| 4. * source.f32() - 2.)), shape)
}

/// A function of one float tensor, traced for these sizes.
fn traced<R: IntoTensors>(sizes: &[i64], body: impl Fn(&Tensor) -> Result<R>) -> Result<ConcreteFunction> {
    let function = tf::function(|x: Tensor| body(&x).into_tensors());
    function.get_concrete_function([TensorSpec::new(sizes, tf::float32)])
}

fn converter(function: &ConcreteFunction) -> Converter {
    Converter::from_concrete_functions([(KEY, function.clone())])
}

/// The builtins of the main graph, in order.
fn builtins(converted: &Converted) -> Result<String> {
    let bytes = Bytes::copy_from_slice(converted.as_bytes());
    let model = tflite::Model::parse(&bytes)?;
    let names = model.subgraph(0)?.operators().map(|operator| Ok(operator?.name)).collect::<Result<Vec<_>>>()?;
    Ok(names.join(" "))
}

/// Runs the main signature on inputs in order, and gives them and the outputs by name.
fn run(converted: &Converted, inputs: &Tensors) -> Result<[Tensors; 2]> {
    let runner = Interpreter::from_bytes(converted.as_bytes(), ())?.get_signature_runner(KEY)?;
    let named = Tensors::named(runner.get_input_details().iter().map(|(name, _)| name).zip(inputs))?;
    let outputs = runner.call(&named)?;
    Ok([named, outputs])
}

/// Asserts that the file gives `expected` here, and leaves it for LiteRT to do the same.
fn assert_computes(name: &str, converted: &Converted, inputs: &Tensors, expected: &Tensors) -> Result<()> {
    let [inputs, outputs] = run(converted, inputs)?;
    assert_eq!(outputs.len(), expected.len(), "{name}");
    for (index, expected) in expected.iter().enumerate() {
        println!("{name}, output {index}");
        let output = outputs.field(&format!("output_{index}"))?;
        if expected.dtype().is_floating() { assert_close(output, expected) } else { assert_same(output, expected) }
    }
    converted.save(for_read_back(&format!("lite_{name}.tflite"), &inputs, expected)?)
}
