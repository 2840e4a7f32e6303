//! One node as dispatched ops.

use ferroflow_formats::proto::{AttrKind, NodeDef};

use super::resources::resource_twin;
use super::spelled::spelling;
use super::{FileAccess, Importer, Lazy, Scope, Value, attr, required, tensors, values};
use crate::control::is_true;
use crate::dispatch::route::{Site, dispatch};
use crate::dispatch::{Op, OpDef, registry};
use crate::graph_def::values::{read_attr, read_tensor};
use crate::ops::imported::{FileUse, file_use};
use crate::{AttrValue, DType, Operation, Result, Tensor, TensorShape, bail, error, op};

type Lowering<'a> = fn(&Scope<'a>, &NodeDef, &[Lazy]) -> Result<Vec<Lazy>>;

/// Attributes that tune TensorFlow's execution, and do not change a result.
const TUNING: [&str; 7] =
    ["use_cudnn_on_gpu", "use_locking", "grad_a", "grad_b", "grad_x", "grad_y", "validate_indices"];

/// How an op that exists only in files is evaluated.
fn lowering<'a>(op: &str) -> Option<Lowering<'a>> {
    Some(match op {
        "Const" => |_, node, _| match node.attr.get("value").and_then(|value| value.value.as_ref()) {
            Some(AttrKind::Tensor(value)) => Ok(values([read_tensor(value)?])),
            _ => bail!("a Const has no value"),
        },
        "NoOp" | "ControlTrigger" | "DisableCopyOnRead" => |_, _, _| Ok(Vec::new()),
        "Identity" | "Snapshot" | "GuaranteeConst" | "DeepCopy" | "DebugGradientIdentity" | "XlaSharding" => {
            |_, _, inputs| tensors(inputs).map(values)
        }
        "IdentityN" | "XlaOptimizationBarrier" => {
            |_, _, inputs| Ok(inputs.iter().map(|input| input.clone()?.tensor().map(Value::Tensor)).collect())
        }
        "RefIdentity" | "NextIteration" | "RefNextIteration" | "LoopCond" | "Merge" | "RefMerge" => {
            |_, _, inputs| inputs.iter().map(|input| input.clone().map(Ok)).collect()
        }
        "Switch" | "RefSwitch" => Scope::lone_switch,
        "Enter" | "RefEnter" | "Exit" | "RefExit" => |_, _, _| bail!("a tensor inside a loop cannot be fetched"),
        // Gathering requests into batches does not change what each of them gets.
        "PartitionedCall" | "StatefulPartitionedCall" | "BatchFunction" => Scope::partitioned_call,
        "If" | "StatelessIf" | "Case" | "StatelessCase" => Scope::selection,
        "While" | "StatelessWhile" => Scope::repetition,
        "OptionalFromValue" => Scope::optional,
        "VarHandleOp" | "Variable" | "VariableV2" => Scope::variable,
        "RestoreV2" => Scope::restore,
        "Assign" | "AssignAdd" | "AssignSub" | "IsVariableInitialized" => Scope::update,
        _ if resource_twin(op).is_some() => Scope::update_as_resource,
        "TensorArrayV3"
        | "TensorArrayCloseV3"
        | "TensorArraySizeV3"
        | "TensorArrayReadV3"
        | "TensorArrayGatherV3"
        | "TensorArrayConcatV3"
        | "TensorArrayWriteV3"
        | "TensorArrayScatterV3"
        | "TensorArraySplitV3" => Scope::tensor_array,
        _ if spelling(op).is_some() => |_, node, inputs| {
            let spelled = spelling(&node.op).map(|spell| spell(node, &tensors(inputs)?));
            spelled.transpose().map(values)
        },
        _ => return None,
    })
}

/// Whether loading understands an op without a kernel of that name.
pub fn is_lowered(op: &str) -> bool {
    lowering(op).is_some()
}

/// Whether there is a kernel of this name that a file may call: one of TensorFlow's, or one that the program has added.
pub fn is_standard(op: &str) -> bool {
    standard(op).is_some()
}

/// The op of this name that a file may hold. Ferroflow's own ops trust the passes that add them, so a file has none.
pub(super) fn standard(op: &str) -> Option<&'static OpDef> {
    registry::find(op).filter(|def| !def.is_internal)
}

