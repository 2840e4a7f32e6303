//! StableHLO's operations as TensorFlow's ops.
//!
//! A size that is a symbol in JAX is a scalar tensor in the module, computed from the arguments' shapes. It stays one
//! here, and the compiler works it out as it does any other arithmetic on shapes.

mod control;
mod convolution;
mod custom_calls;
mod elementwise;
mod indexing;
mod linalg;
mod reduction;
mod scope;
mod shapes;
mod sizes;
mod slicing;
mod sorting;
mod value;
mod windows;

use std::collections::BTreeSet;

use ferroflow_core::{ErrorKind, Result, Tensor, error};
use rustc_hash::FxHashSet;
use scope::{Call, Scope};
use value::Value;

use crate::module::{Module, NOT_SUPPORTED, Operation};

/// How an operation is dispatched.
#[derive(Clone, Copy)]
enum Rule {
    /// It works element by element, so its operands need not be broadcast first.
    Elementwise(elementwise::Rule),
    /// It has one result.
    One(fn(&Call) -> Result<Tensor>),
    Several(fn(&Call) -> Result<Vec<Tensor>>),
    /// It may leave a broadcast undone, or pass one on.
    Lazy(fn(&Call) -> Result<Vec<Value>>),
    /// It only says where or when something is computed.
    Identity,
}

fn rule_for(operation: &Operation) -> Option<Rule> {
    use Rule::{Identity, Lazy, One, Several};
    Some(match &*operation.name {
        "constant" => Lazy(shapes::constant),
        "broadcast_in_dim" | "dynamic_broadcast_in_dim" => Lazy(shapes::broadcast_in_dim),
        "iota" | "dynamic_iota" => Lazy(shapes::iota),
        "reshape" | "dynamic_reshape" => One(shapes::reshape),
        "transpose" => Lazy(shapes::transpose),
        "reverse" => One(shapes::reverse),
        "concatenate" => One(shapes::concatenate),
        "get_dimension_size" => One(shapes::dimension_size),
        "bitcast_convert" => One(shapes::bitcast),

        "slice" | "real_dynamic_slice" => One(slicing::slice),
        "dynamic_slice" => One(slicing::dynamic_slice),
        "dynamic_update_slice" => One(slicing::dynamic_update_slice),
        "pad" | "dynamic_pad" => One(slicing::pad),
        "gather" | "dynamic_gather" => One(indexing::gather),
        "scatter" => One(indexing::scatter),

        "dot_general" => One(linalg::dot_general),
        "cholesky" => One(linalg::cholesky),
        "triangular_solve" => One(linalg::triangular_solve),
        "fft" => One(linalg::fft),
        "convolution" | "dynamic_conv" => One(convolution::convolution),
        "batch_norm_inference" => One(convolution::batch_norm),
        "reduce" => Several(reduction::reduce),
        "reduce_window" => Several(windows::reduce_window),
        "map" => Several(reduction::map),
        "sort" => Several(sorting::sort),

        "call" => Lazy(control::call),
        "composite" => custom_calls::rule_for(operation.attributes.text("name").ok()?).unwrap_or(Lazy(control::call)),
        "custom_call" => custom_calls::rule_for(operation.attributes.text("call_target_name").ok()?)?,
        "if" | "case" => Several(control::branch),
        "while" => Several(control::repeat),
        "optimization_barrier" | "sdy.sharding_constraint" | "builtin.unrealized_conversion_cast" => Identity,
        name => Rule::Elementwise(elementwise::rule_for(name)?),
    })
}

/// An operation's name in a message.
fn describe(operation: &Operation) -> String {
    match operation.attributes.text("call_target_name") {
        Ok(target) => format!("stablehlo.custom_call @{target}"),
        Err(_) if operation.name.contains('.') => operation.name.to_string(),
        Err(_) => format!("stablehlo.{}", operation.name),
    }
}

/// What an operation that has a rule asks for beyond it.
fn limitation(operation: &Operation) -> Option<&'static str> {
    let result = operation.results.first()?.spec.as_ref().ok()?;
    match &*operation.name {
        "convolution" | "dynamic_conv" => convolution::limitation(operation, result),
        "scatter" => indexing::limitation(operation, result),
        "reduce_precision" => elementwise::reduced_dtype(&operation.attributes, result.dtype())
            .is_none()
            .then_some("to another precision than float32's or bfloat16's"),
        _ => None,
    }
}

/// The operations and types that cannot run, in the main function and in all that it calls.
pub(crate) fn unsupported(module: &Module) -> Vec<String> {
    let mut pending = Vec::from_iter(module.function("main"));
    let mut seen = FxHashSet::default();
    let mut names = BTreeSet::new();
    while let Some(block) = pending.pop() {
        let computing = |operation: &&Operation| !matches!(rule_for(operation), Some(Rule::Identity));
        let results = block.operations.iter().filter(computing).flat_map(|operation| &operation.results);
        let refusals = block.parameters.iter().chain(results).filter_map(|value| value.spec.as_ref().err());
        let refusals = refusals.filter(|refusal| refusal.kind() == ErrorKind::Unimplemented);
        names.extend(refusals.map(|refusal| refusal.message().trim_end_matches(NOT_SUPPORTED).to_owned()));
        for operation in &block.operations {
            if rule_for(operation).is_none() {
                names.insert(describe(operation));
            }
            names.extend(limitation(operation).map(|limitation| format!("{} {limitation}", describe(operation))));
            let called = control::callee(operation).into_iter().chain(operation.attributes.called_functions());
            pending.extend(called.filter(|name| seen.insert(*name)).flat_map(|name| module.function(name)));
            pending.extend(&operation.regions);
        }
    }
    names.into_iter().collect()
}

pub(crate) fn call_main(module: &Module, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
    let missing = unsupported(module);
    if !missing.is_empty() {
        return Err(error!(Unimplemented, "these StableHLO ops are not supported: {}", missing.join(", ")));
    }
    Scope::new(module).run_on_tensors(module.function("main")?, arguments)
}
