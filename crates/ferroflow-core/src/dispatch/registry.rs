//! All ops, by name.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::{Derivative, OpDef};

static REGISTRY: LazyLock<FxHashMap<&'static str, OpDef>> = LazyLock::new(|| {
    let mut registry = FxHashMap::default();
    for def in crate::ops::definitions() {
        let twin = registry.insert(def.name, def);
        assert!(twin.is_none(), "{} is defined twice", twin.map_or("", |def| def.name));
    }
    registry
});

#[inline]
pub(crate) fn find(name: &str) -> Option<&'static OpDef> {
    REGISTRY.get(name).or_else(|| crate::backend::foreign_op(name))
}

/// In alphabetical order.
pub(crate) fn all() -> Vec<&'static OpDef> {
    let mut defs: Vec<_> = REGISTRY.values().collect();
    defs.sort_by_key(|def| def.name);
    defs
}

/// The names of the ops that have a gradient rule of their own, in alphabetical order.
pub fn differentiable_ops() -> Vec<&'static str> {
    let has_rule = |def: &&OpDef| matches!(def.derivative, Derivative::PerInput(_) | Derivative::Joint(_));
    all().into_iter().filter(has_rule).map(|def| def.name).collect()
}

/// The names of all supported ops, in alphabetical order.
pub fn names() -> Vec<&'static str> {
    all().into_iter().map(|def| def.name).collect()
}

/// What the docs and the checks against TensorFlow say of an op.
pub struct OpSummary {
    pub name: &'static str,
    pub outputs: Vec<&'static str>,
    pub attrs: Vec<&'static str>,
    pub dtypes: Vec<crate::DType>,
    pub gradient: &'static str,
    pub has_kernel: bool,
    pub is_internal: bool,
}

/// Every op, by name.
pub fn op_summaries() -> Vec<OpSummary> {
    use super::schema::ArgType;
    let summary = |def: &'static OpDef| {
        let schema = def.schema();
        let arguments = || schema.inputs.iter().chain(&schema.outputs).map(|arg| arg.dtype);
        let dtypes = match arguments().find(|dtype| !matches!(dtype, ArgType::Fixed(_))).or(arguments().next()) {
            Some(ArgType::Attr(attr) | ArgType::Each(attr)) => schema.attrs[attr].dtypes.iter().collect(),
            Some(ArgType::Fixed(dtype)) => vec![dtype],
            None => Vec::new(),
        };
        let gradient = match def.derivative {
            Derivative::Missing if def.replay.is_none() => "missing",
            Derivative::None => "stops",
            _ => "yes",
        };
        let (outputs, attrs) =
            (schema.outputs.iter().map(|arg| arg.name).collect(), schema.attrs.iter().map(|attr| attr.name).collect());
        OpSummary {
            name: def.name,
            outputs,
            attrs,
            dtypes,
            gradient,
            has_kernel: def.kernel.is_some(),
            is_internal: def.is_internal,
        }
    };
    all().into_iter().map(summary).collect()
}
