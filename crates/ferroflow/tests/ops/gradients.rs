//! Every gradient rule in the registry agrees with finite differences, to first and second order.
//!
//! Samples come from the recorded calls, from [`crate::samples`], and from the ops that gradient rules call in turn.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use ferroflow::{self as tf, AttrValue, DType, Result, Tensor, Variable};

use crate::cases::CASES;
use crate::finite_differences::{Sample, is_continuous, noise_like, variables};
use crate::samples;
use crate::wire::Request;

const SAMPLES_FOR_EACH_OP: usize = 4;
const WRITTEN: &str = "a written sample";
const MOST_ELEMENTS: usize = 1500;

#[test]
fn every_rule_matches_finite_differences() -> Result<()> {
    let mut passes: BTreeMap<_, _> = tf::internal::differentiable_ops().into_iter().map(|op| (op, 0)).collect();
    // The tests of control flow check every order of the gradient of a traced branch or loop.
    passes.retain(|op, _| {
        !samples::REFUSE.contains(op) && !op.starts_with("Recorded") && !samples::is_straight_through(op)
    });
    let mut queue = VecDeque::new();
    for (op, sample) in samples::written()? {
        assert!(
            calls(&sample.backward()?)?.iter().any(|call| call.op_type() == op),
            "the sample of {op} does not call it"
        );
        queue.push_back((op.to_owned(), WRITTEN.to_owned(), sample));
    }
    for case in CASES.iter().filter(|case| case.outputs.is_some() && passes.contains_key(&*case.request.op)) {
        queue.extend(recorded(&case.request).map(|sample| (case.request.op.clone(), case.to_string(), sample)));
    }

    let mut failures = Vec::new();
    while let Some((op, origin, sample)) = queue.pop_front() {
        let is_wanted = |count: &&mut usize| **count < SAMPLES_FOR_EACH_OP || origin == WRITTEN;
        let Some(count) = passes.get_mut(&*op).filter(is_wanted) else { continue };
        // Seeding each check anew keeps a new op from changing the samples of all the others.
        tf::random::set_seed(2 + *count as u64);
        let second_order = || sample.backward()?.check().map_err(|error| error.context("the second order"));
        match sample
            .check()
            .and_then(|is_smooth| Ok(is_smooth && (samples::FIRST_ORDER_ONLY.contains(&&*op) || second_order()?)))
        {
            Ok(false) => {}
            Ok(true) => {
                *count += 1;
                let inner =
                    calls(&sample.backward()?)?.into_iter().filter_map(called).filter(|(inner, _)| *inner != op);
                queue.extend(inner.map(|(inner, sample)| (inner, format!("the gradient of {op}"), sample)));
            }
            Err(error) => {
                *count = SAMPLES_FOR_EACH_OP;
                failures.push(format!("{op}, from {origin}: {error}"));
            }
        }
    }
    let unchecked = passes.iter().filter(|(_, count)| **count == 0);
    failures
        .extend(unchecked.map(|(op, _)| format!("{op} has no sample at which it is smooth; add one to samples.rs")));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// A recorded call, in double precision if the op allows it, and moved off any ties and corners.
fn recorded(request: &Request) -> Option<Sample> {
    let widen = |dtype: DType| match dtype {
        _ if dtype.is_floating() => DType::Float64,
        _ if dtype.is_complex() => DType::Complex128,
        _ => dtype,
    };
    tf::random::set_seed(1);
    let mut wide = request.clone();
    wide.inputs.iter_mut().for_each(|input| *input = tf::cast(&*input, widen(input.dtype())).unwrap());
    for (_, value) in &mut wide.attrs {
        match value {
            AttrValue::Type(dtype) => *dtype = widen(*dtype),
            AttrValue::Types(dtypes) => dtypes.iter_mut().for_each(|dtype| *dtype = widen(*dtype)),
            _ => {}
        }
    }
    [wide, request.clone()].into_iter().find_map(|request| {
        let nudge = |input: &Tensor| {
            if is_continuous(input) { (input + noise_like(input)? * 0.03).eval() } else { Ok(input.clone()) }
        };
        let inputs =
            is_usable(&request.inputs).then(|| request.inputs.iter().map(nudge).collect::<Result<Vec<_>>>())?.ok()?;
        is_usable(&request.apply(&inputs).ok()?)
            .then(|| sample(&request.op.clone(), inputs, move |inputs| request.apply(inputs)))?
    })
}

fn is_usable(tensors: &[Tensor]) -> bool {
    let is_coarse = |tensor: &Tensor| matches!(tensor.dtype(), DType::Float16 | DType::BFloat16);
    let count: usize = tensors.iter().filter_map(|tensor| tensor.shape().num_elements()).sum();
    let has_floats = tensors.iter().any(|tensor| is_continuous(tensor) && tensor.shape().num_elements() > Some(0));
    let has_list = tensors.iter().any(|tensor| tensor.dtype() == DType::Variant);
    has_floats && !has_list && count <= MOST_ELEMENTS && !tensors.iter().any(is_coarse)
}

/// The ops that a sample's function calls.
fn calls(outer: &Sample) -> Result<Vec<tf::EagerOperation>> {
    let tape = tf::GradientTape::new();
    (outer.function)(&variables(&outer.point)?)?;
    Ok(tape.operations())
}

/// One such call, as a sample of its own.
fn called(call: tf::EagerOperation) -> Option<(String, Sample)> {
    let op = (is_usable(call.inputs()) && is_usable(call.outputs())).then(|| tf::internal::op_of(&call))?;
    Some((op.name().to_owned(), sample(op.name(), call.inputs().to_vec(), move |inputs| op.apply(inputs))?))
}

/// An op as a function from its float inputs to its float outputs.
fn sample(op: &str, inputs: Vec<Tensor>, apply: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + 'static) -> Option<Sample> {
    let fixed = samples::inputs_without_gradients(op);
    let free: Vec<_> =
        (0..inputs.len()).filter(|index| is_continuous(&inputs[*index]) && !fixed.contains(index)).collect();
    let point = free.iter().map(|&index| inputs[index].clone()).collect();
    let outputs = if samples::FIRST_OUTPUT_ONLY.contains(&op) { 1 } else { usize::MAX };
    let function = move |variables: &[Variable]| {
        let mut inputs = inputs.clone();
        for (&index, variable) in free.iter().zip(variables) {
            inputs[index] = variable.read_value()?;
        }
        Ok(apply(&inputs)?.into_iter().take(outputs).filter(is_continuous).collect())
    };
    (!samples::NEED_SPECIAL_INPUTS.contains(&op)).then(|| Sample { function: Rc::new(function), point })
}
