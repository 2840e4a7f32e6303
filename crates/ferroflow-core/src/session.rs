//! [`Session`]: running any part of a graph.

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::graph::{Edge, Element, Graph, GraphElement, Program};
use crate::value::tensor::Operand;
use crate::{ConcreteFunction, IntoTensor, Result, Tensors, ensure, error, init_scope};

/// Runs the nodes of a [`Graph`] that some of its tensors and operations need, with any of its tensors replaced by
/// given values. Each choice of those is planned once.
///
/// ```
/// use ferroflow as tf;
///
/// let double = tf::function(|x: tf::Tensor| (x * 2).eval()).get_concrete_function([tf::TensorSpec::new([-1], tf::float32)])?;
/// let session = tf::Session::new(double.graph());
/// let doubled = session.run([&double.outputs()[0]], [("args:0", [1f32, 2.])])?;
/// assert_eq!(doubled[0].to_vec::<f32>()?, [2., 4.]);
/// # tf::Result::<()>::Ok(())
/// ```
pub struct Session {
    graph: Graph,
    functions: RwLock<FxHashMap<Request, ConcreteFunction>>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Request {
    feeds: Vec<Edge>,
    fetches: Vec<Edge>,
    targets: Vec<usize>,
}

/// The values for a run: pairs of a [`GraphElement`] and a value in an array or a `Vec`, or `()` for none.
pub trait Feeds {
    #[doc(hidden)]
    fn into_feeds(self) -> Vec<(GraphElement, Result<Operand>)>;
}

impl Feeds for () {
    fn into_feeds(self) -> Vec<(GraphElement, Result<Operand>)> {
        Vec::new()
    }
}

impl<K: Into<GraphElement>, V: IntoTensor> Feeds for Vec<(K, V)> {
    fn into_feeds(self) -> Vec<(GraphElement, Result<Operand>)> {
        self.into_iter().map(|(key, value)| (key.into(), value.into_operand())).collect()
    }
}

impl<K: Into<GraphElement>, V: IntoTensor, const N: usize> Feeds for [(K, V); N] {
    fn into_feeds(self) -> Vec<(GraphElement, Result<Operand>)> {
        Vec::from(self).into_feeds()
    }
}

impl Session {
    /// A session for `graph`, which may go on growing.
    pub fn new(graph: &Graph) -> Self {
        Self { graph: graph.clone(), functions: RwLock::default() }
    }

    /// The graph.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Computes `fetches` from `feeds`, and returns the values of those that are tensors. Operations are only run.
    ///
    /// # Errors
    /// If a name is unknown, a value does not fit its tensor, a placeholder that is needed has none, or an op fails.
    pub fn run(
        &self,
        fetches: impl IntoIterator<Item = impl Into<GraphElement>>,
        feeds: impl Feeds,
    ) -> Result<Tensors> {
        self.run_elements(fetches.into_iter().map(Into::into).collect(), feeds.into_feeds())
    }

    /// The value of one tensor or variable: Python's `tensor.eval`.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn eval(&self, tensor: impl IntoTensor, feeds: impl Feeds) -> Result<crate::NDArray> {
        let tensor = init_scope(|| tensor.into_tensor())?;
        if tensor.is_symbolic() { self.run([tensor], feeds)?.numpy() } else { tensor.numpy() }
    }

    fn run_elements(&self, fetches: Vec<GraphElement>, feeds: Vec<(GraphElement, Result<Operand>)>) -> Result<Tensors> {
        let mut request = Request::default();
        let mut values = Tensors::new();
        for GraphElement(fetch) in fetches {
            match fetch {
                Element::Name(name) if !name.contains(':') => request.targets.push(self.graph.node_named(&name)?),
                tensor => request.fetches.push(self.edge(tensor)?),
            }
        }
        for (GraphElement(key), value) in feeds {
            let edge = self.edge(key)?;
            let fed = self.graph.tensor(edge);
            let value = value?.settle(Some(fed.dtype()))?;
            ensure!(
                fed.spec().is_compatible_with(&value),
                "{} must be fed {}, not {}",
                fed.name().unwrap_or_default(),
                fed.spec(),
                value.spec()
            );
            request.feeds.push(edge);
            values.push(value);
        }
        let known = self.functions.read().get(&request).cloned();
        let function = match known {
            Some(function) => function,
            None => {
                let function = init_scope(|| self.trace(&request, &values))?;
                self.functions.write().entry(request).or_insert(function).clone()
            }
        };
        init_scope(|| function.call(values))
    }

    /// A node's name stands for its first output.
    fn edge(&self, element: Element) -> Result<Edge> {
        self.graph.edge_for(&match element {
            Element::Name(name) if name.contains(':') => self.graph.get_tensor_by_name(&name)?,
            Element::Name(name) => self.graph.get_tensor_by_name(&format!("{name}:0"))?,
            Element::Tensor(tensor) => tensor,
        })
    }

    fn trace(&self, request: &Request, values: &Tensors) -> Result<ConcreteFunction> {
        let program =
            Program { nodes: self.graph.nodes(), inputs: request.feeds.clone(), outputs: request.fetches.clone() };
        let needed = program.needed_by(request.targets.iter().copied());
        let needed_ops = |name: &'static str| {
            program.nodes.iter().zip(&needed).filter(move |(node, needed)| **needed && node.op.name() == name)
        };
        let unsupported: std::collections::BTreeSet<_> =
            needed_ops("Unsupported").map(|(node, _)| node.op.text("op")).collect();
        if !unsupported.is_empty() {
            let names = Vec::from_iter(unsupported).join(", ");
            return Err(crate::dispatch::registry::unsupported(format_args!("these ops are not supported: {names}")));
        }
        if let Some((node, _)) = needed_ops("Placeholder").next() {
            return Err(error!(
                InvalidArgument,
                "the placeholder {:?} needs a value of {}", node.name, node.outputs[0]
            ));
        }
        let specs: Vec<_> = request.feeds.iter().map(|&edge| program.spec(edge).clone()).collect();
        ConcreteFunction::trace_for("run", values, &specs, &|fed| Ok(program.replay_only(&needed, &fed)?.into()))
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Session").field(&self.graph).finish()
    }
}
