//! Loading a SavedModel of either version, as TensorFlow Serving does: by running its own restore and init ops.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ferroflow_core::internal::graphs::{Body, FileAccess, Importer, Port, Scope, Value};
use ferroflow_core::{
    ConcreteFunction, IntoTensor, Module, Result, Tensor, Variable, bail, error, init_scope, options,
};
use ferroflow_formats::proto::{self, AssetFileDef, CollectionKind, MetaGraphDef, TensorEncoding};
use ferroflow_formats::{FileKind, bundle, read_regular, sniff};
use ferroflow_ops::internal::read_tensor;
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) const INIT_OP_KEY: &str = "__saved_model_init_op";
/// TensorFlow leaves this folder to other tools, and reads nothing of its own from it.
pub(super) const METADATA_FILE: &str = "assets.extra/ferroflow.json";

options! {
    /// The keyword arguments of [`load`].
    LoadOptions {
        /// Which of several graphs to load; by default the only one, or the one tagged `serve`.
        tags: Vec<String> as some = None,
        /// Whether its ops may write files, and read ones outside its folder. By default that is an error.
        allow_file_access: bool = false,
    }
}

/// A loaded model. Its clones share its variables, and any number of threads can call it at once.
#[derive(Clone)]
pub struct SavedModel(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub importer: Importer,
    /// All of the graph's record but the nodes, which the importer has.
    pub meta: MetaGraphDef,
    pub folder: PathBuf,
    /// Each is traced when it is first asked for.
    pub signatures: BTreeMap<String, OnceLock<Result<ConcreteFunction>>>,
    /// The variables by their nodes in the object graph.
    pub objects: BTreeMap<usize, Variable>,
    variables: Vec<Variable>,
}

/// Loads the SavedModel in a folder.
///
/// ```no_run
/// use ferroflow as tf;
///
/// let model = tf::saved_model::load("classifier", ())?;
/// let outputs = model.signature("serving_default")?.call(tf::zeros([1, 224, 224, 3], ()))?;
/// println!("{}", outputs.field("output_0")?);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the folder holds no SavedModel, or a damaged one. An unsupported op is an error only of the signatures that need it.
pub fn load(path: impl AsRef<Path>, options: impl Into<LoadOptions>) -> Result<SavedModel> {
    let path = path.as_ref();
    let options = options.into();
    let folder =
        if path.ends_with("saved_model.pb") { path.parent().unwrap_or(path).join(".") } else { path.to_owned() };
    match sniff(&folder)? {
        FileKind::SavedModel => {}
        other => bail!("{} is {other}, not a SavedModel", path.display()),
    }
    let loaded = init_scope(|| Loaded::read(folder.canonicalize()?, &options));
    loaded.map(|loaded| SavedModel(Arc::new(loaded))).map_err(|error| error.context(path.display()))
}

fn tags_of(meta: &MetaGraphDef) -> &[String] {
    meta.meta_info_def.as_ref().map_or(&[], |info| &info.tags)
}

fn choose(mut graphs: Vec<MetaGraphDef>, wanted: Option<&[String]>) -> Result<MetaGraphDef> {
    let serve = ["serve".to_owned()];
    let has = |tags: &[String], meta: &MetaGraphDef| {
        tags.len() == tags_of(meta).len() && tags.iter().all(|tag| tags_of(meta).contains(tag))
    };
    let position = match wanted {
        None if graphs.len() == 1 => Some(0),
        tags => graphs.iter().position(|meta| has(tags.unwrap_or(&serve), meta)),
    };
    let known: Vec<_> = graphs.iter().map(tags_of).collect();
    let position = position.ok_or_else(|| {
        error!(NotFound, "no graph has the tags {:?}; the tags are {known:?}", wanted.unwrap_or(&serve))
    })?;
    Ok(graphs.swap_remove(position))
}

pub(super) fn tensor_name(info: &proto::TensorInfo) -> Option<&str> {
    if let Some(TensorEncoding::Name(name)) = &info.encoding { Some(name) } else { None }
}

