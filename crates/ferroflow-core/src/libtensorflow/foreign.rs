//! Definitions of the ops that only the runtime has, made from its own schemas.

use std::sync::OnceLock;

use ferroflow_formats::proto::{self, ArgDef};
use rustc_hash::FxHashMap;

use super::device::{LONGEST_SHAPE, RuntimeDevice};
use crate::backend::Device;
use crate::dispatch::schema::{Arg, ArgType, AttrDef, Schema};
use crate::dispatch::{Args, Op, OpDef};
use crate::graph_def::export::nodes::all_attrs;
use crate::graph_def::export::{Library, constant, node};
use crate::graph_def::values::{read_attr, read_dtype, write_attr};
use crate::{Result, Tensor, TensorShape, executing_eagerly};

pub(super) struct Ops {
    cpu: &'static RuntimeDevice,
    by_name: FxHashMap<String, (proto::OpDef, OnceLock<Option<OpDef>>)>,
}

impl Ops {
    pub(super) fn new(cpu: &'static RuntimeDevice) -> Result<Self> {
        let by_name = cpu.runtime.ops()?.op.into_iter().map(|def| (def.name.clone(), (def, OnceLock::new())));
        Ok(Self { cpu, by_name: by_name.collect() })
    }

    pub(super) fn find(&'static self, name: &str) -> Option<&'static OpDef> {
        let (theirs, ours) = self.by_name.get(name)?;
        ours.get_or_init(|| define(theirs, self.cpu)).as_ref()
    }
}

/// `None` for an op with a reference argument or a quantised dtype, which cannot be called from here.
fn define(def: &'static proto::OpDef, cpu: &'static RuntimeDevice) -> Option<OpDef> {
    let attrs = def.attr.iter().map(attribute).collect::<Option<Vec<_>>>()?;
    let arguments = |args: &'static [ArgDef]| args.iter().map(|arg| argument(arg, def)).collect::<Option<Vec<_>>>();
    let (inputs, outputs) = (arguments(&def.input_arg)?, arguments(&def.output_arg)?);
    let defined = OpDef::foreign(&def.name, Schema::new(inputs, outputs, attrs))
        .shape(move |args| Ok(shapes(args, cpu)?))
        .kernel(move |call| cpu.execute(call.op, call.inputs));
    Some(if def.is_stateful { defined.writes_state() } else { defined })
}

fn attribute(def: &'static proto::AttrDef) -> Option<AttrDef> {
    const KINDS: [&str; 16] = [
        "int", "float", "bool", "string", "type", "shape", "tensor", "func", "ints", "floats", "bools", "strings",
        "types", "shapes", "tensors", "funcs",
    ];
    let kind = def.r#type.replace("list(", "").replace(')', "s");
    let mut attr = AttrDef::new(&def.name, KINDS.into_iter().find(|known| *known == kind)?);
    attr.default = def.default_value.as_ref().and_then(|value| attr.accept(read_attr(value).ok()?).ok());
    Some(attr)
}

fn argument(arg: &'static ArgDef, op: &proto::OpDef) -> Option<Arg> {
    let position = |name: &str| op.attr.iter().position(|attr| attr.name == name);
    let dtype = position(&arg.type_attr).map(ArgType::Attr).or(position(&arg.type_list_attr).map(ArgType::Each));
    let dtype = dtype.or_else(|| read_dtype(arg.r#type).ok().map(ArgType::Fixed))?;
    (!arg.is_ref).then(|| Arg { name: &arg.name, dtype, length: position(&arg.number_attr) })
}

/// The runtime's own shape rule, for a graph. An eager call's outputs say their shapes themselves.
fn shapes(args: &Args, cpu: &RuntimeDevice) -> Result<Vec<TensorShape>> {
    let (op, inputs): (&Op, _) = (args, args.inputs);
    let runs_now = executing_eagerly() && !inputs.iter().any(Tensor::is_symbolic);
    if runs_now || inputs.iter().any(|input| input.dtype().is_handle()) {
        return Ok(Vec::new());
    }
    let names = Vec::from_iter((0..inputs.len()).map(|index| format!("input_{index}")));
    let source = |(name, input): (&String, &Tensor)| {
        if !input.is_symbolic() && input.count() <= LONGEST_SHAPE {
            return constant(name, input.clone());
        }
        node(name, "Placeholder", [], [("dtype", input.dtype().into()), ("shape", input.shape().clone().into())])
    };
    let mut nodes = names.iter().zip(inputs).map(source).collect::<Result<Vec<_>>>()?;
    let mut call = node("call", op.name(), names, [])?;
    for (name, value) in all_attrs(op, &Vec::from_iter(inputs.iter().map(Tensor::dtype)))? {
        call.attr.insert(name.to_owned(), write_attr(&value)?);
    }
    nodes.push(call);
    let sizes = cpu.runtime.output_shapes(&Library::default().into_graph(nodes), "call")?;
    Ok(sizes.into_iter().map(|sizes| sizes.map_or_else(TensorShape::unknown, TensorShape::from)).collect())
}
