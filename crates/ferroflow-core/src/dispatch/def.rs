//! The definition of an op: its schema, shape rule, kernel and gradient.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use smallvec::{SmallVec, smallvec};

use super::schema::Schema;
use super::{Args, Call, Inferred, Operation};
use crate::value::shape::{Dims, IntoShape};
use crate::{Gradient, Result, Tensor, TensorShape, TensorSpec, init_scope};

/// A call's outputs, with list arguments flattened.
pub type Outputs = SmallVec<[Tensor; 2]>;
pub(crate) type Specs = SmallVec<[TensorSpec; 1]>;
pub type Shapes = SmallVec<[TensorShape; 1]>;

type ShapeRule = Box<dyn Fn(&Args) -> Inferred<Shapes> + Send + Sync>;
type Description = Box<dyn Fn(&Args) -> Option<Tensor> + Send + Sync>;
type Replay = Box<dyn Fn(&super::Op, &[Tensor]) -> Result<Vec<Tensor>> + Send + Sync>;
type Kernel = Box<dyn Fn(&mut Call) -> Result<Outputs> + Send + Sync>;
type InputRule = Box<dyn Fn(&Operation, &Tensor) -> Result<Tensor> + Send + Sync>;
/// From the gradient of each output to the gradient of each input.
pub(crate) type GradientRule = Arc<dyn Fn(&Operation, &[Gradient]) -> Result<Vec<Gradient>> + Send + Sync>;

pub(crate) enum Derivative {
    /// Differentiating through the op is an error.
    Missing,
    /// Gradients stop here by design.
    None,
    /// Rules for some inputs, by index, from the gradient of the first output.
    PerInput(Vec<(usize, InputRule)>),
    Joint(GradientRule),
}

/// How an op takes part in working out small integer tensors, such as shapes, before anything runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hints {
    None,
    /// It only rearranges the elements of inputs of its first input's type, so its kernel can run on partly known ones.
    Forwarded,
    /// Its kernel looks only at the inputs' shapes, and takes partial ones.
    FromShapes,
}

/// How an op's outputs share the memory of an input.
#[derive(Clone, Copy)]
pub(crate) enum View {
    /// Its one output is all of its first input.
    Whole,
    /// Where `starts` gives the element at which each output begins, each is one run of this input.
    Runs { input: usize, starts: fn(&Args, &[TensorSpec]) -> Option<Vec<usize>> },
}

/// For an op that holds a whole computation in an attribute. It is dispatched as the ops of that, and never stands in a graph.
#[derive(Clone, Copy)]
pub struct Inlining {
    /// Dispatches those ops.
    pub dispatch: fn(&super::Op, &[Tensor]) -> Result<Vec<Tensor>>,
    /// Names the parts of the computation that are not supported.
    pub unsupported: fn(&super::Op) -> Vec<String>,
}

/// Everything about one op.
pub struct OpDef {
    pub(crate) name: &'static str,
    signature: &'static str,
    declarations: Vec<Cow<'static, str>>,
    /// Parsed on first use, so that starting up costs next to nothing.
    schema: OnceLock<Schema>,
    pub(super) shape_rule: Option<ShapeRule>,
    pub(super) kernel: Option<Kernel>,
    pub(crate) derivative: Derivative,
    pub(crate) state: State,
    pub(crate) hints: Hints,
    pub(crate) view: Option<View>,
    pub(crate) makes_resource: bool,
    pub(super) keeps_state: bool,
    /// The hint for the first output, where that is a list.
    pub(super) description: Option<Description>,
    /// What stands for the op when its graph is replayed, if that is not the op itself.
    pub replay: Option<Replay>,
    /// Whether TensorFlow lacks the op.
    pub(crate) is_internal: bool,
    /// Whether only TensorFlow's runtime has the op.
    pub(crate) is_foreign: bool,
    /// Whether its one output is like its inputs wherever those are alike or scalars, which spares most calls the checks.
    pub(super) is_uniform: bool,
    /// A fused op in TensorFlow's ops.
    pub(crate) expansion: Option<Replay>,
    pub(crate) inlining: Option<Inlining>,
}

/// What an op depends on besides its inputs, and what it changes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Pure,
    /// It reads something mutable, so it keeps its place in the order and is never folded or merged.
    Reads,
    /// It has an effect, so it also runs when nothing uses its outputs.
    Writes,
}

