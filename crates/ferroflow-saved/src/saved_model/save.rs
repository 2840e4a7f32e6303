//! Writing a SavedModel twice over, as TensorFlow does: as objects for Python, and as one graph for Serving and C++.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ferroflow_core::internal::TensorId;
use ferroflow_core::internal::graphs::{
    Library, Structure, Variables, constant, context, dtype_code, function_attr, handles_of, node, portable,
    write_shape,
};
use ferroflow_core::raw_ops::op;
use ferroflow_core::{
    self as tf, AttrValue, ConcreteFunction, DType, IntoTensor, Module, Result, Tensor, Tensors, Variable, ensure,
    init_scope,
};
use ferroflow_formats::atomic;
use ferroflow_formats::proto::{self, NodeDef, SavedObjectKind};
use ferroflow_ops::internal::Recipe;
use rustc_hash::FxHashMap;

use super::load::{INIT_OP_KEY, METADATA_FILE};
use super::specs::{keyword_call, structured, tensor_info};
use crate::object_graph::{Kind, ObjectGraph};

/// Writes a SavedModel that TensorFlow loads, with the variables of `module` and of the signatures.
///
/// A signature's inputs keep their names, or are `args_0`, `args_1` and so on; its outputs keep theirs, or are `output_0`
/// and so on. The root lists all `variables` and the `trainable_variables`. It replaces an earlier model
/// in the folder, which is left whole if saving fails. Every other file there stays.
///
/// ```
/// use ferroflow as tf;
///
/// let gain = tf::Variable::new(3f32)?;
/// let scale = tf::function(|x: tf::Tensor| (x * &gain).eval()).get_concrete_function([tf::TensorSpec::new([-1], tf::float32)])?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("scale");
/// tf::saved_model::save(&[gain.clone()], &path, [("serving_default", scale)])?;
///
/// let outputs = tf::saved_model::load(&path, ())?.signature("serving_default")?.call(tf::constant([1f32, 2.]))?;
/// assert_eq!(outputs.field("output_0")?[0].to_vec::<f32>()?, [3., 6.]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the folder cannot be written, the earlier model is read-only, or a function uses an op that TensorFlow lacks.
pub fn save(
    module: &impl Module,
    export_dir: impl AsRef<Path>,
    signatures: impl IntoIterator<Item = (impl Into<String>, ConcreteFunction)>,
) -> Result<()> {
    let signatures = signatures.into_iter().map(|(key, function)| (key.into(), function)).collect();
    save_with_metadata(module, export_dir.as_ref(), &signatures, None)
}

/// As [`save`], with a JSON text that [`SavedModel::metadata`](super::SavedModel::metadata) gives back.
#[doc(hidden)]
pub fn save_with_metadata(
    module: &dyn Module,
    folder: &Path,
    signatures: &BTreeMap<String, ConcreteFunction>,
    metadata: Option<&str>,
) -> Result<()> {
    let save = || {
        let (objects, model) = describe(module, signatures)?;
        atomic::replace_dir(folder, &earlier_files(folder), |draft| {
            objects.write_checkpoint(&draft.join("variables/variables"))?;
            if let Some(metadata) = metadata {
                std::fs::create_dir(draft.join(METADATA_FILE).with_file_name(""))?;
                atomic::write(draft.join(METADATA_FILE), metadata.as_bytes())?;
            }
            Ok(proto::write(draft.join("saved_model.pb"), &model)?)
        })
    };
    init_scope(save).map_err(|error: tf::Error| error.context(folder.display()))
}

/// The files of a model that is in the folder already, which would misdescribe the new one if they stayed.
fn earlier_files(folder: &Path) -> Vec<PathBuf> {
    if !folder.join("saved_model.pb").is_file() {
        return Vec::new();
    }
    let named = ["saved_model.pb", "fingerprint.pb", "keras_metadata.pb", "variables/variables.index", METADATA_FILE];
    let is_shard = |name: &String| {
        let numbers = name.strip_prefix("variables.data-").and_then(|numbers| numbers.split_once("-of-"));
        numbers.is_some_and(|(shard, count)| shard.parse::<u32>().is_ok() && count.parse::<u32>().is_ok())
    };
    let entries = folder.join("variables").read_dir().into_iter().flatten().flatten();
    let shards = entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(is_shard);
    named.into_iter().map(PathBuf::from).chain(shards.map(|name| Path::new("variables").join(name))).collect()
}

