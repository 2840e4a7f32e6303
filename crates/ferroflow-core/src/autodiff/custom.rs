//! Gradient rules that users write.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::recording::TRAINABLE_READS;
use crate::dispatch::{Derivative, GradientRule, Op, context, registry};
use crate::value::tensor::symbol::Step;
use crate::{
    ConcreteFunction, FromTensors, Gradient, IntoTensors, Operation, Result, Tensors, ensure, error, executing_eagerly,
    op,
};

static REGISTERED: RwLock<BTreeMap<String, GradientRule>> = RwLock::new(BTreeMap::new());

pub(super) fn registered_rule(name: &str) -> Option<GradientRule> {
    REGISTERED.read().get(name).cloned()
}

/// Registers a gradient rule for the whole process: Python's `RegisterGradient`.
///
/// `name` is an op that has no gradient yet, or a new name for [`gradient_override_map`]. The rule gets the
/// [`Operation`] and the gradient of each of its outputs, and returns one for each input.
///
/// ```
/// # use ferroflow_core as tf;
/// tf::register_gradient("StraightThrough", |operation, upstream| {
///     assert_eq!(operation.op_type(), "Round");
///     Ok(vec![upstream[0].clone()])
/// })?;
/// let x = tf::Variable::new(1.4f32)?;
/// let tape = tf::GradientTape::new();
/// let rounded = tf::gradient_override_map([("Round", "StraightThrough")], || tf::round(&x))?;
/// assert_eq!(tape.gradient(rounded * 3, &x)?.item::<f32>()?, 3.0);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// `AlreadyExists` if the name is taken, or is that of an op with a rule of its own.
pub fn register_gradient(
    name: &str,
    rule: impl Fn(&Operation, &[Gradient]) -> Result<Vec<Gradient>> + Send + Sync + 'static,
) -> Result<()> {
    let mut registered = REGISTERED.write();
    let is_built_in = registry::find(name).is_some_and(|def| !matches!(def.derivative, Derivative::Missing));
    if is_built_in || registered.contains_key(name) {
        return Err(error!(
            AlreadyExists,
            "{name} has a gradient already; register another name, and use gradient_override_map"
        ));
    }
    registered.insert(name.to_owned(), Arc::new(rule));
    Ok(())
}

/// Runs `work` so that each op named on the left is differentiated by the [registered](register_gradient) rule named
/// on the right.
///
/// # Errors
/// If an op or rule is unknown, and what `work` returns.
pub fn gradient_override_map<'a, R>(
    overrides: impl IntoIterator<Item = (&'a str, &'a str)>,
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    let resolve = |(op, rule)| {
        let found = registered_rule(rule).ok_or_else(|| error!(NotFound, "no gradient is registered as {rule:?}"))?;
        Ok((Op::new(op)?.name(), found))
    };
    let overrides = overrides.into_iter().map(resolve).collect::<Result<Vec<_>>>()?;
    let added = overrides.len();
    context::with(|context| context.gradient_overrides.extend(overrides));
    context::restoring(|context| context.gradient_overrides.truncate(context.gradient_overrides.len() - added), work)
}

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
        super::backprop::check_fit(&given.iter().map(Gradient::from).collect::<Vec<_>>(), &rest[..input_count])?;
        let mut gradients = vec![Gradient::NONE; output_count];
        gradients.extend(given.into_iter().map(Gradient::from));
        gradients.resize(operation.inputs().len(), Gradient::NONE);
        Ok(gradients)
    };
    let passed =
        op("IdentityN").inputs(outputs).inputs(inputs).inputs(captures).custom_gradient(Arc::new(rule)).run()?;
    outputs.repack(passed.into_iter().take(output_count))
}
