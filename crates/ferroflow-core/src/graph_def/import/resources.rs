//! The variables and tables of a file, and the ops that make, restore and update variables in version 1's ways.

use ferroflow_formats::proto::NodeDef;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Lazy, Scope, Value, attr, required, tensors, values};
use crate::dispatch::route::{Site, dispatch};
use crate::{ByteString, IntoTensor, Result, Tensor, TensorShape, TensorSpec, Variable, bail, error, init_scope, math};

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
    pub(super) fn table(&self, node: &NodeDef) -> Result<Vec<Lazy>> {
        let make = |_: &str| {
            let mut op = self.op_of(node)?;
            op.attrs.retain(|(name, _)| *name != "shared_name");
            Ok(dispatch(op, Default::default(), Site::default())?.remove(0))
        };
        self.body.importer.resources.shared(node, make).map(|handle| values([handle]))
    }

    pub(super) fn restore(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let resources = &self.body.importer.resources;
        let (checkpoint, [_, keys, slices]) = (resources.checkpoint.lock(), inputs) else {
            bail!("{} takes three inputs", node.op)
        };
        let Some(checkpoint) = checkpoint.as_ref() else { return self.plain(node, self.op_of(node), tensors(inputs)?) };
        let texts = |texts: &Lazy| texts.clone()?.tensor()?.to_vec::<ByteString>();
        let read = |(key, slice): (&ByteString, &ByteString)| {
            let tensor = checkpoint(key.to_str()?, slice.to_str()?)?;
            resources.restored.lock().push((key.to_str()?.to_owned(), tensor.clone()));
            Ok(Value::Tensor(tensor))
        };
        Ok(texts(keys)?.iter().zip(&texts(slices)?).map(read).collect())
    }

    /// The ops that write through a reference and pass it on, and the optimizers' ops of both versions.
    pub(super) fn update(&self, node: &NodeDef, inputs: &[Lazy]) -> Result<Vec<Lazy>> {
        let name = node.op.trim_start_matches("Resource");
        let slots = match name {
            "ApplyAdam" => 3,
            "ApplyMomentum" | "ApplyKerasMomentum" => 2,
            _ => 1,
        };
        let (variables, rest) =
            inputs.split_at_checked(slots).ok_or_else(|| error!(InvalidArgument, "{name} lacks inputs"))?;
        let variables = variables.iter().map(variable_of).collect::<Result<Vec<_>>>()?;
        let is_nesterov = attr(node, "use_nesterov").unwrap_or(false);
        match (name, &variables[..], &tensors(rest)?[..]) {
            ("IsVariableInitialized", [variable], []) => {
                return crate::op("VarIsInitializedOp").input(variable.handle()).run().map(values);
            }
            ("Assign", [variable], [value]) => variable.assign(value),
            ("AssignAdd", [variable], [delta]) => variable.assign_add(delta),
            ("AssignSub", [variable], [delta]) => variable.assign_sub(delta),
            ("ScatterUpdate", [variable], [indices, rows]) => variable.scatter_update(indices, rows),
            ("ScatterAdd", [variable], [indices, rows]) => variable.scatter_add(indices, rows),
            ("ScatterSub", [variable], [indices, rows]) => variable.scatter_sub(indices, rows),
            ("ApplyGradientDescent", [variable], [rate, gradient]) => variable.assign_sub(rate * gradient),
            ("ApplyMomentum", [variable, sum], [rate, gradient, momentum]) => {
                sum.assign(sum * momentum + gradient)?;
                variable
                    .assign_sub(rate * if is_nesterov { (gradient + sum * momentum).eval() } else { sum.into_tensor() })
            }
            ("ApplyKerasMomentum", [variable, velocity], [rate, gradient, momentum]) => {
                velocity.assign(velocity * momentum - gradient * rate)?;
                variable.assign_add(if is_nesterov {
                    (velocity * momentum - gradient * rate).eval()
                } else {
                    velocity.into_tensor()
                })
            }
            ("ApplyAdam", [variable, m, v], [power_1, power_2, rate, beta_1, beta_2, epsilon, gradient]) => {
                m.assign_add((gradient - m) * (1 - beta_1))?;
                v.assign_add((gradient * gradient - v) * (1 - beta_2))?;
                let direction =
                    if is_nesterov { (m * beta_1 + (1 - beta_1) * gradient).eval() } else { m.into_tensor() }?;
                variable.assign_sub(
                    direction * (rate * math::sqrt(1 - power_2) / (1 - power_1)) / (math::sqrt(v) + epsilon),
                )
            }
            _ => bail!("{} cannot have {} inputs", node.op, inputs.len()),
        }?;
        Ok(inputs[..usize::from(name == node.op)].to_vec())
    }
}
