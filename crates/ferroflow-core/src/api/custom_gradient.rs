//! [`custom_gradient`].

use std::sync::Arc;

use crate::autodiff::check_fit;
use crate::dispatch::recording::TRAINABLE_READS;
use crate::value::tensor::symbol::Step;
use crate::{
    ConcreteFunction, FromTensors, Gradient, IntoTensors, Operation, Result, Tensors, ensure, executing_eagerly, op,
};

/// Calls `function` on `inputs`, and differentiates it by the closure that it returns beside its outputs.
///
/// That closure gets the gradients of the outputs, in their form, and returns one for each input.
///
/// ```
/// # use ferroflow_core::{self as tf, Tensor};
/// fn log1pexp(x: &Tensor) -> tf::Result<Tensor> {
///     tf::custom_gradient(x, |x: Tensor| {
///         let e = tf::exp(x)?;
///         Ok((tf::math::log(1.0 + &e)?, move |upstream: Tensor| (upstream * (1.0 - 1.0 / (1.0 + &e))).eval()))
///     })
/// }
/// let x = tf::constant(100f32)?;
/// let tape = tf::GradientTape::new();
/// tape.watch(&x)?;
/// assert_eq!(tape.gradient(log1pexp(&x), &x)?.item::<f32>()?, 1.0);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// What `function` returns; and if it reads a trainable variable, whose gradient would be lost. Pass it as an input.
#[track_caller]
pub fn custom_gradient<X, Y, G, B>(inputs: impl IntoTensors, function: impl FnOnce(X) -> Result<(Y, B)>) -> Result<Y>
where
    X: FromTensors,
    Y: IntoTensors + FromTensors,
    G: IntoTensors,
    B: Fn(Y) -> Result<G> + Send + Sync + 'static,
{
    let inputs = inputs.into_tensors()?;
    let reads_before = TRAINABLE_READS.get();
    let (outputs, backward) = function(inputs.clone().unpack()?)?;
    let outputs = outputs.into_tensors()?;
    ensure!(
        TRAINABLE_READS.get() == reads_before,
        "custom_gradient: the function reads a trainable variable; pass it as an input"
    );
    attach(&inputs, &outputs, Box::new(move |upstream| backward(upstream.unpack()?).into_tensors()))?.unpack()
}

type Backward = Box<dyn Fn(Tensors) -> Result<Tensors> + Send + Sync>;

/// Passes the outputs through an `IdentityN` that also reads the inputs, and whose rule sends gradients only to those.
#[track_caller]
fn attach(inputs: &Tensors, outputs: &Tensors, backward: Backward) -> Result<Tensors> {
    ensure!(
        outputs.iter().all(|output| Step::of(output).is_none()),
        "custom_gradient cannot stand between layers; call it inside a layer"
    );
    let structure = outputs.structure().clone();
    let (input_count, output_count) = (inputs.len(), outputs.len());

    // A graph outlives the symbolic tensors that the closure captured, so it gets them as further inputs instead.
    let (traced, captures) = if executing_eagerly() {
        (None, Vec::new())
    } else {
        let (traced, captures) = ConcreteFunction::trace_like("custom_gradient", outputs, &backward)?.open_captures();
        (Some(traced), captures)
    };
    let backward = traced.ok_or(backward);

    let rule = move |operation: &Operation, upstream: &[Gradient]| {
        let (outputs, rest) = operation.inputs().split_at(output_count);
        let upstream = upstream.iter().zip(outputs).map(|(gradient, output)| gradient.or_zeros_like(output));
        let mut upstream = upstream.collect::<Result<Vec<_>>>()?;
        let given = match &backward {
            Ok(traced) => {
                upstream.extend_from_slice(&rest[input_count..]);
                traced.call(upstream)?
            }
            Err(closure) => closure(Tensors::from_parts(upstream, structure.clone()))?,
        };
        check_fit(&given.iter().map(Gradient::from).collect::<Vec<_>>(), &rest[..input_count])?;
        let mut gradients = vec![Gradient::NONE; output_count];
        gradients.extend(given.into_iter().map(Gradient::from));
        gradients.resize(operation.inputs().len(), Gradient::NONE);
        Ok(gradients)
    };
    let passed =
        op("IdentityN").inputs(outputs).inputs(inputs).inputs(captures).custom_gradient(Arc::new(rule)).run()?;
    outputs.repack(passed.into_iter().take(output_count))
}