impl OpDef {
    /// `signature` is in the notation of [`super::schema`].
    pub fn new(name: &'static str, signature: &'static str) -> Self {
        Self {
            name,
            signature,
            declarations: Vec::new(),
            schema: OnceLock::new(),
            shape_rule: None,
            kernel: None,
            derivative: Derivative::Missing,
            state: State::Pure,
            hints: Hints::None,
            view: None,
            makes_resource: false,
            keeps_state: false,
            description: None,
            replay: None,
            is_internal: false,
            is_foreign: false,
            is_uniform: false,
            expansion: None,
            inlining: None,
        }
    }

    pub(crate) fn with_schema(name: &'static str, schema: Schema) -> Self {
        Self { schema: schema.into(), ..Self::new(name, "") }
    }

    /// An op of TensorFlow's runtime, with the schema that the runtime gives.
    #[cfg(feature = "libtensorflow")]
    pub(crate) fn foreign(name: &'static str, schema: Schema) -> Self {
        Self { is_foreign: true, ..Self::with_schema(name, schema) }
    }

    #[inline]
    pub(crate) fn schema(&'static self) -> &'static Schema {
        self.schema.get_or_init(|| Schema::parse(self.signature, self.declarations.iter().map(|text| &**text)))
    }

    /// Declares attributes, in the notation of [`super::schema`].
    pub fn attrs(mut self, declarations: impl Into<Cow<'static, str>>) -> Self {
        self.declarations.push(declarations.into());
        self
    }

    /// Sets the rule that checks a call and gives its outputs' shapes; one shape stands for all outputs.
    ///
    /// It runs on symbolic and eager inputs alike, and always before the kernel, which may rely on what it checked.
    pub fn shape<S: IntoShapes>(mut self, rule: impl Fn(&Args) -> Inferred<S> + Send + Sync + 'static) -> Self {
        self.is_uniform = false;
        self.shape_rule = Some(Box::new(move |args| rule(args).map(S::into_shapes)));
        self
    }

    /// The outputs have the shape of this input.
    pub fn shape_of_input(self, index: usize) -> Self {
        self.shape(move |args| Ok(args.input(index).shape().clone()))
    }

    /// Sets the kernel. It is not called when all the outputs of a pure op are empty, and an op that computes on
    /// floats sees float32 in place of the half-precision types.
    pub fn kernel<O: IntoOutputs>(mut self, kernel: impl Fn(&mut Call) -> Result<O> + Send + Sync + 'static) -> Self {
        self.kernel = Some(Box::new(move |call| kernel(call).map(O::into_outputs)));
        self
    }

    /// Sets a kernel that is made of other ops, which run at once and unrecorded.
    pub fn composed<O: IntoOutputs>(self, kernel: impl Fn(&mut Call) -> Result<O> + Send + Sync + 'static) -> Self {
        self.kernel(move |call| init_scope(|| kernel(call)))
    }

    /// Adds the rule for one input's gradient, given the first output's. Inputs without a rule get none.
    pub fn gradient(
        mut self,
        input: usize,
        rule: impl Fn(&Operation, &Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        match &mut self.derivative {
            Derivative::PerInput(rules) => rules.push((input, Box::new(rule))),
            other => *other = Derivative::PerInput(vec![(input, Box::new(rule))]),
        }
        self
    }

    /// Sets one rule for all inputs: for lists, several outputs, shared work and sparse gradients. Inputs beyond the
    /// returned list get none.
    pub fn gradients(
        mut self,
        rule: impl Fn(&Operation, &[Gradient]) -> Result<Vec<Gradient>> + Send + Sync + 'static,
    ) -> Self {
        self.derivative = Derivative::Joint(Arc::new(rule));
        self
    }

    /// Stops gradients at the op. Without this or a rule, differentiating through it is an error.
    pub fn not_differentiable(mut self) -> Self {
        self.derivative = Derivative::None;
        self
    }

    /// See [`State::Reads`].
    pub fn reads_state(mut self) -> Self {
        self.state = State::Reads;
        self
    }

    /// See [`State::Writes`].
    pub fn writes_state(mut self) -> Self {
        self.state = State::Writes;
        self
    }

    /// Sets a kernel whose handle is made on a node's first run, and returned again on every later one.
    pub fn makes_resource(mut self, make: impl Fn(&Call) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        self.makes_resource = true;
        let def = self.keeps_state().shape(|_| Ok(())).reads_state().not_differentiable();
        def.kernel(move |call| call.kept(|| make(call)).cloned())
    }

    /// Gives each node of the op a place for what its kernel [keeps](super::Op::kept) between runs.
    pub fn keeps_state(mut self) -> Self {
        self.keeps_state = true;
        self
    }

    /// See [`Inlining`]. Such an op needs no shape rule, kernel or gradient.
    pub fn inlined(mut self, inlining: Inlining) -> Self {
        self.inlining = Some(inlining);
        self
    }

    /// Lets a plan make the outputs without the kernel.
    pub(crate) fn views(mut self, view: View) -> Self {
        self.view = Some(view);
        self
    }

    /// See [`Hints::Forwarded`].
    pub(crate) fn forwards_hints(mut self) -> Self {
        self.hints = Hints::Forwarded;
        self
    }

    /// See [`Hints::FromShapes`].
    pub(crate) fn reads_only_shapes(mut self) -> Self {
        self.hints = Hints::FromShapes;
        self
    }

    /// Says what is known while tracing of the list that the op returns.
    pub(crate) fn describes(mut self, rule: impl Fn(&Args) -> Option<Tensor> + Send + Sync + 'static) -> Self {
        self.description = Some(Box::new(rule));
        self
    }

    /// For an op that holds functions, which a replay must trace again for its inputs or run under its tapes, and for one
    /// that the compiler should see as the ops that it is made of.
    pub fn replays(
        mut self,
        rule: impl Fn(&super::Op, &[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Self {
        self.replay = Some(Box::new(rule));
        self
    }

    /// For an elementwise op whose inputs and output all have the dtype of its first attribute.
    pub(crate) fn uniform(mut self) -> Self {
        self.is_uniform = true;
        self
    }

    /// For an op that TensorFlow lacks, and that therefore cannot be exported.
    pub fn internal(mut self) -> Self {
        self.is_internal = true;
        self
    }

    /// For a fused op: the same in TensorFlow's ops, which export uses, and tests compare the kernel with.
    pub(crate) fn expands_to(
        mut self,
        rule: impl Fn(&super::Op, &[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Self {
        self.expansion = Some(Box::new(rule));
        self.internal()
    }

    pub(crate) fn is_pure(&self) -> bool {
        self.state == State::Pure
    }

    /// Whether the op must run even when nothing uses its outputs.
    pub fn has_effect(&self) -> bool {
        self.state == State::Writes
    }
}

/// What a shape rule may return.
pub trait IntoShapes {
    fn into_shapes(self) -> Shapes;
}

impl IntoShapes for TensorShape {
    fn into_shapes(self) -> Shapes {
        smallvec![self]
    }
}

impl IntoShapes for Dims {
    fn into_shapes(self) -> Shapes {
        smallvec![self.into_shape()]
    }
}

impl<const N: usize> IntoShapes for [usize; N] {
    fn into_shapes(self) -> Shapes {
        smallvec![self.into()]
    }
}

impl IntoShapes for Shapes {
    fn into_shapes(self) -> Shapes {
        self
    }
}

impl IntoShapes for Vec<TensorShape> {
    fn into_shapes(self) -> Shapes {
        self.into()
    }
}

/// Scalars, or no outputs at all.
impl IntoShapes for () {
    fn into_shapes(self) -> Shapes {
        smallvec![TensorShape::scalar()]
    }
}

/// What a kernel may return.
pub trait IntoOutputs {
    fn into_outputs(self) -> Outputs;
}

impl IntoOutputs for Tensor {
    fn into_outputs(self) -> Outputs {
        smallvec![self]
    }
}

impl<const N: usize> IntoOutputs for [Tensor; N] {
    fn into_outputs(self) -> Outputs {
        self.into_iter().collect()
    }
}

impl IntoOutputs for Outputs {
    fn into_outputs(self) -> Outputs {
        self
    }
}

impl IntoOutputs for Vec<Tensor> {
    fn into_outputs(self) -> Outputs {
        self.into()
    }
}

impl IntoOutputs for () {
    fn into_outputs(self) -> Outputs {
        Outputs::new()
    }
}
