//! Users' own ops.

use std::sync::Arc;

use crate::autodiff::check_fit;
use crate::dispatch::declaration::declared_schema;
use crate::dispatch::{Call, GradientRule, Op, OpDef, Outputs, registry};
use crate::{Gradient, IntoTensors, Operation, Result, Tensor, TensorShape, Tensors, ensure, error};

type Rule<T> = Box<dyn Fn(&Operation) -> Result<T> + Send + Sync>;

/// An op of your own: TensorFlow's `REGISTER_OP`, with its kernel and gradient.
///
/// Once it is registered, [`raw_ops::op`](crate::raw_ops::op) calls it by name, and the SavedModels, GraphDefs and Lite
/// files that are loaded afterwards may hold it. Inputs, outputs and attributes are declared as in TensorFlow's C++.
///
/// ```
/// use ferroflow as tf;
///
/// tf::CustomOp::new("Clip")
///     .input("x: T")
///     .output("y: T")
///     .attr("T: {float}")
///     .attr("limit: float = 1.0")
///     .shape(|op| Ok(vec![op.inputs()[0].shape().clone()]))
///     .kernel(|op| {
///         let (x, limit) = (&op.inputs()[0], op.get_attr::<f32>("limit")?);
///         let clipped = x.as_slice::<f32>()?.iter().map(|x| x.min(limit)).collect();
///         tf::Tensor::from_vec(clipped, x.shape())
///     })
///     .gradient(|op, upstream| {
///         let is_kept = op.inputs()[0].equal(&op.outputs()[0])?;
///         Ok(vec![tf::where_(is_kept, &upstream[0], 0)?.into()])
///     })
///     .register()?;
///
/// let x = tf::Variable::new([1f32, 5.])?;
/// let tape = tf::GradientTape::new();
/// let y = tf::raw_ops::op("Clip").input(&x).attr("limit", 2f32).output()?;
/// assert_eq!(y.to_vec::<f32>()?, [1., 2.]);
/// assert_eq!(tape.gradient(&y, &x)?.to_tensor()?.to_vec::<f32>()?, [1., 0.]);
/// # tf::Result::<()>::Ok(())
/// ```
#[must_use = "the op does not exist until `register` is called"]
pub struct CustomOp {
    name: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
    attrs: Vec<String>,
    shape: Option<Rule<Vec<TensorShape>>>,
    kernel: Option<Rule<Tensors>>,
    gradient: Option<GradientRule>,
    is_stateful: bool,
}

