//! No op panics when one input or attribute of a recorded call is made wrong.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ferroflow::{self as tf, AttrValue, DType, Result, Tensor, s};

use crate::cases::CASES;
use crate::wire::Request;

/// With `FERROFLOW_MUTATIONS` set, all are damaged.
const CASES_FOR_EACH_OP: usize = 2;

#[test]
fn a_damaged_call_never_panics() {
    let wanted = if std::env::var_os("FERROFLOW_MUTATIONS").is_some() { usize::MAX } else { CASES_FOR_EACH_OP };
    let (mut seen, mut failures) = (BTreeMap::<_, usize>::new(), Vec::new());
    let is_small = |tensor: &Tensor| tensor.shape().num_elements() < Some(500);
    for case in CASES.iter().rev().filter(|case| case.outputs.is_some() && case.request.inputs.iter().all(is_small)) {
        let count = seen.entry(&case.request.op).or_default();
        *count += 1;
        tf::Limits::new().apply();
        let requests = if *count <= wanted { damaged(&case.request) } else { Vec::new() };
        // The extremes of int32 are sizes that could be allocated, slowly. No other test here comes near this limit.
        tf::Limits::new().max_tensor_bytes(16 << 20).apply();
        for (what, request) in requests {
            if catch_unwind(AssertUnwindSafe(|| (request.run(&request.inputs), traced(&request)))).is_err() {
                failures.push(format!("{case} with {what}"));
            }
        }
    }
    assert!(seen.len() > 200 && failures.is_empty(), "{}", failures.join("\n"));
}

fn damaged(request: &Request) -> Vec<(String, Request)> {
    let mut requests = Vec::new();
    for (index, input) in request.inputs.iter().enumerate() {
        for (how, wrong) in wrong_tensors(input) {
            let (Ok(wrong), mut request) = (wrong, request.clone()) else { continue };
            request.inputs[index] = wrong;
            requests.push((format!("input {index} {how}"), request));
        }
    }
    for (index, (name, value)) in request.attrs.iter().enumerate() {
        for wrong in wrong_attributes(value) {
            let mut request = request.clone();
            request.attrs[index].1 = wrong.clone();
            requests.push((format!("{name} = {wrong:?}"), request));
        }
    }
    requests
}

fn wrong_tensors(x: &Tensor) -> Vec<(String, Result<Tensor>)> {
    let shapes = [
        ("without rows", x.slice(s![..0])),
        ("without columns", x.slice(s![..., ..0])),
        ("without its second axis", x.slice(s![.., ..0])),
        ("shorter", x.slice(s![1..])),
        ("narrower", x.slice(s![..., 1..])),
        ("longer", tf::concat([x, x], 0)),
        ("empty and long", emptied(x, 0)),
        ("empty and wide", emptied(x, -1)),
        ("of lower rank", x.slice(s![0])),
        ("of higher rank", x.slice(s![NewAxis])),
    ];
    let values: &[f64] = match x.dtype() {
        DType::Int64 => &[-2.0, 0.0, 9.0, f64::MAX, f64::MIN],
        DType::Int32 => &[-2.0, 0.0, 9.0, i32::MAX as f64, i32::MIN as f64],
        _ => &[0.0, f64::NAN, f64::INFINITY],
    };
    let filled =
        values.iter().map(|&value| (format!("all {value:e}"), tf::fill(x.shape(), tf::cast(value, x.dtype()))));
    shapes.into_iter().map(|(how, wrong)| (how.to_owned(), wrong)).chain(filled).collect()
}

fn wrong_attributes(value: &AttrValue) -> Vec<AttrValue> {
    const NUMBERS: [i64; 5] = [-2, 0, 9, i64::MAX, i64::MIN];
    match value {
        AttrValue::Int(_) => NUMBERS.map(Into::into).into(),
        AttrValue::Ints(list) => {
            NUMBERS.map(|number| vec![number; list.len()].into()).into_iter().chain([[1].into()]).collect()
        }
        AttrValue::Bool(flag) => vec![(!flag).into()],
        AttrValue::Float(_) => vec![f32::NAN.into(), (-1f32).into()],
        AttrValue::String(_) => vec!["".into(), "é".into()],
        _ => Vec::new(),
    }
}

/// The call as a loaded graph would hold it: its integers are constants, and the other inputs have unknown sizes.
fn traced(request: &Request) -> Result<tf::Tensors> {
    let function = tf::function(|arguments: Vec<Tensor>| {
        let input =
            |(argument, value): (Tensor, &Tensor)| if value.dtype().is_integer() { value.clone() } else { argument };
        request.apply(&Vec::from_iter(arguments.into_iter().zip(&request.inputs).map(input)))
    });
    let spec = |input: &Tensor| tf::TensorSpec::new(vec![-1; input.rank().unwrap_or(0)], input.dtype());
    function.get_concrete_function(request.inputs.iter().map(spec))?.call(request.inputs.clone())
}

/// No elements, which costs a file nothing, but vast along the first or the last axis.
fn emptied(x: &Tensor, axis: i64) -> Result<Tensor> {
    let mut sizes = vec![1i64; x.rank().unwrap_or(0).max(2)];
    let last = sizes.len() - 1;
    (sizes[0], sizes[last]) = if axis == 0 { (1 << 40, 0) } else { (0, 1 << 40) };
    Tensor::from_bytes(Vec::new(), x.dtype(), sizes)
}