/// What an op of TensorFlow's runtime does is not known here, so this goes by the names that TensorFlow gives to paths.
fn may_name_a_file(def: &'static OpDef) -> bool {
    const WORDS: [&str; 9] = ["file", "path", "prefix", "dir", "logdir", "url", "uri", "region", "reader"];
    let schema = def.schema();
    // A count such as `top_paths` names nothing.
    let texts = schema.attrs.iter().filter(|attr| matches!(attr.kind, "string" | "strings"));
    let mut names = schema.inputs.iter().map(|arg| arg.name).chain(texts.map(|attr| attr.name));
    let is_path = |part: &str| WORDS.iter().any(|word| part.starts_with(word)) && part != "direction";
    def.is_foreign && names.any(|name| name.split('_').any(is_path))
}

impl Importer {
    pub(super) fn supports(&self, op: &str) -> bool {
        lowering(op).is_some() || self.functions.contains_key(op) || standard(op).is_some()
    }

    pub(super) fn op_of(&self, node: &NodeDef) -> Result<Op> {
        /// Up to this version of the format, a placeholder's shape without sizes means that it is unknown.
        const LAST_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;
        let mut op = Op::new(&node.op)?;
        if op.def.is_internal {
            return Err(error!(Unimplemented, "{} is not one of TensorFlow's ops", node.op));
        }
        for (name, value) in node.attr.iter().filter(|(name, _)| !name.starts_with('_')) {
            if op.schema().attr(name).is_ok() || !TUNING.contains(&&**name) {
                op.set(name, read_attr(value).map_err(|error| error.context(format_args!("attribute {name}")))?)?;
            }
        }
        let version = self.graph.versions.as_ref().map_or(0, |versions| versions.producer);
        if node.op == "Placeholder"
            && version <= LAST_WITHOUT_SCALAR_PLACEHOLDERS
            && op.shape_attr("shape").rank() == Some(0)
        {
            op.set("shape", TensorShape::unknown().into())?;
        }
        Ok(op)
    }

    /// What is not supported inside a node that holds a whole computation.
    pub(super) fn unsupported_inside(&self, node: &NodeDef) -> Vec<String> {
        let inlining = standard(&node.op).and_then(|def| def.inlining);
        inlining.and_then(|inlining| Some((inlining.unsupported)(&self.op_of(node).ok()?))).unwrap_or_default()
    }

    /// Confines the files that an op names.
    fn guard_files(&self, node: &NodeDef, inputs: &mut [Tensor]) -> Result<()> {
        let is_attribute = matches!(file_use(&node.op), Some(FileUse::ReadsNamed(_)));
        let mut named;
        let path = match file_use(&node.op) {
            Some(FileUse::Reads(input)) => inputs.get_mut(input),
            Some(FileUse::ReadsNamed(attribute)) => match self.op_of(node)?.raw_text(attribute) {
                [] => return Ok(()),
                path => {
                    named = Tensor::from_strings(vec![path.into()], &[]);
                    Some(&mut named)
                }
            },
            Some(FileUse::Other) => None,
            None if standard(&node.op).is_some_and(may_name_a_file) => None,
            None => return Ok(()),
        };
        match (&self.file_access, path) {
            (FileAccess::Any, _) => Ok(()),
            (FileAccess::Reading(folder), Some(path)) => {
                let confine = || op("ConfinedPath").input(&*path).attr("folder", &*folder.to_string_lossy()).output();
                // No op waits for the check of an attribute, so it cannot be left to the graph.
                *path = if is_attribute { crate::init_scope(confine)? } else { confine()? };
                Ok(())
            }
            _ => Err(error!(
                PermissionDenied,
                "{} would touch a file outside the model; load it with allow_file_access", node.op
            )),
        }
    }
}