/// Given a Keras 3 model, `tf.saved_model.save` writes a restore op that fills a copy of each variable, which nothing reads.
/// The copy's initial value tells whose it is.
fn restore_originals_for_copies(body: &Body, restore: Port, scope: &mut Scope) -> Result<()> {
    let restored: FxHashSet<&str> = body.ancestors(&[restore], &[]).into_iter().map(|node| &*node.name).collect();
    for assignment in body.nodes.iter().filter(|node| node.op == "AssignVariableOp") {
        let [copy, initial_value, ..] = &assignment.input[..] else { continue };
        let read = body.port(initial_value).ok().and_then(|port| body.nodes.get(port.node));
        let original = read.filter(|read| read.op == "ReadVariableOp").and_then(|read| read.input.first());
        if let Some(original) =
            original.filter(|&original| restored.contains(&**copy) && !restored.contains(&**original))
        {
            let handle = scope.fetch(body.port(original)?);
            scope.feed(body.port(copy)?, handle.map(Value::Tensor));
        }
    }
    Ok(())
}

impl Loaded {
    fn read(folder: PathBuf, options: &LoadOptions) -> Result<Self> {
        let model: proto::SavedModel = proto::read(folder.join("saved_model.pb"))?;
        let mut meta = choose(model.meta_graphs, options.tags.as_deref())?;
        let op_defs = meta.meta_info_def.as_mut().and_then(|info| info.stripped_op_list.take()).unwrap_or_default().op;
        let access = if options.allow_file_access { FileAccess::Any } else { FileAccess::Reading(folder.clone()) };
        let importer = Importer::new(meta.graph_def.take().unwrap_or_default(), op_defs, access);
        let keys = meta.signature_def.keys().filter(|key| !key.starts_with("__saved_model_"));
        let signatures = keys.map(|key| (key.clone(), OnceLock::new())).collect();
        let mut loaded = Self { importer, meta, folder, signatures, objects: BTreeMap::new(), variables: Vec::new() };

        let objects = {
            let body = loaded.importer.body();
            let objects = loaded.restore(&body)?;
            loaded.init_ops().into_iter().try_for_each(|name| loaded.scope(&body)?.run(body.port(name)?.node))?;
            objects
        };
        loaded.objects = objects;
        loaded.list_variables()?;
        Ok(loaded)
    }

    fn collection(&self, name: &str) -> Option<&CollectionKind> {
        self.meta.collection_def.get(name)?.kind.as_ref()
    }

    pub(super) fn assets(&self) -> Result<Vec<AssetFileDef>> {
        match self.collection("saved_model_assets") {
            Some(CollectionKind::AnyList(list)) if self.meta.asset_file_def.is_empty() => {
                list.value.iter().map(|any| Ok(proto::decode(&any.value)?)).collect()
            }
            _ => Ok(self.meta.asset_file_def.clone()),
        }
    }

    pub(super) fn asset_path(&self, asset: &AssetFileDef) -> Result<Tensor> {
        self.folder.join("assets").join(&asset.filename).to_string_lossy().into_owned().into_tensor()
    }

    /// A scope in which the assets' names are their paths.
    pub(crate) fn scope<'a>(&self, body: &'a Body<'a>) -> Result<Scope<'a>> {
        let mut scope = Scope::new(body);
        for asset in self.assets()? {
            if let Some(name) = asset.tensor_info.as_ref().and_then(tensor_name) {
                scope.feed(body.port(name)?, self.asset_path(&asset).map(Value::Tensor));
            }
        }
        Ok(scope)
    }

    fn init_ops(&self) -> Vec<&str> {
        let of_signature =
            self.meta.signature_def.get(INIT_OP_KEY).and_then(|init| tensor_name(init.outputs.get(INIT_OP_KEY)?));
        let nodes = |name| match self.collection(name) {
            Some(CollectionKind::NodeList(nodes)) => Some(nodes.value.iter().map(String::as_str).collect()),
            _ => None,
        };
        of_signature
            .map(|name| vec![name])
            .or_else(|| nodes("saved_model_main_op"))
            .or_else(|| nodes("legacy_init_op"))
            .unwrap_or_default()
    }

