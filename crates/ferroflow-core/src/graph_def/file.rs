//! [`GraphDef`], and importing one into a graph.

use std::collections::BTreeSet;
use std::path::Path;

use ferroflow_formats::proto;

use super::export::{Library, Variables, Writer, node, portable};
use super::import::{FileAccess, Importer, Scope};
use crate::dispatch::context;
use crate::graph::Program;
use crate::value::tensors::Structure;
use crate::{ConcreteFunction, Graph, Result, error, name_scope, options};

/// A graph as TensorFlow writes it to a `.pb` file.
#[derive(Clone)]
pub struct GraphDef(pub(crate) proto::GraphDef);

impl GraphDef {
    /// Reads a binary `.pb` file.
    ///
    /// # Errors
    /// If the file cannot be read, or holds no graph.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::checked(proto::read(&path)?).map_err(|error| error.context(path.as_ref().display()))
    }

    /// Reads the bytes of a binary `.pb` file: Python's `FromString`.
    ///
    /// # Errors
    /// If they hold no graph.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::checked(proto::decode(bytes)?)
    }

    fn checked(graph: proto::GraphDef) -> Result<Self> {
        let is_graph = !graph.node.is_empty() && graph.node.iter().all(|node| !node.op.is_empty());
        is_graph.then_some(Self(graph)).ok_or_else(|| error!(DataLoss, "this is not a GraphDef: it has no nodes"))
    }

    /// The bytes of its `.pb` file: Python's `SerializeToString`.
    pub fn to_bytes(&self) -> Vec<u8> {
        proto::encode(&self.0)
    }

    /// Writes a `.pb` file. If that fails, an earlier file is left whole.
    ///
    /// # Errors
    /// If the file cannot be written, or would be over the format's 2 GiB.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(proto::write(path, &self.0)?)
    }

    /// Each node's name and op, in the file's order.
    pub fn nodes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.node.iter().map(|node| (&*node.name, &*node.op))
    }

    /// The names of the nodes that compute something that no other node reads: the graph's likely outputs.
    pub fn output_nodes(&self) -> impl Iterator<Item = &str> {
        let inputs = self.0.node.iter().flat_map(|node| &node.input);
        let read: BTreeSet<_> = inputs.filter_map(|input| input.trim_start_matches('^').split(':').next()).collect();
        let ends = self.0.node.iter().filter(move |node| !read.contains(&*node.name));
        ends.filter(|node| node.input.iter().any(|input| !input.starts_with('^'))).map(|node| &*node.name)
    }

    /// The ops in it that cannot run here. One matters only to the tensors that need it.
    pub fn unsupported_ops(&self) -> BTreeSet<String> {
        let library = proto::GraphDef { library: self.0.library.clone(), ..Default::default() };
        Importer::new(library, Vec::new(), FileAccess::None).unsupported_among(&self.0.node)
    }
}

impl std::fmt::Debug for GraphDef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<tf.GraphDef of {} nodes>", self.0.node.len())
    }
}

options! {
    /// The keyword arguments of [`import_graph_def`].
    ImportOptions {
        /// What goes before each node's name, with a slash; by default `import`. With `""` the names stay as they are.
        name: String as into = "import".into(),
        /// Whether its ops may read and write files, which by default is an error.
        allow_file_access: bool = false,
    }
    from &str => name
}

/// Adds the nodes of `graph_def` to the default graph; see [`Graph::as_default`].
///
/// A node that cannot be imported is an error only when it, or something that needs it, is looked up or run. Branches and
/// loops are imported whole, so the tensors inside them have no names.
///
/// # Errors
/// If there is no default graph.
pub fn import_graph_def(graph_def: GraphDef, options: impl Into<ImportOptions>) -> Result<()> {
    let graph = context::graph()
        .ok_or_else(|| error!(FailedPrecondition, "there is no graph to import into; use Graph::as_default"))?;
    let ImportOptions { name, allow_file_access } = options.into();
    let importer =
        Importer::new(graph_def.0, Vec::new(), if allow_file_access { FileAccess::Any } else { FileAccess::None });
    let import = || Scope::new(&importer.body()).import_all(&graph);
    if name.is_empty() {
        import()
    } else {
        name_scope(&name, import)
    }
    Ok(())
}

impl Graph {
    /// A new graph that holds the nodes of `graph_def` under their own names. [`Session`](crate::Session) has an example.
    ///
    /// # Errors
    /// As for [`import_graph_def`].
    pub fn from_graph_def(graph_def: GraphDef) -> Result<Self> {
        let graph = Self::new();
        graph.as_default(|| import_graph_def(graph_def, "")).map(|()| graph)
    }

    /// The graph's nodes for a file. A variable is there without its value.
    ///
    /// # Errors
    /// If a node has no counterpart in TensorFlow.
    pub fn as_graph_def(&self) -> Result<GraphDef> {
        let program = Program::new(self, &[], &[])?;
        let mut library = Library::default();
        let mut writer = Writer::for_graph(&mut library, &program);
        writer.write(&vec![true; program.nodes.len()])?;
        let nodes = writer.nodes;
        Ok(GraphDef(library.into_graph(nodes)))
    }
}

/// Freezes a function: a graph in which its variables are constants. Its placeholders have the names of the function's
/// inputs, and its outputs are `Identity`, `Identity_1` and so on, as in Python.
///
/// ```
/// use ferroflow as tf;
///
/// let gain = tf::Variable::new(3f32)?;
/// let scale = tf::function(|x: tf::Tensor| (x * &gain).eval()).get_concrete_function([tf::TensorSpec::new([2], tf::float32)])?;
/// let frozen = tf::convert_variables_to_constants(&scale)?;
/// let session = tf::Session::new(&tf::Graph::from_graph_def(frozen)?);
/// assert_eq!(session.run(["Identity:0"], [("args", [1f32, 2.])])?[0].to_vec::<f32>()?, [3., 6.]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the function changes a variable, or uses a table.
pub fn convert_variables_to_constants(function: &ConcreteFunction) -> Result<GraphDef> {
    let parameters: Structure = function.inputs().structure().clone();
    let frozen = portable(function, &parameters, Variables::Frozen)?;
    let mut library = Library::default();
    let program = frozen.program();
    let mut writer = Writer::for_graph(&mut library, program);
    let mut live = program.live_nodes();
    let output_name = |index| if index == 0 { "Identity".to_owned() } else { format!("Identity_{index}") };
    let names: Vec<_> = (0..program.outputs.len()).map(|index| writer.fresh_name(&output_name(index))).collect();
    program.inputs.iter().for_each(|input| live[input.node] = true);
    writer.write(&live)?;
    for (name, &edge) in names.iter().zip(&program.outputs) {
        writer.nodes.push(node(name, "Identity", [writer.reference(edge)], [("T", program.spec(edge).dtype.into())])?);
    }
    let nodes = writer.nodes;
    Ok(GraphDef(library.into_graph(nodes)))
}
