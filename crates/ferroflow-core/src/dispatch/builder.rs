//! Calling any op by TensorFlow's name for it.

use std::panic::Location;

use smallvec::SmallVec;

use super::route::{Inputs, Site, dispatch};
use super::schema::ArgType;
use super::{AttrValue, Op, Outputs};
use crate::value::tensor::Operand;
use crate::{IntoTensor, Result, Tensor, Tensors, error};

/// Starts a call of the op that TensorFlow calls `name`: Python's `tf.raw_ops`.
///
/// Inputs are flat and in the op's order. Attributes that the inputs imply, such as `T` and `N`, may be left out, and
/// others take TensorFlow's defaults.
///
/// ```
/// # use ferroflow_core as tf;
/// let product = tf::raw_ops::op("MatMul").input([[1, 2]]).input([[3, 4]]).attr("transpose_b", true).output()?;
/// assert_eq!(product.item::<i32>()?, 11);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn op(name: &str) -> OpBuilder {
    OpBuilder { op: Op::new(name), operands: SmallVec::new(), location: Location::caller() }
}

/// A call of an op that is being put together. The first error waits until it is run.
#[must_use = "the op does not run until `output` or `outputs` is called"]
pub struct OpBuilder {
    op: Result<Op>,
    operands: SmallVec<[Operand; 3]>,
    location: &'static Location<'static>,
}

impl OpBuilder {
    /// Adds the next input. A bare number takes the dtype that the op expects there.
    #[inline]
    #[track_caller]
    pub fn input(mut self, value: impl IntoTensor) -> Self {
        self.push(value.into_operand());
        self
    }

    /// Adds several inputs, such as the items of a list argument.
    #[track_caller]
    pub fn inputs(mut self, values: impl IntoIterator<Item = impl IntoTensor>) -> Self {
        for value in values {
            self.push(value.into_operand());
        }
        self
    }

    /// Sets an attribute.
    pub fn attr(mut self, name: &str, value: impl Into<AttrValue>) -> Self {
        self.set(name, value.into());
        self
    }

    /// The op with its attributes, without the inputs.
    #[doc(hidden)]
    pub fn into_op(self) -> Result<Op> {
        self.op
    }

    /// Copies those of another call's attributes that this op has too, as a gradient op needs.
    #[doc(hidden)]
    pub fn attrs_of(mut self, other: &Op) -> Self {
        for (name, value) in &other.attrs {
            if self
                .op
                .as_ref()
                .is_ok_and(|op| op.schema().attrs.iter().any(|attr| attr.name == *name && !attr.inferred))
            {
                self.set(name, value.clone());
            }
        }
        self
    }

    pub(crate) fn custom_gradient(mut self, rule: super::GradientRule) -> Self {
        if let Ok(op) = &mut self.op {
            op.custom_gradient = Some(rule);
        }
        self
    }

    /// Runs an op that has one output.
    ///
    /// # Errors
    /// As [`outputs`](Self::outputs), and if it has another number of them.
    pub fn output(self) -> Result<Tensor> {
        self.unpack().map(|[output]| output)
    }

    /// Runs the op, and returns its outputs as a flat list.
    ///
    /// # Errors
    /// `Unimplemented` for an op that is not supported, and `InvalidArgument` for inputs or attributes that it refuses.
    pub fn outputs(self) -> Result<Tensors> {
        self.run().map(Tensors::from_iter)
    }

    /// Runs an op that has `N` outputs.
    #[doc(hidden)]
    pub fn unpack<const N: usize>(self) -> Result<[Tensor; N]> {
        let name = self.op.as_ref().map_or("", Op::name);
        let outputs = self.run()?;
        if outputs.len() != N {
            return Err(error!(InvalidArgument, "{name} has {} outputs, not {N}", outputs.len()));
        }
        let mut outputs = outputs.into_iter();
        Ok(std::array::from_fn(|_| outputs.next().expect("the length was checked")))
    }

    fn push(&mut self, operand: Result<Operand>) {
        match operand {
            Ok(operand) => self.operands.push(operand),
            Err(error) if self.op.is_ok() => self.op = Err(error),
            Err(_) => {}
        }
    }

    fn set(&mut self, name: &str, value: AttrValue) {
        if let Ok(op) = &mut self.op
            && let Err(error) = op.set(name, value)
        {
            self.op = Err(error);
        }
    }

    #[doc(hidden)]
    pub fn run(self) -> Result<Outputs> {
        let op = self.op.map_err(|error| error.at(self.location))?;
        let inputs = settle(&op, self.operands).map_err(|error| error.of(op.name()).at(self.location))?;
        dispatch(op, inputs, Site { location: Some(self.location), node: None })
    }
}

/// Gives each literal the dtype of its argument.
fn settle(op: &Op, operands: SmallVec<[Operand; 3]>) -> Result<Inputs> {
    if operands.iter().all(|operand| operand.dtype().is_some()) {
        return operands.into_iter().map(|operand| operand.settle(None)).collect();
    }
    let args = op.schema().input_args(op, operands.len())?;
    let mut dtypes = SmallVec::<[_; 4]>::new();
    for (index, arg) in args.iter().enumerate() {
        dtypes.push(match arg.dtype {
            _ if index > 0 && args[index - 1].dtype == arg.dtype => dtypes[index - 1],
            ArgType::Fixed(dtype) => Some(dtype),
            ArgType::Attr(attr) => match op.given(op.schema().attrs[attr].name) {
                Some(AttrValue::Type(dtype)) => Some(*dtype),
                _ => {
                    let peers = operands.iter().zip(&args).filter(|(_, peer)| peer.dtype == arg.dtype);
                    Operand::common_dtype(peers.map(|(operand, _)| operand))
                }
            },
            ArgType::Each(_) => None,
        });
    }
    operands.into_iter().zip(dtypes).map(|(operand, dtype)| operand.settle(dtype)).collect()
}

/// An op with one output that is called without attributes, and is looked up only once.
pub struct PlainOp {
    name: &'static str,
    def: std::sync::OnceLock<Option<&'static super::OpDef>>,
}

impl PlainOp {
    /// The op that TensorFlow calls `name`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, def: std::sync::OnceLock::new() }
    }

    /// The same as `op(name).inputs(operands).output()`, and shorter for tensors.
    #[track_caller]
    pub fn call<const N: usize>(&self, operands: [Result<Operand>; N]) -> Result<Tensor> {
        let are_tensors = operands.iter().all(|operand| matches!(operand, Ok(Operand::Tensor(_))));
        let Some(def) = self.def.get_or_init(|| super::registry::find(self.name)).filter(|_| are_tensors) else {
            return op(self.name).inputs(operands).output();
        };
        let mut inputs = Inputs::new();
        for operand in operands {
            inputs.push(operand?.settle(None)?);
        }
        let site = Site { location: Some(Location::caller()), node: None };
        dispatch(Op::of(def), inputs, site)?.pop().ok_or_else(|| error!(Internal, "{} has no output", self.name))
    }
}
