//! The record of one call of an op, as gradient rules and users read it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::infer::implied_attr;
use super::route::Inputs;
use super::{Args, FromAttr, Op, Outputs};
use crate::{Graph, Result, Tensor, error};

/// One call of an op with its inputs, outputs and attributes: a node of a graph, or an [`EagerOperation`].
///
/// Gradient rules are written against this view, so one rule serves tapes, graphs and higher orders.
#[derive(Clone)]
pub struct Operation {
    record: Arc<Record>,
    skipped: Vec<usize>,
}

struct Record {
    op: Op,
    inputs: Inputs,
    outputs: Outputs,
    node: Option<(Graph, usize)>,
}

impl Operation {
    #[doc(hidden)]
    pub fn new(op: Op, inputs: Inputs, outputs: Outputs, node: Option<(Graph, usize)>) -> Self {
        Self { record: Arc::new(Record { op, inputs, outputs, node }), skipped: Vec::new() }
    }

    /// The same record, with the inputs for which `is_needed` is false as the skipped ones.
    pub(crate) fn needing(mut self, is_needed: impl Fn(&Tensor) -> bool) -> Self {
        self.skipped.clear();
        self.skipped.extend((0..self.record.inputs.len()).filter(|&index| !is_needed(&self.record.inputs[index])));
        self
    }

    /// A node's name, which is unique in its graph, or an eager op's type.
    pub fn name(&self) -> String {
        self.record
            .node
            .as_ref()
            .map_or_else(|| self.op_type().to_owned(), |(graph, node)| graph.node(*node).name.to_string())
    }

    /// TensorFlow's name for the op, such as `MatMul`: Python's `op.type`.
    pub fn op_type(&self) -> &str {
        self.record.op.name()
    }

    /// The graph that holds the op, unless it ran eagerly.
    pub fn graph(&self) -> Option<&Graph> {
        self.record.node.as_ref().map(|(graph, _)| graph)
    }

    /// The inputs, with list arguments flattened.
    pub fn inputs(&self) -> &[Tensor] {
        &self.record.inputs
    }

    /// The outputs, with list arguments flattened.
    pub fn outputs(&self) -> &[Tensor] {
        &self.record.outputs
    }

    /// The inputs whose gradients nobody needs, in rising order. A gradient rule may leave them out.
    ///
    /// On a tape these are the inputs that it does not watch; inside a rule, all that lead to none of the sources.
    pub fn skip_input_indices(&self) -> &[usize] {
        &self.skipped
    }

    /// An attribute's value: the given one, the type or length that the inputs imply, or the op's default.
    ///
    /// # Errors
    /// If the op has no such attribute, or it is not a `T`. [`AttrValue`](crate::AttrValue) takes any kind.
    pub fn get_attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        let value = self.attr_value(name).map_err(|error| error.of(self.op_type()))?;
        let kind = value.kind();
        let wanted = std::any::type_name::<T>();
        T::from_attr(value).ok_or_else(|| {
            error!(InvalidArgument, "attribute {name} is of kind {kind}, which cannot be read as {wanted}")
                .of(self.op_type())
        })
    }

    /// The record as an eager one, unless it is a node of a graph.
    pub fn as_eager(&self) -> Option<EagerOperation> {
        self.record.node.is_none().then(|| EagerOperation(self.clone()))
    }

    fn attr_value(&self, name: &str) -> Result<crate::AttrValue> {
        let (op, inputs) = (self.op(), self.inputs());
        let schema = op.schema();
        schema.attr(name)?;
        let args = schema.input_args(op, inputs.len())?;
        let index = schema.attrs.iter().position(|attr| attr.name == name);
        let implied =
            index.and_then(|index| implied_attr(op, index, &args, &Vec::from_iter(inputs.iter().map(Tensor::dtype))));
        implied
            .or_else(|| op.attr(name).cloned())
            .ok_or_else(|| error!(InvalidArgument, "attribute {name} has no value"))
    }

    #[doc(hidden)]
    pub fn op(&self) -> &Op {
        &self.record.op
    }

    /// The shape rule's view of the call, for helpers that both share.
    #[doc(hidden)]
    pub fn args(&self) -> Args<'_> {
        Args::new(self.op(), self.inputs())
    }

    #[doc(hidden)]
    pub fn input(&self, index: usize) -> &Tensor {
        &self.record.inputs[index]
    }

    #[doc(hidden)]
    pub fn output(&self, index: usize) -> &Tensor {
        &self.record.outputs[index]
    }

    #[doc(hidden)]
    pub fn needs(&self, input: usize) -> bool {
        self.skipped.binary_search(&input).is_err()
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.record.node {
            Some(_) => write!(f, "<tf.Operation '{}' type={}>", self.name(), self.op_type()),
            None => write!(f, "<tf.EagerOperation '{}'>", self.name()),
        }
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The record of one op that ran eagerly under a tape. It dereferences to [`Operation`], and its tensors hold values.
///
/// ```
/// # use ferroflow_core as tf;
/// let x = tf::constant([[1f32, 2.]])?;
/// let tape = tf::GradientTape::new();
/// tape.watch(&x)?;
/// x.matmul([[3f32], [4.]])?;
///
/// let product = &tape.operations()[0];
/// assert_eq!(product.name(), "MatMul");
/// assert_eq!(product.outputs()[0].item::<f32>()?, 11.0);
/// assert_eq!(product.skip_input_indices(), [1]);
/// assert!(!product.get_attr::<bool>("transpose_a")?);
/// assert_eq!(product.get_attr::<tf::DType>("T")?, tf::DType::Float32);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct EagerOperation(Operation);

impl Deref for EagerOperation {
    type Target = Operation;

    fn deref(&self) -> &Operation {
        &self.0
    }
}

impl From<EagerOperation> for Operation {
    fn from(operation: EagerOperation) -> Self {
        operation.0
    }
}

impl fmt::Display for EagerOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for EagerOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The op of a call with its attributes, to be applied to other inputs.
pub fn op_of(operation: &Operation) -> Op {
    operation.op().clone()
}