    /// Runs the restore op, and returns the variables by their nodes in the object graph.
    fn restore(&self, body: &Body) -> Result<BTreeMap<usize, Variable>> {
        let prefix = self.folder.join("variables/variables");
        let resources = &self.importer.resources;
        let Some(saver) = &self.meta.saver_def else { return Ok(BTreeMap::new()) };
        if !bundle::index_path(&prefix).exists() {
            let restoring = body.ancestors(&Vec::from_iter(body.port(&saver.restore_op_name)), &[]);
            if restoring.iter().any(|node| matches!(&*node.op, "VarHandleOp" | "Variable" | "VariableV2")) {
                return Err(error!(NotFound, "the model's weights are missing: there is no variables/variables.index"));
            }
            return Ok(BTreeMap::new());
        }
        let checkpoint = crate::train::load_checkpoint(&prefix)?;
        let objects = checkpoint.objects()?.unwrap_or_default();

        *resources.checkpoint.lock() = Some(Box::new(move |key, slice| read_tensor(&checkpoint.0, key, slice)));
        let mut scope = self.scope(body)?;
        scope.feed(body.port(&saver.filename_tensor_name)?, "".into_tensor().map(Value::Tensor));
        let restore = body.port(&saver.restore_op_name)?;
        if self.meta.object_graph_def.is_some() {
            restore_originals_for_copies(body, restore, &mut scope)?;
        }
        scope.run(restore.node)?;
        *resources.checkpoint.lock() = None;

        let holders: FxHashMap<_, _> =
            resources.variables().into_iter().map(|variable| (variable.current().id(), variable)).collect();
        let restored: FxHashMap<_, _> = std::mem::take(&mut *resources.restored.lock()).into_iter().collect();
        let variable = |(node, object): (usize, &proto::TrackableObject)| {
            let value =
                restored.get(&object.attributes.iter().find(|saved| saved.name == "VARIABLE_VALUE")?.checkpoint_key)?;
            Some((node, holders.get(&value.id())?.clone()))
        };
        Ok(objects.nodes.iter().enumerate().filter_map(variable).collect())
    }

    fn listed_variables(&self, attribute: &str) -> Option<Vec<Variable>> {
        let items = &self.object(self.child(attribute)?)?.children;
        Some(items.iter().filter_map(|item| self.objects.get(&(item.node_id as usize)).cloned()).collect())
    }

    /// Puts the variables in the order that Python lists them in, and marks those that training changes.
    fn list_variables(&mut self) -> Result<()> {
        let mut trainable: Vec<Variable> = Vec::new();
        for (&node, variable) in &self.objects {
            if let Some(proto::SavedObjectKind::Variable(saved)) =
                self.object(node).and_then(|object| object.kind.as_ref())
            {
                trainable.extend(saved.trainable.then(|| variable.clone()));
            }
        }
        let all = self.importer.resources.variables();
        if let Some(CollectionKind::BytesList(list)) = self.collection("trainable_variables") {
            for saved in &list.value {
                let name = proto::decode::<proto::VariableDef>(saved)?.variable_name;
                trainable.extend(all.iter().find(|variable| Some(variable.name()) == name.split(':').next()).cloned());
            }
        }
        trainable.iter().for_each(|variable| variable.set_trainable(true));
        let listed = self.listed_variables("variables").unwrap_or_default();
        let mut seen = FxHashSet::default();
        self.variables = listed
            .iter()
            .chain(self.objects.values())
            .chain(&all)
            .filter(|variable| seen.insert(variable.handle().id()))
            .cloned()
            .collect();
        Ok(())
    }
}

impl SavedModel {
    /// What `Model::set_metadata` gave the Keras model that this was exported from, as the text of a JSON object.
    ///
    /// # Errors
    /// If its file in the model's folder cannot be read.
    pub fn metadata(&self) -> Result<Option<String>> {
        let file = self.0.folder.join(METADATA_FILE);
        let bytes = file.exists().then(|| read_regular(&file)).transpose()?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The variables in the list that is this attribute of the root, if there is one.
    #[doc(hidden)]
    pub fn listed_variables(&self, attribute: &str) -> Option<Vec<Variable>> {
        self.0.listed_variables(attribute)
    }
}

/// Its variables, which can be read, assigned and trained under a tape.
impl Module for SavedModel {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        visitor("variables", &self.0.variables);
    }
}

impl std::fmt::Debug for SavedModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<tf.SavedModel with the signatures {:?}>", self.signature_keys())
    }
}
