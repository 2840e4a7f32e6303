//! The variables and tables of a file, and the ops that make, restore and update variables in version 1's ways.

use ferroflow_formats::proto::NodeDef;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::lowering::standard;
use super::{Lazy, Scope, Value, attr, required, tensors, values};
use crate::dispatch::OpDef;
use crate::dispatch::route::{Site, dispatch};
use crate::dispatch::schema::{Arg, ArgType};
use crate::{ByteString, DType, Result, Tensor, TensorShape, TensorSpec, Variable, bail, ensure, error, init_scope};

/// Reads a tensor from a checkpoint, given its key and which slice of it is wanted.
type ReadSaved = Box<dyn Fn(&str, &str) -> Result<Tensor> + Send>;

#[derive(Default)]
pub struct Resources {
    /// Handles by their shared name, in the order of their making.
    handles: Mutex<(FxHashMap<String, usize>, Vec<Tensor>)>,
    /// The checkpoint while it is being restored.
    pub checkpoint: Mutex<Option<ReadSaved>>,
    /// What has been read from the checkpoint, by key. A variable that is given one holds that very tensor.
    pub restored: Mutex<Vec<(String, Tensor)>>,
}

impl Resources {
    fn shared(&self, node: &NodeDef, make: impl FnOnce(&str) -> Result<Tensor>) -> Result<Tensor> {
        /// The shared name with which TensorFlow asks for a resource that is not shared.
        const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
        let name = attr::<String>(node, "shared_name").filter(|name| !name.is_empty() && name != ANONYMOUS);
        let name = name.unwrap_or_else(|| node.name.clone());
        let (positions, handles) = &mut *self.handles.lock();
        if !positions.contains_key(&name) {
            handles.push(init_scope(|| make(&name))?);
        }
        Ok(handles[*positions.entry(name).or_insert(handles.len() - 1)].clone())
    }

    pub fn variables(&self) -> Vec<Variable> {
        self.handles.lock().1.iter().filter_map(Variable::from_handle).collect()
    }
}

fn variable_of(value: &Lazy) -> Result<Variable> {
    match value.clone()? {
        Value::Reference(variable) => Some(variable),
        Value::Tensor(handle) => handle.hint().and_then(Variable::from_handle),
    }
    .ok_or_else(|| error!(InvalidArgument, "the input to be updated is not a variable"))
}

impl Scope<'_> {
    pub(super) fn variable(&self, node: &NodeDef, _: &[Lazy]) -> Result<Vec<Lazy>> {
        let shape: TensorShape = attr(node, "shape").unwrap_or_else(TensorShape::unknown);
        // The oldest op cannot tell a scalar from an unknown shape.
        let shape = if node.op == "Variable" && shape.rank() == Some(0) { TensorShape::unknown() } else { shape };
        let spec = TensorSpec::new(shape, required(node, "dtype")?);
        let handle = self
            .body
            .importer
            .resources
            .shared(node, |name| Ok(Variable::uninitialized(name, spec).handle().clone()))?;
        let handle = Ok(Value::Tensor(handle));
        Ok(vec![if node.op == "VarHandleOp" { handle } else { variable_of(&handle).map(Value::Reference) }])
    }

    /// Makes a table once for the file, and for no other.
    pub(super) fn table(&self, node: &NodeDef, inputs: Vec<Tensor>) -> Result<Vec<Lazy>> {
        let make = |_: &str| {
            let mut op = self.body.importer.op_of(node)?;
            op.attrs.retain(|(name, _)| *name != "shared_name");
            ensure!(!inputs.iter().any(Tensor::is_symbolic), "what a table is made from must be constant");
            Ok(dispatch(op, inputs.into_iter().collect(), Site::default())?.remove(0))
        };
        self.body.importer.resources.shared(node, make).map(|handle| values([handle]))
    }

    pub(super) fn restore(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let resources = &self.body.importer.resources;
        let (checkpoint, [_, keys, slices]) = (resources.checkpoint.lock(), inputs) else {
            bail!("{} takes three inputs", node.op)
        };
        let Some(checkpoint) = checkpoint.as_ref() else {
            return self.plain(node, self.body.importer.op_of(node), tensors(inputs)?);
        };
        let texts = |texts: &Lazy| texts.clone()?.tensor()?.to_vec::<ByteString>();
        let read = |(key, slice): (&ByteString, &ByteString)| {
            let tensor = checkpoint(key.to_str()?, slice.to_str()?)?;
            resources.restored.lock().push((key.to_str()?.to_owned(), tensor.clone()));
            Ok(Value::Tensor(tensor))
        };
        Ok(texts(keys)?.iter().zip(&texts(slices)?).map(read).collect())
    }

    /// The ops that assign through a reference and pass it on.
    pub(super) fn update(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let Some((reference, rest)) = inputs.split_first() else { bail!("{} lacks inputs", node.op) };
        let variable = variable_of(reference)?;
        match (&*node.op, &tensors(rest)?[..]) {
            ("IsVariableInitialized", []) => {
                return crate::op("VarIsInitializedOp").input(variable.handle()).run().map(values);
            }
            ("Assign", [value]) => variable.assign(value),
            ("AssignAdd", [delta]) => variable.assign_add(delta),
            ("AssignSub", [delta]) => variable.assign_sub(delta),
            _ => bail!("{} cannot have {} inputs", node.op, inputs.len()),
        }?;
        Ok(vec![reference.clone()])
    }

    /// Runs a scatter or an optimizer's step as its [twin](resource_twin), and passes the first reference on.
    pub(super) fn update_as_resource(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let mut twin = NodeDef { op: format!("Resource{}", node.op), ..node.clone() };
        // The inputs imply the dtype, whose attribute the twin may call otherwise.
        twin.attr.remove("T");
        let op = self.body.importer.op_of(&twin)?;
        let declared = op.schema().input_args(&op, inputs.len())?;
        let operand = |(arg, input): (&&Arg, &Lazy)| match arg.dtype {
            ArgType::Fixed(DType::Resource) => Ok(variable_of(input)?.handle().clone()),
            _ => input.clone()?.tensor(),
        };
        op.apply(&declared.iter().zip(inputs).map(operand).collect::<Result<Vec<_>>>()?)?;
        Ok(inputs[..1].to_vec())
    }
}

/// The op that does to a resource variable what this one does through a reference.
pub(super) fn resource_twin(op: &str) -> Option<&'static OpDef> {
    let is_update = ["Apply", "SparseApply", "Scatter", "StridedSliceAssign"].iter().any(|start| op.starts_with(start));
    is_update.then(|| standard(&format!("Resource{op}")))?
}
