//! The nodes that only the compiler makes. Their ops are in no registry, so no file or caller can hold one.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use super::symbols::{Sizes, partial_shape};
use crate::dispatch::route::Site;
use crate::dispatch::{Inference, Op, OpDef, Outputs};
use crate::graph::Node;
use crate::{AttrValue, DType, Graph, Result, Tensor, TensorSpec};

const SIGNATURE: &str = "(input: Tin) -> (output: Tout)";
const ATTRS: &str = "Tin: types; Tout: types; work: tensor";

static PURE: LazyLock<OpDef> = LazyLock::new(|| OpDef::new("FusedStep", SIGNATURE).attrs(ATTRS));
static STATEFUL: LazyLock<OpDef> = LazyLock::new(|| OpDef::new("FusedUpdate", SIGNATURE).attrs(ATTRS).writes_state());
static VARYING: LazyLock<OpDef> = LazyLock::new(|| OpDef::new("VaryingValue", SIGNATURE).attrs(ATTRS).reads_state());

/// One output of a step.
#[derive(Clone)]
pub(crate) struct Output {
    pub dtype: DType,
    pub sizes: Sizes,
}

struct Declared {
    /// A [`Step`](ferroflow_ir::Step), or what a back end has lowered one to.
    work: Box<dyn Any + Send + Sync>,
    outputs: Vec<Output>,
}

/// Stands for a small tensor that a call's [`Binding`](super::Binding) holds.
struct Varying(usize);

fn attached<T: Any>(node: &Node) -> Option<&T> {
    let Some(AttrValue::Tensor(work)) = node.op.given("work") else { return None };
    work.object()
}

fn op_with(def: &'static OpDef, attachment: impl Any + Send + Sync) -> Op {
    let mut op = Op::of(def);
    op.attrs.push(("work", Tensor::from_object(DType::Variant, Arc::new(attachment)).into()));
    op
}

/// The work of a node that is a step, if that is a `T`.
pub(crate) fn work_of<T: Any>(node: &Node) -> Option<&T> {
    attached::<Declared>(node)?.work.downcast_ref()
}

pub(super) fn declared_outputs(node: &Node) -> Option<&[Output]> {
    attached::<Declared>(node).map(|declared| &declared.outputs[..])
}

/// The number of the varying value that a node stands for.
pub(crate) fn varying_value(node: &Node) -> Option<usize> {
    attached::<Varying>(node).map(|varying| varying.0)
}

pub(super) fn add_step(
    graph: &Graph,
    name: &str,
    work: Box<dyn Any + Send + Sync>,
    has_effect: bool,
    inputs: &[Tensor],
    outputs: Vec<Output>,
) -> Result<Outputs> {
    let specs = outputs.iter().map(|output| TensorSpec::new(partial_shape(&output.sizes), output.dtype)).collect();
    let op = op_with(if has_effect { &STATEFUL } else { &PURE }, Declared { work, outputs });
    graph.add(op, inputs, Inference { specs, is_final: true }, Site { location: None, node: Some(name) })
}

pub(super) fn add_varying_value(graph: &Graph, varying: usize, spec: TensorSpec) -> Result<Tensor> {
    let inference = Inference { specs: [spec].into(), is_final: true };
    Ok(graph.add(op_with(&VARYING, Varying(varying)), &[], inference, Site::default())?.remove(0))
}
