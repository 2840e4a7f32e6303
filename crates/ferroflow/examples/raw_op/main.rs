//! Runs any op by TensorFlow's name for it: one JSON request a line on stdin, and one reply a line on stdout.
//!
//! ```sh
//! echo '{"op": "Neg", "inputs": [{"dtype": "int8", "shape": [2], "data": "AQI="}]}' | cargo run --example raw_op
//! ```
//!
//! A reply holds `outputs` and, if the request has `cotangents`, `gradients`; or else an `error` and its `kind`. See
//! [`wire`] for the rest of the format.

mod wire;

use std::io::{self, BufRead, Write};

use ferroflow as tf;
use serde_json::{Value, json};

fn reply(line: &str) -> tf::Result<Value> {
    let request = wire::Request::parse(&serde_json::from_str(line).map_err(wire::malformed)?)?;
    let (outputs, gradients) = request.run(&request.inputs)?;
    let mut reply = json!({ "outputs": outputs.iter().map(encode).collect::<tf::Result<Value>>()? });
    if request.cotangents.is_some() {
        reply["gradients"] = gradients
            .iter()
            .map(|gradient| gradient.as_ref().map_or(Ok(Value::Null), encode))
            .collect::<tf::Result<_>>()?;
    }
    Ok(reply)
}

fn encode(tensor: &tf::Tensor) -> tf::Result<Value> {
    use base64::prelude::{BASE64_STANDARD, Engine};

    let data: Value = match tensor.dtype() {
        tf::DType::String => {
            tensor.as_slice::<tf::ByteString>()?.iter().map(|item| BASE64_STANDARD.encode(item)).collect()
        }
        _ => BASE64_STANDARD.encode(tensor.as_bytes()?).into(),
    };
    Ok(json!({ "dtype": tensor.dtype().name(), "shape": tensor.shape().dims()?, "data": data }))
}

fn main() -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lock().lines() {
        let refusal = |error: tf::Error| json!({ "error": error.message(), "kind": format!("{:?}", error.kind()) });
        writeln!(stdout, "{}", reply(&line?).unwrap_or_else(refusal))?;
        stdout.flush()?;
    }
    Ok(())
}
