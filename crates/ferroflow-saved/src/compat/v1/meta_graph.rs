//! Graph mode's files: meta graphs, frozen graphs, and SavedModels in a session.

use std::path::Path;

use ferroflow_core::internal::graphs::{
    FileAccess, Importer, Library, Program, Scope, Writer, constant, from_proto, node, to_proto,
};
use ferroflow_core::{self as tf, Graph, GraphDef, IntoTensor, Result, Session, Tensor, Variable, bail, init_scope};
use ferroflow_formats::proto::{self, CollectionDef, CollectionKind, NodeDef};
use rustc_hash::FxHashMap;

use crate::compat::v1::get_default_graph;
use crate::compat::v1::train::Saver;
use crate::saved_model::{LoadOptions, SavedModel};

/// Writes the default graph with its collections and the list of its variables, for TensorFlow to import.
///
/// # Errors
/// If there is no default graph, a node has no counterpart in TensorFlow, or the file cannot be written.
pub fn export_meta_graph(filename: impl AsRef<Path>) -> Result<()> {
    write_meta_graph(&get_default_graph()?, filename.as_ref())
}

pub(crate) fn write_meta_graph(graph: &Graph, path: &Path) -> Result<()> {
    let mut meta = proto::MetaGraphDef::default();
    let mut graph_def = to_proto(graph.as_graph_def()?);
    let mut collect =
        |name: &str, kind| meta.collection_def.insert(name.to_owned(), CollectionDef { kind: Some(kind) });
    for name in graph.get_all_collection_keys() {
        collect(
            &name,
            CollectionKind::NodeList(proto::NodeList {
                value: graph.get_collection(&name).iter().filter_map(Tensor::name).collect(),
            }),
        );
    }
    let (mut all, mut trainable) = (Vec::new(), Vec::new());
    for (key, variable) in graph.variables() {
        // Python wants a node that reads each variable, and one that initialises it.
        let snapshot = format!("{key}/Read/ReadVariableOp");
        graph_def.node.push(node(&snapshot, "ReadVariableOp", [key.clone()], [("dtype", variable.dtype().into())])?);
        let initializer_name = graph
            .initializer_of(&variable)
            .map_or(snapshot.clone(), |initializer| graph.node(initializer).name.to_string());
        let variable_name = key + ":0";
        let snapshot_name = snapshot + ":0";
        let def = proto::VariableDef {
            variable_name,
            snapshot_name,
            initializer_name,
            is_resource: true,
            trainable: variable.trainable(),
            ..Default::default()
        };
        all.push(proto::encode(&def));
        trainable.extend(variable.trainable().then(|| proto::encode(&def)));
    }
    collect("variables", CollectionKind::BytesList(proto::BytesList { value: all }));
    collect("trainable_variables", CollectionKind::BytesList(proto::BytesList { value: trainable }));
    Ok(proto::write(path, &proto::MetaGraphDef { graph_def: Some(graph_def), ..meta })?)
}