impl Scope<'_> {
    pub(super) fn lower(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let importer = self.body.importer;
        if let Some(lowering) = lowering(&node.op) {
            // An error that only passes through keeps the node that it came from.
            let is_inherited = inputs.iter().any(Result::is_err);
            let outputs = self.within(&node.name, || lowering(self, node, inputs));
            return outputs.map_err(|error| {
                if is_inherited { error } else { error.context(format_args!("node {:?}", node.name)) }
            });
        }
        if importer.functions.contains_key(&node.op) {
            return self.within(&node.name, || importer.call_lazily(&node.op, inputs, &self.nesting));
        }
        let inputs = self.within(&node.name, || tensors(inputs))?;
        let in_node = |error: crate::Error| error.context(format_args!("node {:?}", node.name));
        let op = match (&*node.op, self.anchors.is_some(), standard(&node.op)) {
            ("Placeholder", false, _) => bail!("the placeholder {:?} needs a value", node.name),
            ("PlaceholderWithDefault", false, _) => return Ok(values(inputs)),
            // A loop's gradient sums the gradients of its lists.
            ("AddN", ..) if inputs.first().is_some_and(|first| first.dtype() == DType::Variant) => {
                let add = |sum: Tensor, list: &Tensor| op("TensorListAdd").input(sum).input(list).output();
                return inputs[1..].iter().try_fold(inputs[0].clone(), add).map(|sum| values([sum])).map_err(in_node);
            }
            (_, _, Some(def)) if def.makes_resource => return self.table(node, inputs).map_err(in_node),
            (_, true, None) => stand_in(node),
            _ => importer.op_of(node),
        };
        // The dtype of a stand-in's output is a guess, so it is no fault of this node's if it cannot take that.
        let guessed = inputs.iter().find_map(stood_in_for).filter(|_| op.is_ok());
        self.plain(node, op, inputs).map_err(|error| guessed.map_or(error, |op| in_node(unsupported(&op))))
    }

    /// Dispatches a node as one op, if it keeps to the files that it may touch.
    pub(super) fn plain(&self, node: &NodeDef, op: Result<Op>, mut inputs: Vec<Tensor>) -> Result<Vec<Lazy>> {
        let in_node = |error: crate::Error| error.context(format_args!("node {:?}", node.name));
        self.within(&node.name, || self.body.importer.guard_files(node, &mut inputs)).map_err(in_node)?;
        dispatch(op.map_err(in_node)?, inputs.into_iter().collect(), Site { location: None, node: Some(&node.name) })
            .map(values)
    }

    /// Branches wrap in optionals what only their gradients would read. In a file without those it is not computed.
    fn optional(&self, _: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let is_read = self.body.importer.reads_optionals;
        let call = if is_read { op("OptionalFromValue").inputs(tensors(inputs)?) } else { op("OptionalNone") };
        call.run().map(values)
    }

    /// A `Switch` that no `Merge` asked for can only be followed if its predicate is known.
    fn lone_switch(&self, _: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let dead = || error!(InvalidArgument, "a tensor inside a branch cannot be fetched");
        let [data, predicate] = inputs else { bail!("a Switch takes two inputs") };
        let predicate =
            Some(predicate.clone()?.tensor()?).filter(|predicate| !predicate.is_symbolic() && self.anchors.is_none());
        let taken = usize::from(is_true(&predicate.ok_or_else(dead)?)?);
        Ok((0..2).map(|output| if output == taken { data.clone() } else { Err(dead()) }).collect())
    }
}

/// The error for an op that cannot run here.
pub(super) fn unsupported(op: &str) -> crate::Error {
    Op::new(op).err().unwrap_or_else(|| error!(Unimplemented, "{op} is not one of TensorFlow's ops"))
}

/// The unsupported op whose [`stand_in`] gives this tensor, perhaps by way of ops that only pass it on.
fn stood_in_for(tensor: &Tensor) -> Option<String> {
    const LONGEST_WAY: usize = 8;
    let passed_on = |op: &Operation| op.inputs().first().filter(|_| op.op_type() == "Identity")?.op();
    let first = Some(tensor).filter(|tensor| tensor.is_symbolic()).and_then(Tensor::op);
    let source = std::iter::successors(first, passed_on).take(LONGEST_WAY).last()?;
    (source.op_type() == "Unsupported").then(|| source.get_attr("op").ok())?
}

/// An op that fails if it is run, but whose outputs can be fed instead. Their dtypes are what the attributes suggest.
fn stand_in(node: &NodeDef) -> Result<Op> {
    let listed = ["component_types", "output_types", "Tout", "dtypes"].into_iter().find_map(|name| attr(node, name));
    let lone = || ["dtype", "out_type", "Tout", "T"].into_iter().find_map(|name| required(node, name).ok());
    let mut op = Op::new("Unsupported")?;
    op.set("op", node.op.as_str().into())?;
    op.set("Tout", AttrValue::Types(listed.unwrap_or_else(|| vec![lone().unwrap_or(DType::Resource)])))?;
    Ok(op)
}
