//! The Python objects that a SavedModel of version 2 records: their functions and variables, by attribute.

use ferroflow_formats::proto::{SavedObject, SavedObjectKind, StructuredKind, StructuredValue};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::load::{Loaded, SavedModel};
use crate::interchange::values::{read_dtype, read_shape};
use crate::limits::Nesting;
use crate::tensors::Structure;
use crate::{
    ConcreteFunction, IntoTensors, Result, Tensor, TensorSpec, Tensors, Variable, bail, ensure, error, init_scope,
};

/// A `tf.function` of a loaded model, which runs whichever of its saved traces fits the arguments.
pub struct RestoredFunction {
    model: SavedModel,
    traces: Vec<String>,
    traced: Mutex<FxHashMap<usize, ConcreteFunction>>,
}

/// The leaves of a saved structure of arguments or results.
#[derive(Default)]
struct Leaves {
    specs: Vec<TensorSpec>,
    flags: Vec<bool>,
}

impl Leaves {
    /// Collects the leaves of `value`, and returns its structure if there is a tensor in it.
    fn gather(&mut self, value: &StructuredValue) -> Result<Option<Structure>> {
        let mut named = |fields: Vec<(&String, &StructuredValue)>| {
            let fields = fields
                .into_iter()
                .filter_map(|(name, field)| self.gather(field).map(|field| Some((name.clone(), field?))).transpose());
            fields.collect::<Result<Vec<_>>>()
        };
        let structure = match &value.kind {
            Some(StructuredKind::Dict(dict)) => Structure::Named(named(dict.fields.iter().collect())?),
            Some(StructuredKind::NamedTuple(tuple)) => {
                let fields =
                    named(tuple.values.iter().filter_map(|pair| Some((&pair.key, pair.value.as_ref()?))).collect())?;
                Structure::List(fields.into_iter().map(|(_, field)| field).collect())
            }
            Some(StructuredKind::List(items) | StructuredKind::Tuple(items)) => Structure::List(
                items.values.iter().filter_map(|item| self.gather(item).transpose()).collect::<Result<_>>()?,
            ),
            Some(StructuredKind::TensorSpec(spec)) => {
                self.specs.push(TensorSpec::new(read_shape(spec.shape.as_ref()), read_dtype(spec.dtype)?));
                Structure::One
            }
            Some(StructuredKind::TypeSpec(_)) => {
                return Err(error!(Unimplemented, "the function passes a sparse or ragged value; call a signature"));
            }
            Some(StructuredKind::Bool(flag)) => {
                self.flags.push(*flag);
                return Ok(None);
            }
            _ => return Ok(None),
        };
        Ok(Some(structure).filter(|structure| structure.len() > 0))
    }

    fn of(value: Option<&StructuredValue>) -> Result<(Self, Structure)> {
        let mut leaves = Self::default();
        let structure = value.map(|value| leaves.gather(value)).transpose()?.flatten();
        Ok((leaves, structure.unwrap_or(Structure::flat(0))))
    }
}

impl Loaded {
    pub(super) fn object(&self, node: usize) -> Option<&SavedObject> {
        self.meta.object_graph_def.as_ref()?.nodes.get(node)
    }

    /// The node at a path of attributes such as `encoder.kernel`.
    pub(super) fn child(&self, path: &str) -> Option<usize> {
        path.split('.').try_fold(0, |node, name| {
            self.object(node)?
                .children
                .iter()
                .find(|child| child.local_name == name)
                .map(|child| child.node_id as usize)
        })
    }

    fn no_child(&self, kind: &str, path: &str) -> crate::Error {
        let names: Vec<_> =
            self.object(0).iter().flat_map(|root| &root.children).map(|child| &child.local_name).collect();
        error!(NotFound, "the model has no {kind} {path:?}; its attributes are {names:?}")
    }

    /// The value that a function captured from an object.
    fn captured(&self, node: usize) -> Result<Tensor> {
        let missing = || error!(DataLoss, "the function captures object {node}, which was not restored");
        let object = self.object(node).ok_or_else(missing)?;
        match &object.kind {
            Some(SavedObjectKind::Variable(_)) => Ok(self.objects.get(&node).ok_or_else(missing)?.handle().clone()),
            Some(SavedObjectKind::Asset(asset)) => {
                self.asset_path(self.assets()?.get(asset.asset_file_def_index as usize).ok_or_else(missing)?)
            }
            Some(SavedObjectKind::Constant(constant)) => {
                let body = self.importer.body();
                self.scope(&body)?.fetch(body.port(&constant.operation)?)
            }
            Some(SavedObjectKind::Resource(_)) => {
                let creator =
                    object.children.iter().find(|child| child.local_name == "_create_resource").ok_or_else(missing)?;
                let name = self.traces_of(creator.node_id as usize).pop().ok_or_else(missing)?;
                self.importer.call(&name, &[], &Nesting::default())?.single().cloned()
            }
            _ => Err(missing()),
        }
    }