fn describe(
    module: &dyn Module,
    signatures: &BTreeMap<String, ConcreteFunction>,
) -> Result<(ObjectGraph, proto::SavedModel)> {
    let signatures =
        signatures.iter().map(|(key, function)| Ok((key, as_signature(function)?))).collect::<Result<Vec<_>>>()?;
    let handles: Vec<_> = signatures.iter().flat_map(|(_, function)| handles_of(function.program())).collect();
    let mut variables = module.variables();
    for variable in handles.iter().filter_map(Variable::from_handle) {
        if !variables.contains(&variable) {
            variables.push(variable);
        }
    }
    let mut saver = Saver::new(module, &variables)?;
    handles.iter().try_for_each(|handle| saver.add_resource(handle))?;
    let map = saver.objects.add(0, "signatures", Kind::Saved(user_object("signature_map")));
    signatures.iter().try_for_each(|(key, function)| saver.add_signature(map, key, function))?;
    saver.finish()
}

/// The function with named inputs and outputs, which are then in the order of their names.
fn as_signature(function: &ConcreteFunction) -> Result<ConcreteFunction> {
    let (inputs, outputs) = (function.inputs(), function.outputs());
    let names = |tensors: &Tensors, stem: &str| match tensors.names().is_empty() {
        true => (0..tensors.len()).map(|index| format!("{stem}_{index}")).collect(),
        false => tensors.structure().leaf_names(),
    };
    let (input_names, output_names): (Vec<String>, Vec<String>) = (names(&inputs, "args"), names(&outputs, "output"));
    let body = |named: Tensors| {
        let arguments = input_names.iter().map(|name| named.field(name).into_tensor()).collect::<Result<Vec<_>>>()?;
        Tensors::named(output_names.iter().zip(function.call(inputs.repack(arguments)?)?))
    };
    let named = Tensors::named(input_names.iter().zip(&inputs))?;
    portable(&ConcreteFunction::trace_like("signature", &named, &body)?, named.structure(), Variables::Kept)
}

fn is_node_name(name: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_./-".contains(letter);
    name.starts_with(|letter: char| letter.is_ascii_alphanumeric()) && name.chars().all(is_allowed)
}

fn user_object(identifier: &str) -> SavedObjectKind {
    let version = Some(proto::VersionDef { producer: 1, min_consumer: 1, ..Default::default() });
    SavedObjectKind::UserObject(proto::SavedUserObject {
        identifier: identifier.to_owned(),
        version,
        ..Default::default()
    })
}

struct Saver {
    objects: ObjectGraph,
    library: Library,
    functions: BTreeMap<String, proto::SavedConcreteFunction>,
    nodes: Vec<NodeDef>,
    signatures: BTreeMap<String, proto::SignatureDef>,
    /// Each handle's object, and the name of its node in the graph.
    handles: FxHashMap<TensorId, (usize, String)>,
    initializers: Vec<String>,
}

impl Saver {
    fn new(module: &dyn Module, variables: &Vec<Variable>) -> Result<Self> {
        let mut objects = ObjectGraph::of(module);
        ensure!(!objects.has_child(0, "signatures"), "the module has a field named signatures, which is reserved");
        let trainable: Vec<_> = variables.iter().filter(|variable| variable.trainable()).cloned().collect();
        for (name, list) in [("variables", variables), ("trainable_variables", &trainable)] {
            if !objects.has_child(0, name) {
                objects.add_module(0, name, list);
            }
        }
        if variables.iter().any(|variable| objects.node_of(variable).is_none()) {
            objects.add_module(0, "_captured_variables", variables);
        }
        let mut saver = Self {
            objects,
            library: Library::default(),
            functions: BTreeMap::new(),
            nodes: Vec::new(),
            signatures: BTreeMap::new(),
            handles: FxHashMap::default(),
            initializers: Vec::new(),
        };
        for (object, key, variable) in saver.objects.variables() {
            // TensorFlow Lite's converter finds a variable's node by its shared name.
            let name = if is_node_name(&key) { key } else { format!("resource_{object}") };
            let attrs = [
                ("dtype", variable.dtype().into()),
                ("shape", variable.shape().clone().into()),
                ("shared_name", name.clone().into()),
            ];
            saver.nodes.push(node(&name, "VarHandleOp", [], attrs)?);
            saver.handles.insert(variable.handle().id(), (object, name));
        }
        Ok(saver)
    }

