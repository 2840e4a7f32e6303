//! Giving the symbols their values for a call, and checking that all which the compiler assumed holds of it.

use ferroflow_ir::Size;
use smallvec::SmallVec;

use super::{LARGEST_VALUE, Sizes};
use crate::dispatch::route::Inputs;
use crate::dispatch::{Hints, Op, execute, infer};
use crate::value::shape::{Dims, dim};
use crate::{DType, Result, Tensor, TensorShape, TensorSpec};

/// A small tensor that is known before a plan runs, by its number among those of its kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    Constant(usize),
    Varying(usize),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    /// A tensor whose elements are not known.
    Shaped(DType, Sizes),
    Value(Value),
}

impl Operand {
    pub(crate) fn varies(&self) -> bool {
        match self {
            Self::Shaped(_, sizes) => sizes.iter().any(|size| size.fixed().is_none()),
            Self::Value(value) => matches!(value, Value::Varying(_)),
        }
    }
}

/// A computation on shapes.
#[derive(Clone)]
pub(crate) enum Rule {
    /// An op's shape rule, and also its kernel if that needs nothing more and gives little.
    Op(Op),
    /// The shape that the one operand has when it is flattened.
    Count,
    /// The one operand's sizes, as a tensor of its dtype.
    Integers { is_scalar: bool },
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Op(a), Self::Op(b)) => a.name() == b.name() && a.attrs == b.attrs,
            (Self::Count, Self::Count) => true,
            (Self::Integers { is_scalar: a }, Self::Integers { is_scalar: b }) => a == b,
            _ => false,
        }
    }
}

/// One result of a rule in one call.
pub(super) enum Outcome {
    Shape(TensorShape),
    Value(Tensor),
}

impl Outcome {
    pub(super) fn shape(&self) -> &TensorShape {
        match self {
            Self::Shape(shape) => shape,
            Self::Value(value) => value.shape(),
        }
    }

    pub(super) fn value(&self) -> Option<&Tensor> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }
}

/// What the compiler assumes of one result of a rule in every call.
#[derive(Clone)]
pub(crate) enum Claim {
    Nothing,
    Shape(Sizes),
    Value(Value),
}

pub(super) struct Guard {
    pub rule: Rule,
    pub operands: Vec<Operand>,
    pub claims: Vec<Claim>,
}

/// The values of the symbols in one call.
#[derive(Clone, Default)]
pub(crate) struct Binding {
    /// Zero until a guard has given it its value.
    pub sizes: Vec<usize>,
    pub(super) values: Vec<Option<Tensor>>,
}

impl Binding {
    pub(crate) fn value(&self, varying: usize) -> &Tensor {
        self.values[varying].as_ref().expect("the guard that gives a value comes before its readers")
    }

    pub(crate) fn dims(&self, sizes: &[Size]) -> Dims {
        sizes.iter().map(|size| size.given(&self.sizes)).collect()
    }

    /// Gives new symbols their values, and says whether all else agrees.
    fn unify(&mut self, sizes: &[Size], shape: &TensorShape) -> bool {
        let agrees = |(size, &given): (&Size, &usize)| match *size {
            Size::Symbol(symbol) if self.sizes[symbol] == 0 => {
                self.sizes[symbol] = given;
                given != 0
            }
            known => known.given(&self.sizes) == given,
        };
        shape.is_fully_defined() && sizes.len() == shape.raw().len() && sizes.iter().zip(shape.raw()).all(agrees)
    }
}

/// All that a call must meet to use a plan.
#[derive(Default)]
pub(crate) struct Guards {
    pub(super) arguments: Vec<Sizes>,
    /// In order: each reads only the symbols that the arguments and the guards before it give.
    guards: Vec<Guard>,
    constants: Vec<Tensor>,
    symbol_count: usize,
    varying_shapes: Vec<TensorShape>,
}

impl Guards {
    pub(super) fn add(&mut self, guard: Guard) {
        self.guards.push(guard);
    }

    pub(super) fn add_symbol(&mut self) -> usize {
        self.symbol_count += 1;
        self.symbol_count - 1
    }

