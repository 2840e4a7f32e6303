//! The ops that update variables leave what TensorFlow's leave: eagerly, and through traced functions.

use ferroflow::{self as tf, ErrorKind, Result, Tensor, Variable};
use serde_json::Value;

use crate::replay::compare;
use crate::wire::{self, Request};

/// The variables' values after the call.
fn updated(request: &Request, count: usize, is_traced: bool) -> Result<Vec<Tensor>> {
    let variables = request.inputs[..count].iter().map(Variable::new).collect::<Result<Vec<_>>>()?;
    let update = |operands: Vec<Tensor>| {
        let handles = variables.iter().map(|variable| variable.handle().clone());
        request.apply(&Vec::from_iter(handles.chain(operands)))?;
        variables.iter().map(Variable::read_value).collect::<Result<Vec<_>>>()
    };
    let operands = request.inputs[count..].to_vec();
    if is_traced { tf::function(update).call(operands) } else { update(operands) }
}

#[test]
fn variables_end_as_in_tensorflow() -> Result<()> {
    let mut lines = Vec::new();
    lzma_rs::xz_decompress(&mut &include_bytes!("data/stateful/updates.jsonl.xz")[..], &mut lines).unwrap();
    let mut failures = Vec::new();
    for line in str::from_utf8(&lines).unwrap().lines() {
        let json: Value = line.parse().unwrap();
        let request = Request::parse(&json)?;
        let expected = json.get("updated").map(wire::optional_tensors).transpose()?;
        for is_traced in [false, true] {
            let outcome = match (updated(&request, json["variables"].as_u64().unwrap() as usize, is_traced), &expected)
            {
                (Ok(ours), Some(theirs)) => {
                    ours.iter().zip(theirs.iter().flatten()).try_for_each(|(a, b)| compare(a, b, 1.0))
                }
                (Err(error), None) if error.kind() == ErrorKind::InvalidArgument => Ok(()),
                (Err(error), _) => Err(error.to_string()),
                (Ok(_), None) => Err("accepted what TensorFlow refuses".into()),
            };
            failures.extend(outcome.err().map(|why| format!("{} {:?}: {why}", request.op, request.attrs)));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