/// Takes over a meta graph's collections of tensors, and what it says of its variables.
fn adopt_collections(graph: &Graph, meta: &proto::MetaGraphDef) -> Result<()> {
    let variables: FxHashMap<_, _> = graph.variables().into_iter().collect();
    for (name, collection) in &meta.collection_def {
        match &collection.kind {
            Some(CollectionKind::NodeList(nodes)) => {
                let mut tensors = nodes.value.iter().filter_map(|tensor| graph.get_tensor_by_name(tensor).ok());
                tensors.try_for_each(|tensor| graph.add_to_collection(name, &tensor))?;
            }
            Some(CollectionKind::BytesList(defs)) if name == "variables" || name == "trainable_variables" => {
                for def in &defs.value {
                    let def: proto::VariableDef = proto::decode(def)?;
                    let Some(variable) = variables.get(def.variable_name.trim_end_matches(":0")) else { continue };
                    variable.set_trainable(variable.trainable() || name != "variables");
                    graph
                        .node_named(&def.initializer_name)
                        .into_iter()
                        .for_each(|node| graph.set_initializer(variable, node));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Adds the graph of a `.meta` file to the default graph, and returns a saver that can restore its variables.
///
/// # Errors
/// If there is no default graph, or the file cannot be read.
pub fn import_meta_graph(meta_graph_file: impl AsRef<Path>) -> Result<Saver> {
    let graph = get_default_graph()?;
    let mut meta = proto::read::<proto::MetaGraphDef>(meta_graph_file)?;
    let importer = Importer::new(meta.graph_def.take().unwrap_or_default(), Vec::new(), FileAccess::None);
    Scope::new(&importer.body()).import_all(&graph);
    adopt_collections(&graph, &meta)?;
    Saver::new()
}

/// Loads a SavedModel, and adds its nodes to the session's graph: Python's `saved_model.load(sess, tags, export_dir)`.
///
/// # Errors
/// As for [`saved_model::load`](crate::saved_model::load).
pub fn load_saved_model(
    sess: &Session,
    export_dir: impl AsRef<Path>,
    options: impl Into<LoadOptions>,
) -> Result<SavedModel> {
    let model = crate::saved_model::load(export_dir, options)?;
    let graph = sess.graph();
    let body = model.0.importer.body();
    graph.as_default(|| model.0.scope(&body).map(|mut scope| scope.import_all(graph)))?;
    adopt_collections(graph, &model.0.meta).map(|()| model.clone())
}

/// The nodes of the session's graph that the named ones need, with each variable as a constant.
///
/// # Errors
/// If a name is unknown, a variable has no value, or a node that is needed changes one.
pub fn convert_variables_to_constants(sess: &Session, output_node_names: &[&str]) -> Result<GraphDef> {
    let graph = sess.graph();
    let mut library = Library::default();
    let program = Program::new(graph, &[], &[])?;
    let outputs = output_node_names.iter().map(|name| graph.node_named(name));
    let mut writer = Writer::for_graph(&mut library, &program);
    writer.write(&program.needed_by(outputs.collect::<Result<Vec<_>>>()?.into_iter()))?;
    let variables = graph.variables().into_iter().collect();
    let nodes = writer.nodes.into_iter().map(|node| frozen(node, &variables)).collect::<Result<Vec<_>>>()?;
    Ok(from_proto(library.into_graph(nodes.concat())))
}

fn frozen(mut def: NodeDef, variables: &FxHashMap<String, Variable>) -> Result<Vec<NodeDef>> {
    let read = def.input.iter().find_map(|input| variables.get(input));
    Ok(match (&*def.op, variables.get(&def.name), read) {
        ("VarHandleOp", Some(variable), _) => vec![constant(&def.name, init_scope(|| variable.read_value())?)?],
        (_, _, None) => vec![def],
        ("ReadVariableOp", _, Some(variable)) => {
            vec![node(&def.name, "Identity", def.input, [("T", variable.dtype().into())])?]
        }
        ("ResourceGather", _, Some(variable)) => {
            let axis = format!("{}/axis", def.name);
            def.input.insert(2, axis.clone());
            let mut gather = node(
                &def.name,
                "GatherV2",
                def.input,
                [("Tparams", variable.dtype().into()), ("Taxis", tf::DType::Int32.into())],
            )?;
            gather.attr.extend(def.attr.remove_entry("Tindices"));
            vec![constant(&axis, 0.into_tensor()?)?, gather]
        }
        (op, _, Some(variable)) => {
            bail!("variable {:?} cannot become a constant, because {op} uses it", variable.name())
        }
    })
}

/// Writes the frozen graph of a checkpoint that has a `.meta` file beside it.
///
/// # Errors
/// As for [`import_meta_graph`], [`Saver::restore`] and [`convert_variables_to_constants`].
pub fn freeze_graph(
    input_checkpoint: impl AsRef<Path>,
    output_node_names: &[&str],
    output_graph: impl AsRef<Path>,
) -> Result<()> {
    let session = Session::new(&Graph::new());
    let mut meta = input_checkpoint.as_ref().as_os_str().to_owned();
    meta.push(".meta");
    session.graph().as_default(|| import_meta_graph(meta))?.restore(&session, input_checkpoint)?;
    convert_variables_to_constants(&session, output_node_names)?.write(output_graph)
}
