//! The Python objects that a SavedModel of version 2 records: their functions and variables, by attribute.

use ferroflow_core::internal::Nesting;
use ferroflow_core::internal::graphs::Structure;
use ferroflow_core::{
    self as tf, ConcreteFunction, IntoTensors, Result, Tensor, Tensors, Variable, ensure, error, init_scope,
};
use ferroflow_formats::proto::{FunctionSpec, SavedConcreteFunction, SavedObject, SavedObjectKind};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::arguments::{Keywords, PythonCall};
use super::leaves::Leaves;
use super::load::{Loaded, SavedModel};

/// A `tf.function` of a loaded model, which runs whichever of its saved traces fits the arguments.
pub struct RestoredFunction {
    model: SavedModel,
    traces: Vec<String>,
    spec: Option<FunctionSpec>,
    traced: Mutex<FxHashMap<usize, ConcreteFunction>>,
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

    fn no_child(&self, kind: &str, path: &str) -> tf::Error {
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
        let node = self.0.child(path);
        let traces = node.map(|node| self.0.traces_of(node)).filter(|traces| !traces.is_empty());
        let spec = node.and_then(|node| match &self.0.object(node)?.kind {
            Some(SavedObjectKind::Function(function)) => function.function_spec.clone(),
            _ => None,
        });
        Ok(RestoredFunction {
            model: self.clone(),
            traces: traces.ok_or_else(|| self.0.no_child("function", path))?,
            spec,
            traced: Mutex::default(),
        })
    }

    /// The variable at a path of attributes, such as `"dense.kernel"`, or else the one of that name.
    ///
    /// # Errors
    /// If there is none.
    pub fn variable(&self, path: &str) -> Result<Variable> {
        let at_path = self.0.child(path).and_then(|node| self.0.objects.get(&node).cloned());
        let named = || tf::Module::variables(self).into_iter().find(|variable| variable.name() == path);
        at_path.or_else(named).ok_or_else(|| self.0.no_child("variable", path))
    }
}

impl RestoredFunction {
    /// Calls it with its tensor arguments, in order or by name. Its other parameters have their defaults, and `training`
    /// is false if it has none.
    ///
    /// # Errors
    /// If no saved trace fits, several do that were saved for different Python values, or an op fails.
    pub fn call(&self, arguments: impl IntoTensors) -> Result<Tensors> {
        self.call_with(arguments, Keywords::new())
    }

    /// Like [`call`](Self::call), with this value for `training` or else for the first Python flag, if there is one.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    pub fn call_with_training(&self, arguments: impl IntoTensors, training: bool) -> Result<Tensors> {
        self.run(&PythonCall::new(self.spec.as_ref(), arguments.into_tensors()?, Keywords::new(), Some(training)))
    }

    /// Like [`call`](Self::call), with Python values for some parameters: `f(x, k=3)` is
    /// `f.call_with(&x, Keywords::new().with("k", 3))`.
    ///
    /// # Errors
    /// As for [`call`](Self::call), and if the function has no parameter of such a name.
    pub fn call_with(&self, arguments: impl IntoTensors, keywords: Keywords) -> Result<Tensors> {
        self.run(&PythonCall::new(self.spec.as_ref(), arguments.into_tensors()?, keywords, None))
    }

    /// The variables that its traces use, in the order in which they capture them. One may be listed twice.
    #[doc(hidden)]
    pub fn variables(&self) -> Result<Vec<Variable>> {
        let traces = self.traces.iter().map(|name| self.saved(name)).collect::<Result<Vec<_>>>()?;
        let captured = traces.into_iter().flat_map(|trace| &trace.bound_inputs);
        Ok(captured.filter_map(|&node| self.model.0.objects.get(&(node as usize)).cloned()).collect())
    }

    fn saved(&self, name: &str) -> Result<&SavedConcreteFunction> {
        let objects = self.model.0.meta.object_graph_def.as_ref();
        let saved = objects.and_then(|objects| objects.concrete_functions.get(name));
        saved.ok_or_else(|| error!(DataLoss, "the function {name:?} is missing"))
    }

    fn run(&self, call: &PythonCall) -> Result<Tensors> {
        // A trace that cannot be called, such as one for a ragged argument, must not keep the others from running.
        let mut indices = Vec::new();
        let mut traces = Vec::new();
        let mut refusal = None;
        for (index, name) in self.traces.iter().enumerate() {
            match call.parameters(self.saved(name)?.canonicalized_input_signature.as_ref()) {
                Ok(parameters) => {
                    indices.push(index);
                    traces.push(parameters);
                }
                Err(error) => refusal = Some(error),
            }
        }
        if let Some(refusal) = refusal.filter(|_| traces.is_empty()) {
            return Err(refusal);
        }
        let (chosen, arguments) = call.choose(&traces)?;
        let index = indices[chosen];
        let known = self.traced.lock().get(&index).cloned();
        let function = known.map_or_else(|| init_scope(|| self.import(&self.traces[index])), Ok)?;
        self.traced.lock().insert(index, function.clone());
        function.call(arguments)
    }

    fn import(&self, name: &str) -> Result<ConcreteFunction> {
        let loaded = &*self.model.0;
        let saved = self.saved(name)?;
        let evaluate = |arguments: Tensors| {
            let captured = saved.bound_inputs.iter().map(|&node| init_scope(|| loaded.captured(node as usize)));
            let inputs = arguments.into_iter().map(Ok).chain(captured).collect::<Result<Vec<_>>>()?;
            let results = loaded.importer.call(name, &inputs, &Nesting::default())?;
            let structure = Leaves::of(saved.output_signature.as_ref())?.structure;
            ensure!(structure.len() == results.len(), "the function {name:?} does not return what it declares");
            Ok(Tensors::from_parts(results, structure))
        };
        let specs = Leaves::of(saved.canonicalized_input_signature.as_ref())?.specs;
        ConcreteFunction::trace(name, &Structure::flat(specs.len()), &specs, &evaluate)
    }
}

impl std::fmt::Debug for RestoredFunction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RestoredFunction").field(&self.traces).finish()
    }
}