    /// Adds a function as an attribute of `parent`, and a node of the graph that calls it on `inputs`. Returns that node's name.
    fn add_function(
        &mut self,
        parent: usize,
        attribute: &str,
        function: &ConcreteFunction,
        inputs: Vec<String>,
    ) -> Result<String> {
        let handles = handles_of(function.program());
        let name = self.library.add(function.program(), &handles, false)?;
        let arguments = function.inputs();
        let results = function.outputs();
        let bound: Vec<_> = handles.iter().map(|handle| &self.handles[&handle.id()]).collect();
        let saved = proto::SavedConcreteFunction {
            bound_inputs: bound.iter().map(|(object, _)| *object as i32).collect(),
            canonicalized_input_signature: Some(keyword_call(&arguments)),
            output_signature: Some(structured(&results, "")),
        };
        self.functions.insert(name.clone(), saved);
        let bare = proto::SavedBareConcreteFunction {
            concrete_function_name: name.clone(),
            argument_keywords: arguments.names().into_iter().map(str::to_owned).collect(),
            allowed_positional_arguments: i64::from(arguments.len() == 1),
            function_spec: None,
        };
        let object =
            self.objects.add(parent, attribute, Kind::Saved(SavedObjectKind::BareConcreteFunction(Box::new(bare))));

        let dtypes = |tensors: &[Tensor]| AttrValue::Types(tensors.iter().map(Tensor::dtype).collect());
        let inputs = inputs.into_iter().chain(bound.iter().map(|(_, node)| node.clone()));
        let attrs = [("Tin", dtypes(&[&arguments[..], &handles].concat())), ("Tout", dtypes(&results))];
        let mut call = node(&format!("StatefulPartitionedCall_{object}"), "StatefulPartitionedCall", inputs, attrs)?;
        call.attr.insert("f".into(), function_attr(&name));
        self.nodes.push(call);
        Ok(format!("StatefulPartitionedCall_{object}"))
    }

    fn add_signature(&mut self, map: usize, key: &str, function: &ConcreteFunction) -> Result<()> {
        let (inputs, outputs) = (function.inputs(), function.outputs());
        let mut signature =
            proto::SignatureDef { method_name: "tensorflow/serving/predict".into(), ..Default::default() };
        // A converted `.tflite` model has these as the names of its inputs.
        let placeholder = |(index, name): (usize, &str)| match format!("{key}_{name}") {
            usual if is_node_name(&usual) && self.nodes.iter().all(|node| node.name != usual) => usual,
            _ => format!("signature_{}/input_{index}", self.signatures.len()),
        };
        let placeholders: Vec<_> = inputs.names().into_iter().enumerate().map(placeholder).collect();
        for ((name, input), placeholder) in inputs.names().into_iter().zip(&inputs).zip(&placeholders) {
            self.nodes.push(node(
                placeholder,
                "Placeholder",
                [],
                [("dtype", input.dtype().into()), ("shape", input.shape().clone().into())],
            )?);
            signature.inputs.insert(name.to_owned(), tensor_info(format!("{placeholder}:0"), input.spec()));
        }
        let call = self.add_function(map, key, function, placeholders)?;
        for (index, (name, output)) in outputs.names().into_iter().zip(&outputs).enumerate() {
            signature.outputs.insert(name.to_owned(), tensor_info(format!("{call}:{index}"), output.spec()));
        }
        self.signatures.insert(key.to_owned(), signature);
        Ok(())
    }

    /// Adds a table or a tokenizer as a resource with the functions that make and fill it, unless the handle is known.
    fn add_resource(&mut self, handle: &Tensor) -> Result<()> {
        if self.handles.contains_key(&handle.id()) {
            return Ok(());
        }
        let Recipe { maker, entries } = Recipe::of(handle)?;
        let object = self.objects.add(
            0,
            &format!("_table_{}", self.handles.len()),
            Kind::Saved(SavedObjectKind::Resource(Default::default())),
        );
        self.handles.insert(handle.id(), (object, format!("resource_{object}")));
        let trace = |body: &dyn Fn() -> Result<Tensors>| {
            ConcreteFunction::trace("table", &Structure::Named(Vec::new()), &[], &|_| body())
        };
        let create = trace(&|| {
            context::graph().map_or(Ok(Tensors::new()), |graph| graph.add_unevaluated(maker.clone()).map(Tensors::from))
        })?;
        let call = self.add_function(object, "_create_resource", &create, Vec::new())?;
        self.nodes.push(node(&format!("resource_{object}"), "Identity", [call], [("T", DType::Resource.into())])?);
        let fill = trace(&|| {
            if let Some(entries) = &entries {
                op("LookupTableImportV2").input(handle).inputs(entries).run()?;
            }
            1.into_tensor().map(Tensors::from)
        })?;
        let call = self.add_function(object, "_initialize", &fill, Vec::new())?;
        self.initializers.push(format!("^{call}"));
        self.add_function(object, "_destroy_resource", &trace(&|| 1.into_tensor().map(Tensors::from))?, Vec::new())
            .map(drop)
    }