    pub(super) fn add_varying(&mut self, shape: TensorShape) -> Value {
        self.varying_shapes.push(shape);
        Value::Varying(self.varying_shapes.len() - 1)
    }

    pub(super) fn add_constant(&mut self, tensor: Tensor) -> Value {
        self.constants.push(tensor);
        Value::Constant(self.constants.len() - 1)
    }

    pub(super) fn tensor<'a>(&'a self, value: Value, binding: &'a Binding) -> &'a Tensor {
        match value {
            Value::Constant(constant) => &self.constants[constant],
            Value::Varying(varying) => binding.value(varying),
        }
    }

    /// The symbols' values for a call, if the plan suits it. The dtypes must be those that it was made for.
    pub(crate) fn bind(&self, arguments: &[Tensor]) -> Option<Binding> {
        let mut binding = Binding { sizes: vec![0; self.symbol_count], values: vec![None; self.varying_shapes.len()] };
        let fits = self.arguments.iter().zip(arguments).all(|(sizes, argument)| binding.unify(sizes, argument.shape()));
        (fits && self.guards.iter().all(|guard| self.passes(guard, &mut binding))).then_some(binding)
    }

    fn passes(&self, guard: &Guard, binding: &mut Binding) -> bool {
        let Ok(Some(outcomes)) = self.run(&guard.rule, &guard.operands, binding) else { return false };
        guard.claims.iter().zip(outcomes).all(|(claim, outcome)| match (claim, outcome) {
            (Claim::Nothing, _) => true,
            (Claim::Shape(sizes), outcome) => binding.unify(sizes, outcome.shape()),
            (Claim::Value(_), Outcome::Shape(_)) => false,
            (&Claim::Value(Value::Varying(varying)), Outcome::Value(given)) if binding.values[varying].is_none() => {
                let fits = self.varying_shapes[varying] == *given.shape();
                binding.values[varying] = Some(given);
                fits
            }
            (&Claim::Value(value), Outcome::Value(given)) => {
                let known = self.tensor(value, binding);
                known.spec() == given.spec() && known.bytes() == given.bytes()
            }
        })
    }

    /// The results of a rule in one call, or `None` if an op's checks need the elements of an operand.
    pub(super) fn run(
        &self,
        rule: &Rule,
        operands: &[Operand],
        binding: &Binding,
    ) -> Result<Option<SmallVec<[Outcome; 2]>>> {
        let stand_in = |operand: &Operand| match operand {
            Operand::Value(value) => self.tensor(*value, binding).clone(),
            Operand::Shaped(dtype, sizes) => Tensor::stand_in(TensorSpec::new(&binding.dims(sizes)[..], *dtype)),
        };
        let mut inputs: Inputs = operands.iter().map(stand_in).collect();
        let outcome = match rule {
            Rule::Op(op) => return run_op(op, &mut inputs),
            Rule::Count => Outcome::Shape([dim::product(inputs[0].dims())].into()),
            Rule::Integers { is_scalar } => {
                let sizes = Vec::from_iter(inputs[0].dims().iter().map(|&size| size as i64));
                let shape = if *is_scalar { &[][..] } else { &[sizes.len()] };
                Outcome::Value(Tensor::from_indices(&sizes, inputs[0].dtype(), shape)?)
            }
        };
        Ok(Some(SmallVec::from_iter([outcome])))
    }
}

fn run_op(op: &Op, inputs: &mut [Tensor]) -> Result<Option<SmallVec<[Outcome; 2]>>> {
    let inference = infer(op, inputs)?;
    if !inference.is_final {
        return Ok(None);
    }
    let is_small = |spec: &TensorSpec| {
        spec.dtype.size() > 0 && spec.shape.num_elements().is_none_or(|count| count <= LARGEST_VALUE)
    };
    let has_all_it_needs = op.def.hints == Hints::FromShapes || !inputs.iter().any(Tensor::is_symbolic);
    if op.def.is_pure() && has_all_it_needs && inference.specs.iter().all(is_small) {
        return Ok(Some(execute(op, inputs, &inference.specs)?.into_iter().map(Outcome::Value).collect()));
    }
    Ok(Some(inference.specs.into_iter().map(|spec| Outcome::Shape(spec.shape)).collect()))
}