    fn traces_of(&self, node: usize) -> Vec<String> {
        match self.object(node).and_then(|object| object.kind.as_ref()) {
            Some(SavedObjectKind::Function(function)) => function.concrete_functions.clone(),
            Some(SavedObjectKind::BareConcreteFunction(function)) => vec![function.concrete_function_name.clone()],
            _ => Vec::new(),
        }
    }
}

impl SavedModel {
    /// The `tf.function` at a path of attributes, such as `"serve"` or `"encoder.__call__"`.
    ///
    /// # Errors
    /// If the model has none there. One saved by TensorFlow 1 has only signatures.
    pub fn function(&self, path: &str) -> Result<RestoredFunction> {
        let traces = self.0.child(path).map(|node| self.0.traces_of(node)).filter(|traces| !traces.is_empty());
        Ok(RestoredFunction {
            model: self.clone(),
            traces: traces.ok_or_else(|| self.0.no_child("function", path))?,
            traced: Mutex::default(),
        })
    }

    /// The variable at a path of attributes, such as `"dense.kernel"`, or else the one of that name.
    ///
    /// # Errors
    /// If there is none.
    pub fn variable(&self, path: &str) -> Result<Variable> {
        let at_path = self.0.child(path).and_then(|node| self.0.objects.get(&node).cloned());
        let named = || crate::Module::variables(self).into_iter().find(|variable| variable.name() == path);
        at_path.or_else(named).ok_or_else(|| self.0.no_child("variable", path))
    }
}

impl RestoredFunction {
    /// Calls it with its tensor arguments in order, and any Python flag such as `training` false.
    ///
    /// # Errors
    /// If no saved trace fits, or an op fails.
    pub fn call(&self, arguments: impl IntoTensors) -> Result<Tensors> {
        self.call_with_training(arguments, false)
    }

    /// Like [`call`](Self::call), with the trace whose Python flags are `training`, if it has any.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    pub fn call_with_training(&self, arguments: impl IntoTensors, training: bool) -> Result<Tensors> {
        self.run(arguments.into_tensors()?, training)
    }

    fn run(&self, arguments: Tensors, training: bool) -> Result<Tensors> {
        let (loaded, mut offered) = (&*self.model.0, Vec::new());
        for (index, name) in self.traces.iter().enumerate() {
            let saved = loaded.meta.object_graph_def.as_ref().and_then(|objects| objects.concrete_functions.get(name));
            let saved = saved.ok_or_else(|| error!(DataLoss, "the function {name:?} is missing"))?;
            let (Leaves { specs, flags }, _) = Leaves::of(saved.canonicalized_input_signature.as_ref())?;
            let fits = |(spec, given): (&TensorSpec, &Tensor)| spec.is_compatible_with(given);
            if specs.len() != arguments.len()
                || !specs.iter().zip(&arguments).all(fits)
                || flags.first().is_some_and(|&flag| flag != training)
            {
                offered.push(specs);
                continue;
            }
            let evaluate = |arguments: Tensors| {
                let captured = saved.bound_inputs.iter().map(|&node| init_scope(|| loaded.captured(node as usize)));
                let results = loaded.importer.call(
                    name,
                    &arguments.into_iter().map(Ok).chain(captured).collect::<Result<Vec<_>>>()?,
                    &Nesting::default(),
                )?;
                let (_, structure) = Leaves::of(saved.output_signature.as_ref())?;
                ensure!(structure.len() == results.len(), "the function {name:?} does not return what it declares");
                Ok(Tensors::from_parts(results, structure))
            };
            let known = self.traced.lock().get(&index).cloned();
            let function = known.map_or_else(
                || init_scope(|| ConcreteFunction::trace(name, &Structure::flat(specs.len()), &specs, &evaluate)),
                Ok,
            )?;
            self.traced.lock().insert(index, function.clone());
            return function.call(arguments);
        }
        offered.dedup();
        bail!(
            "no saved trace takes {:?}; the function was saved for {offered:?}",
            Vec::from_iter(arguments.iter().map(Tensor::spec))
        )
    }
}

impl std::fmt::Debug for RestoredFunction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RestoredFunction").field(&self.traces).finish()
    }
}