    /// Adds the ops that save and restore the variables.
    fn add_checkpoint_ops(&mut self) -> Result<proto::SaverDef> {
        const FILE: &str = "saver_filename";
        self.nodes.push(node(
            FILE,
            "Placeholder",
            [],
            [("dtype", DType::String.into()), ("shape", tf::TensorShape::scalar().into())],
        )?);
        let (mut keys, mut dtypes, mut reads, mut assignments) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, (_, key, variable)) in self.objects.variables().enumerate() {
            let handle = self.handles[&variable.handle().id()].1.clone();
            let dtype = [("dtype", variable.dtype().into())];
            self.nodes.push(node(&format!("save/read_{index}"), "ReadVariableOp", [handle.clone()], dtype.clone())?);
            self.nodes.push(node(
                &format!("save/assign_{index}"),
                "AssignVariableOp",
                [handle, format!("save/RestoreV2:{index}")],
                dtype,
            )?);
            keys.push(key);
            dtypes.push(variable.dtype());
            reads.push(format!("save/read_{index}"));
            assignments.push(format!("^save/assign_{index}"));
        }
        let mut saved = vec![FILE.to_owned()];
        if !keys.is_empty() {
            let inputs = [FILE, "save/keys", "save/slices"].map(String::from);
            let dtypes = [("dtypes", AttrValue::Types(dtypes))];
            self.nodes.extend([
                constant("save/slices", vec![""; keys.len()].into_tensor()?)?,
                constant("save/keys", keys.into_tensor()?)?,
            ]);
            self.nodes.push(node("save/RestoreV2", "RestoreV2", inputs.clone(), dtypes.clone())?);
            self.nodes.push(node("save/SaveV2", "SaveV2", inputs.into_iter().chain(reads), dtypes)?);
            saved.push("^save/SaveV2".into());
        }
        self.nodes.push(node("save/saved", "Identity", saved, [("T", DType::String.into())])?);
        self.nodes.push(node("save/restore_all", "NoOp", assignments, [])?);
        let filename_tensor_name = format!("{FILE}:0");
        let save_tensor_name = "save/saved:0".to_owned();
        Ok(proto::SaverDef {
            filename_tensor_name,
            save_tensor_name,
            restore_op_name: "save/restore_all".into(),
            version: 2,
            ..Default::default()
        })
    }

    fn finish(mut self) -> Result<(ObjectGraph, proto::SavedModel)> {
        let saver_def = Some(self.add_checkpoint_ops()?);
        self.nodes.push(node("init", "NoOp", self.initializers, [])?);
        let init =
            proto::TensorInfo { encoding: Some(proto::TensorEncoding::Name("init".into())), ..Default::default() };
        self.signatures.insert(
            INIT_OP_KEY.into(),
            proto::SignatureDef { outputs: [(INIT_OP_KEY.to_owned(), init)].into(), ..Default::default() },
        );

        let saved_object = |object: &crate::object_graph::Object| {
            let kind = match &object.kind {
                Kind::Plain => user_object("_generic_user_object"),
                Kind::List => user_object("trackable_list_wrapper"),
                Kind::Saved(kind) => kind.clone(),
                Kind::Variable(variable) => SavedObjectKind::Variable(Box::new(proto::SavedVariable {
                    dtype: dtype_code(variable.dtype()),
                    shape: Some(write_shape(variable.shape())),
                    trainable: variable.trainable(),
                    name: variable.name().replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '/', "_"),
                    ..Default::default()
                })),
            };
            let creators = object.children.iter().filter(|child| child.local_name == "_create_resource");
            proto::SavedObject {
                children: object.children.clone(),
                dependencies: creators.cloned().collect(),
                kind: Some(kind),
                ..Default::default()
            }
        };
        let objects = proto::SavedObjectGraph {
            nodes: self.objects.objects.iter().map(saved_object).collect(),
            concrete_functions: self.functions,
        };
        let meta = proto::MetaGraphDef {
            meta_info_def: Some(proto::MetaInfoDef { tags: vec!["serve".into()], ..Default::default() }),
            graph_def: Some(self.library.into_graph(self.nodes)),
            saver_def,
            signature_def: self.signatures,
            object_graph_def: Some(objects),
            ..Default::default()
        };
        Ok((self.objects, proto::SavedModel { saved_model_schema_version: 1, meta_graphs: vec![meta] }))
    }
}
