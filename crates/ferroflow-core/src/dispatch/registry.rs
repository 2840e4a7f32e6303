//! All ops, by name.
//!
//! Any crate in a program adds ops with [`register_ops!`](crate::register_ops), as core does for its own. So a program
//! that only loads a model finds them too, although it calls none of that crate's functions.

use std::sync::LazyLock;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::{Derivative, OpDef};
use crate::{Error, Result, error};

/// Makes the definitions of some ops, when the first op is looked up.
pub struct OpFamily(pub fn() -> Vec<OpDef>);

inventory::collect!(OpFamily);

/// Adds the ops that a `fn() -> Vec<OpDef>` returns to every program that links the crate in which this stands.
///
/// ```
/// use ferroflow_core::{self as tf, internal::ops::OpDef};
///
/// fn definitions() -> Vec<OpDef> {
///     let cube = OpDef::new("Cube", "(x: T) -> (y: T)").shape_of_input(0).composed(|call| call.input(0).pow(3));
///     vec![cube.gradient(0, |forward, grad| (grad * 3 * tf::square(forward.input(0))).eval())]
/// }
///
/// tf::register_ops!(definitions);
///
/// # fn main() -> tf::Result<()> {
/// let x = tf::Variable::new(2f32)?;
/// let tape = tf::GradientTape::new();
/// let cube = tf::raw_ops::op("Cube").input(&x).output()?;
/// assert_eq!((cube.item::<f32>()?, tape.gradient(&cube, &x)?.item::<f32>()?), (8.0, 12.0));
/// # Ok(()) }
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! register_ops {
    ($definitions:path) => {
        $crate::internal::inventory::submit!($crate::internal::OpFamily($definitions));
    };
}

/// The ops of TensorFlow's own runtime, which is asked for those that no family defines.
pub(crate) struct ForeignOps {
    pub find: fn(&str) -> Option<&'static OpDef>,
    /// It fails if a library was named that cannot be loaded.
    pub is_loaded: fn() -> Result<bool>,
}

inventory::collect!(ForeignOps);

fn foreign_ops() -> Option<&'static ForeignOps> {
    inventory::iter::<ForeignOps>.into_iter().next()
}

static REGISTRY: LazyLock<FxHashMap<&'static str, OpDef>> = LazyLock::new(|| {
    let mut registry = FxHashMap::default();
    for OpFamily(definitions) in inventory::iter::<OpFamily> {
        for def in definitions() {
            let name = def.name;
            assert!(registry.insert(name, def).is_none(), "{name} is defined twice");
        }
    }
    registry
});

/// The ops that the program has added as it ran.
static ADDED: RwLock<Vec<&'static OpDef>> = RwLock::new(Vec::new());

#[inline]
pub(crate) fn find(name: &str) -> Option<&'static OpDef> {
    let added = || ADDED.read().iter().copied().find(|def| def.name == name);
    REGISTRY.get(name).or_else(added).or_else(|| (foreign_ops()?.find)(name))
}

pub(crate) fn add(def: OpDef) -> Result<()> {
    let mut added = ADDED.write();
    if REGISTRY.contains_key(def.name) || added.iter().any(|other| other.name == def.name) {
        return Err(error!(AlreadyExists, "there is an op of that name already"));
    }
    added.push(Box::leak(Box::new(def)));
    Ok(())
}

/// The error for ops that no engine has, with what can be done about it.
#[cold]
pub(crate) fn unsupported(complaint: std::fmt::Arguments) -> Error {
    const REMEDY: &str = "An op of your own can be added with CustomOp. TensorFlow's own ops can run on its C runtime";
    match foreign_ops().map(|ops| (ops.is_loaded)()) {
        None => error!(
            Unimplemented,
            "{complaint}. {REMEDY}: build with the libtensorflow feature, and name that library with FERROFLOW_LIBTENSORFLOW"
        ),
        Some(Ok(false)) => error!(
            Unimplemented,
            "{complaint}. {REMEDY}: name that library with FERROFLOW_LIBTENSORFLOW, --libtensorflow or config::load_libtensorflow"
        ),
        Some(Ok(true)) => error!(Unimplemented, "{complaint}, not even on TensorFlow's runtime"),
        Some(Err(cause)) => error!(Unimplemented, "{complaint}, and {}", cause.message()),
    }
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
            Derivative::Missing if def.replay.is_none() && def.inlining.is_none() => "missing",
            Derivative::None => "stops",
            _ => "yes",
        };
        let outputs = schema.outputs.iter().map(|arg| arg.name).collect();
        let attrs = schema.attrs.iter().map(|attr| attr.name).collect();
        OpSummary {
            name: def.name,
            outputs,
            attrs,
            dtypes,
            gradient,
            has_kernel: def.kernel.is_some() || def.inlining.is_some(),
            is_internal: def.is_internal,
        }
    };
    all().into_iter().map(summary).collect()
}
