//! [`GraphElement`].

use crate::{Graph, Operation, Result, Tensor};

/// A tensor or operation of a graph. It converts from either, or from a name: `"logits:0"` or `"train"`.
#[derive(Clone, Debug)]
pub struct GraphElement(pub(crate) Element);

#[derive(Clone, Debug)]
pub(crate) enum Element {
    Name(String),
    Tensor(Tensor),
}

macro_rules! elements {
    ($($type:ty, |$given:ident| $element:expr;)*) => {$(
        impl From<$type> for GraphElement {
            fn from($given: $type) -> Self {
                Self($element)
            }
        }
    )*};
}

elements! {
    &str, |name| Element::Name(name.to_owned());
    &String, |name| Element::Name(name.clone());
    String, |name| Element::Name(name);
    &Tensor, |tensor| Element::Tensor(tensor.clone());
    Tensor, |tensor| Element::Tensor(tensor);
    &Operation, |operation| Element::Name(operation.name());
    Operation, |operation| Element::Name(operation.name());
}

impl GraphElement {
    /// The node that it is, or that makes it. A tensor with a value needs none.
    pub(crate) fn node(&self, graph: &Graph) -> Result<Option<usize>> {
        match &self.0 {
            Element::Name(name) => graph.node_named(name.split(':').next().unwrap_or(name)).map(Some),
            Element::Tensor(tensor) => {
                tensor.is_symbolic().then(|| graph.edge_for(tensor).map(|edge| edge.node)).transpose()
            }
        }
    }
}