impl CustomOp {
    /// An op of the name that files call it by.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            attrs: Vec::new(),
            shape: None,
            kernel: None,
            gradient: None,
            is_stateful: false,
        }
    }

    /// Declares the next input: `x: int32`, `x: T` for a type attribute `T`, or `values: N * T` for a list.
    pub fn input(mut self, declaration: &str) -> Self {
        self.inputs.push(declaration.to_owned());
        self
    }

    /// Declares the next output, as [`input`](Self::input) does an input.
    pub fn output(mut self, declaration: &str) -> Self {
        self.outputs.push(declaration.to_owned());
        self
    }

    /// Declares an attribute, such as `N: int >= 1`, `T: {float, double}`, `mode: {'up', 'down'} = 'up'` or
    /// `sizes: list(int) = []`.
    pub fn attr(mut self, declaration: &str) -> Self {
        self.attrs.push(declaration.to_owned());
        self
    }

    /// Sets the rule that checks a call and gives the shape of each output. Without one, their shapes are unknown until
    /// the kernel has run. While tracing, the inputs have no values, and some of their sizes may be unknown.
    pub fn shape(mut self, rule: impl Fn(&Operation) -> Result<Vec<TensorShape>> + Send + Sync + 'static) -> Self {
        self.shape = Some(Box::new(rule));
        self
    }

    /// Sets the function that computes the outputs. It may read the inputs' elements, or call other ops. What it returns is
    /// checked against the declarations and the shape rule.
    pub fn kernel<O: IntoTensors>(mut self, kernel: impl Fn(&Operation) -> Result<O> + Send + Sync + 'static) -> Self {
        self.kernel = Some(Box::new(move |operation| kernel(operation)?.into_tensors()));
        self
    }

    /// Sets the rule that gives a gradient for each input from that of each output. Without one, differentiating through the
    /// op is an error.
    pub fn gradient(
        mut self,
        rule: impl Fn(&Operation, &[Gradient]) -> Result<Vec<Gradient>> + Send + Sync + 'static,
    ) -> Self {
        self.gradient = Some(Arc::new(rule));
        self
    }

    /// Says that the kernel has an effect, or may answer the same inputs differently. It then runs in every call of a traced
    /// function. Otherwise the compiler may run it once for all calls, or not at all.
    pub fn stateful(mut self) -> Self {
        self.is_stateful = true;
        self
    }

    /// Adds the op to the whole process, for good.
    ///
    /// # Errors
    /// `AlreadyExists` if an op has that name, and `InvalidArgument` if a declaration cannot be read or there is no kernel.
    pub fn register(self) -> Result<()> {
        let name = self.name.clone();
        self.definition().and_then(registry::add).map_err(|error| error.context(format_args!("the op {name:?}")))
    }

    fn definition(self) -> Result<OpDef> {
        // A definition lasts as long as the process.
        let lasting = |texts: Vec<String>| Vec::from_iter(texts.into_iter().map(|text| &*text.leak()));
        let kernel = self.kernel.ok_or_else(|| error!(InvalidArgument, "there is no kernel"))?;
        let (schema, minimums) = declared_schema(&lasting(self.inputs), &lasting(self.outputs), &lasting(self.attrs))?;

        let def = OpDef::with_schema(self.name.leak(), schema).composed(move |call| run_checked(&kernel, call));
        let def = def.shape(move |args| {
            let operation = pending(args, args.inputs);
            minimums.iter().try_for_each(|minimum| minimum.check(&operation.get_attr(minimum.attr)?))?;
            let Some(rule) = &self.shape else { return Ok(Vec::new()) };
            let shapes = rule(&operation)?;
            let count = crate::dispatch::output_dtypes(args, args.inputs)?.len();
            ensure!(shapes.len() == count, "its shape rule gives {} shapes for {count} outputs", shapes.len());
            Ok(shapes)
        });
        let def = match self.gradient {
            Some(rule) => def.gradients(move |operation, upstream| {
                let gradients = rule(operation, upstream)?;
                check_fit(&gradients, operation.inputs()).map(|()| gradients)
            }),
            None => def,
        };
        Ok(if self.is_stateful { def.writes_state() } else { def })
    }
}

impl std::fmt::Debug for CustomOp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<tf.CustomOp {}({}) -> ({})>", self.name, self.inputs.join(", "), self.outputs.join(", "))
    }
}

/// A call that has no outputs yet.
fn pending(op: &Op, inputs: &[Tensor]) -> Operation {
    Operation::new(op.clone(), inputs.iter().cloned().collect(), Outputs::new(), None)
}

/// Later kernels trust the shapes and dtypes that were promised them.
fn run_checked(kernel: &Rule<Tensors>, call: &Call) -> Result<Vec<Tensor>> {
    let outputs = kernel(&pending(call.op, call.inputs))?;
    ensure!(outputs.len() == call.specs.len(), "its kernel gives {} outputs, not {}", outputs.len(), call.specs.len());
    for (index, (output, spec)) in outputs.iter().zip(call.specs).enumerate() {
        ensure!(!output.is_symbolic(), "its kernel gives a symbolic tensor as output {index}");
        ensure!(spec.is_compatible_with(output), "its kernel gives {} as output {index}, not {spec}", output.spec());
    }
    Ok(outputs.into())
}
