//! A call of one of the functions, which runs its operation or puts that between the layers of a model.

use serde_json::Value;
use tf::internal::Step;
use tf::internal::numpy::{Literal, Operand};

use super::definitions::{self, Definition};
use super::{Arguments, Bound, Keywords, placeholder};
use crate::config::unwrapped;
use crate::dialect::Dialect;
use crate::models::operations::Operation;
use crate::prelude::*;
use crate::saving::json::{HUGE, from_tensor};

/// What a caller gives for one parameter.
#[derive(Clone, Debug)]
pub(super) enum Given {
    /// Python's `None`.
    Nothing,
    DType(DType),
    One(Result<Operand>),
    List(Vec<Result<Operand>>),
}

impl Given {
    pub(super) fn one(value: impl IntoTensor) -> Self {
        Self::One(value.into_operand())
    }

    pub(super) fn list(values: impl IntoIterator<Item = impl IntoTensor>) -> Self {
        Self::List(values.into_iter().map(IntoTensor::into_operand).collect())
    }

    fn is_between_layers(&self) -> bool {
        let operands = match self {
            Self::One(operand) => std::slice::from_ref(operand),
            Self::List(operands) => operands,
            Self::Nothing | Self::DType(_) => &[],
        };
        operands.iter().any(|operand| matches!(operand, Ok(Operand::Tensor(tensor)) if Step::of(tensor).is_some()))
    }
}

/// Calls the operation `class`, whose function takes `keyword_names`.
pub(super) fn call(
    class: &str,
    positional: Vec<(&'static str, Given)>,
    keywords: Keywords,
    keyword_names: &[&'static str],
) -> Result<Tensors> {
    let run = || {
        let definition = definitions::find(class)?;
        let given = [positional, keywords.named(keyword_names)?].concat();
        let is_between_layers = given.iter().any(|(_, given)| given.is_between_layers());
        let mut binder = Binder { definition, is_between_layers, inputs: Tensors::new() };
        let bound = given.into_iter().map(|(name, given)| binder.bind(name, given)).collect::<Result<Bound>>()?;
        if is_between_layers {
            return crate::Shared::new(Operation { definition, bound }).apply(binder.inputs);
        }
        (definition.run)(&Arguments { definition, bound: &bound, inputs: &binder.inputs, dialect: Dialect::default() })
    };
    run().map_err(|error| error.context(format_args!("the operation {class}")))
}

/// Calls the function of this name on one tensor, with its defaults.
pub(crate) fn call_unary(name: &str, x: impl IntoTensor) -> Result<Tensor> {
    let definition = definitions::of_function(name)?;
    let parameter = definition.parameters(0).next().unwrap_or_default();
    call(definition.class, vec![(parameter, Given::one(x))], Keywords::new(), &[]).into_tensor()
}

/// Sorts the arguments into plain values, as a file would hold them, and tensors.
struct Binder {
    definition: &'static Definition,
    is_between_layers: bool,
    inputs: Tensors,
}

impl Binder {
    fn bind(&mut self, name: &str, given: Given) -> Result<(String, Value)> {
        let mut parameters = (0..3).flat_map(|group| self.definition.parameters(group));
        let name = parameters.find(|own| own.eq_ignore_ascii_case(name)).unwrap_or(name);
        let is_operand = self.definition.parameters(0).any(|own| own == name);
        let value = match given {
            Given::Nothing => Value::Null,
            Given::DType(dtype) => dtype.name().into(),
            Given::One(operand) => self.value(operand?, is_operand)?,
            Given::List(operands) => {
                operands.into_iter().map(|operand| self.value(operand?, true)).collect::<Result<_>>()?
            }
        };
        Ok((name.to_owned(), value))
    }

    fn value(&mut self, operand: Operand, is_operand: bool) -> Result<Value> {
        let tensor = match operand {
            Operand::Literal(Literal::Int(number, _)) => {
                return i64::try_from(number)
                    .map(Value::from)
                    .map_err(|_| error!(InvalidArgument, "{number} is too large"));
            }
            Operand::Literal(Literal::Float(number, _)) if number.is_nan() => tf::constant(f32::NAN)?,
            Operand::Literal(Literal::Float(number, _)) => return Ok(number.clamp(-HUGE, HUGE).into()),
            Operand::Tensor(tensor) => tensor,
        };
        if let Ok(text) = tensor.item::<tf::ByteString>() {
            return Ok(String::from_utf8_lossy(&text).into());
        }
        // A float may be watched by a tape, so it is a plain value only where it has to be saved as one.
        let is_plain = self.is_between_layers || !tensor.dtype().is_floating();
        if is_plain && !is_operand && !tensor.is_symbolic() {
            return Ok(unwrapped(&from_tensor(&tensor)?).clone());
        }
        self.inputs.push(tensor);
        Ok(placeholder(self.inputs.len() - 1))
    }
}
