//! The recorded calls give TensorFlow's outputs, gradients and refusals: eagerly, and through traced functions.

use std::cell::Cell;

use ferroflow::{self as tf, Complex, DType, ErrorKind, Tensor, TensorShape, TensorSpec};

use crate::cases::{CASES, Case};
use crate::wire::Request;

type Answer = (Vec<Tensor>, Vec<Option<Tensor>>);

#[test]
fn eagerly() {
    replay(|request| request.run(&request.inputs));
}

#[test]
fn traced_with_known_shapes() {
    replay(|request| trace(request, TensorShape::clone));
}

#[test]
fn traced_with_unknown_sizes() {
    replay(|request| trace(request, |shape| vec![-1; shape.rank().unwrap()].into()));
}

#[test]
fn traced_with_unknown_ranks() {
    replay(|request| trace(&Request { cotangents: None, ..request.clone() }, |_| TensorShape::unknown()));
}

/// Runs a call as a graph that knows only `blur` of each input's shape, and checks the shapes that it predicted.
fn trace(request: &Request, blur: fn(&TensorShape) -> TensorShape) -> tf::Result<Answer> {
    let has_gradient = Cell::new(Vec::new());
    let function = tf::function(|inputs: Vec<Tensor>| {
        let (outputs, gradients) = request.run(&inputs)?;
        has_gradient.set(gradients.iter().map(Option::is_some).collect());
        Ok((outputs, gradients.into_iter().flatten().collect::<Vec<_>>()))
    });
    let specs = request.inputs.iter().map(|input| TensorSpec::new(blur(input.shape()), input.dtype()));
    let concrete = function.get_concrete_function(specs)?;
    let results = concrete.call(request.inputs.clone())?;
    for (predicted, result) in concrete.outputs().iter().zip(&results) {
        if !predicted.spec().is_compatible_with(result) {
            return Err(tf::error!(Internal, "predicted {}, but made {}", predicted.spec(), result.spec()));
        }
    }
    let (outputs, gradients): (Vec<Tensor>, Vec<Tensor>) = results.unpack()?;
    let mut gradients = gradients.into_iter();
    Ok((outputs, has_gradient.take().into_iter().map(|has| has.then(|| gradients.next().unwrap())).collect()))
}

fn replay(run: fn(&Request) -> tf::Result<Answer>) {
    let failure = |case: &Case| check(case, run(&case.request)).err().map(|why| format!("{case}: {why}"));
    let failures: Vec<_> = CASES.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} of {} cases fail:\n{}", failures.len(), CASES.len(), failures.join("\n"));
}

fn check(case: &Case, answer: tf::Result<Answer>) -> Result<(), String> {
    match (answer, &case.outputs) {
        (Err(error), None) if error.kind() == ErrorKind::InvalidArgument => Ok(()),
        (Err(error), _) => Err(format!("{:?}: {}", error.kind(), error.message())),
        (Ok(_), None) => Err("accepted what TensorFlow refuses".into()),
        (Ok((outputs, gradients)), Some(expected)) => {
            compare_all("output", &outputs.into_iter().map(Some).collect::<Vec<_>>(), expected, 1.0)?;
            let expected = case.gradients.as_ref().filter(|_| !gradients.is_empty());
            expected.map_or(Ok(()), |expected| compare_all("gradient", &gradients, expected, 10.0))
        }
    }
}

fn compare_all(what: &str, ours: &[Option<Tensor>], theirs: &[Option<Tensor>], slack: f64) -> Result<(), String> {
    if ours.len() != theirs.len() {
        return Err(format!("{} {what}s, expected {}", ours.len(), theirs.len()));
    }
    for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        let Some(theirs) = theirs else { continue };
        // No gradient stands for one of zeros.
        let ours = ours.clone().unwrap_or_else(|| tf::zeros_like(theirs).unwrap());
        compare(&ours, theirs, slack).map_err(|why| format!("{what} {index}: {why}"))?;
    }
    Ok(())
}

pub fn compare(ours: &Tensor, theirs: &Tensor, slack: f64) -> Result<(), String> {
    if ours.spec() != theirs.spec() {
        return Err(format!("{}, expected {}", ours.spec(), theirs.spec()));
    }
    let strings = |tensor: &Tensor| tensor.to_vec::<tf::ByteString>().ok();
    if ours.as_bytes().ok() == theirs.as_bytes().ok() && strings(ours) == strings(theirs) {
        return Ok(());
    }
    let relative = slack
        * match theirs.dtype().real_dtype() {
            DType::Float16 => 1e-2,
            DType::BFloat16 => 3e-2,
            DType::Float32 => 1e-4,
            DType::Float64 => 1e-7,
            _ => return Err(format!("{ours}, expected {theirs}")),
        };
    let widen = |tensor| tf::cast(tensor, DType::Complex128).unwrap().to_vec::<Complex<f64>>().unwrap();
    let (ours, theirs) = (widen(ours), widen(theirs));
    let size = |z: &Complex<f64>| z.re().hypot(z.im());
    let mut sizes: Vec<_> = theirs.iter().map(size).filter(|size| size.is_finite()).collect();
    let middle = sizes.len() / 2;
    let typical = if sizes.is_empty() { 0.0 } else { *sizes.select_nth_unstable_by(middle, f64::total_cmp).1 };
    let absolute = (relative * typical.max(0.1)).min(0.5);
    let is_close = |(a, b): (&Complex<f64>, &Complex<f64>)| match size(b) {
        finite if finite.is_finite() => (a.re() - b.re()).hypot(a.im() - b.im()) <= absolute + relative * finite,
        _ => a == b || [a, b].iter().all(|z| z.re().is_nan() || z.im().is_nan()),
    };
    let wrong = ours.iter().zip(&theirs).position(|pair| !is_close(pair));
    wrong.map_or(Ok(()), |at| Err(format!("element {at} is {:?}, expected {:?}", ours[at], theirs[at])))
}
