//! Gradient rules that users register by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::dispatch::{Derivative, GradientRule, Op, context, registry};
use crate::{Gradient, Operation, Result, error};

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
