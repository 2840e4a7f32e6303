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
    REGISTRY.get(name)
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
