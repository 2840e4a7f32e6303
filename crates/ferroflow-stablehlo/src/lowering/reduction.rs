//! Reductions by any function of scalars.

use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, Result, Tensor, ensure, math};

use super::control::while_loop;
use super::scope::{Call, Scope};
use super::sizes::{self, axis_vector, fixed, other_axes, permuted, vector};
use super::slicing::along;
use super::value::rank;
use crate::module::Block;

/// A function of two scalars for which TensorFlow has ops of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Combination {
    Sum,
    Difference,
    Product,
    Max,
    Min,
    All,
    Any,
    /// It returns its second argument.
    Second,
}

pub(super) fn combination(body: &Block, dtype: DType) -> Option<Combination> {
    let ([first, second], &[returned]) = (&body.parameters[..], &body.results[..]) else { return None };
    if returned == second.id {
        return Some(Combination::Second);
    }
    let [operation] = &body.operations[..] else { return None };
    let is_in_order = operation.operands == [first.id, second.id];
    let takes_both = is_in_order || operation.operands == [second.id, first.id];
    (takes_both && operation.results.first()?.id == returned).then_some(())?;
    Some(match (&*operation.name, dtype) {
        ("and" | "minimum" | "multiply", DType::Bool) => Combination::All,
        ("or" | "maximum" | "add", DType::Bool) => Combination::Any,
        ("add", _) => Combination::Sum,
        ("subtract", _) if is_in_order => Combination::Difference,
        ("multiply", _) => Combination::Product,
        ("maximum", _) => Combination::Max,
        ("minimum", _) => Combination::Min,
        _ => return None,
    })
}

impl Combination {
    /// Whether `value` is a constant that leaves a float as it is when combined with it.
    pub fn is_neutral(self, value: &Tensor) -> bool {
        let neutral = match self {
            Self::Sum | Self::Any => 0.,
            Self::Product | Self::All => 1.,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
            Self::Difference | Self::Second => return false,
        };
        let number = || tf::init_scope(|| tf::cast(value, DType::Float64))?.item::<f64>();
        !value.is_symbolic() && !value.dtype().is_complex() && number().is_ok_and(|number| number == neutral)
    }

    fn reducing_op(self) -> Option<&'static str> {
        Some(match self {
            Self::Sum => "Sum",
            Self::Product => "Prod",
            Self::Max => "Max",
            Self::Min => "Min",
            Self::All => "All",
            Self::Any => "Any",
            Self::Difference | Self::Second => return None,
        })
    }
}

/// A function that combines two sets of scalars into one, with the values to start from.
pub(super) struct Reducer<'a> {
    pub scope: &'a Scope<'a>,
    pub body: &'a Block,
    pub initial: Vec<Tensor>,
}

impl<'a> Reducer<'a> {
    /// Splits a call's operands into the tensors to reduce and the reducer.
    pub fn of(call: &'a Call, body: &'a Block) -> Result<(Vec<Tensor>, Self)> {
        let count = call.result_count();
        ensure!(count > 0, "it has no result");
        let initial = (count..2 * count).map(|index| call.tensor(index)).collect::<Result<Vec<_>>>()?;
        // The function may work in a wider dtype than the tensors have.
        let widened = |(index, initial): (usize, &Tensor)| tf::cast(call.tensor(index), initial.dtype());
        let inputs = initial.iter().enumerate().map(widened).collect::<Result<_>>()?;
        Ok((inputs, Self { scope: call.scope, body, initial }))
    }

    pub fn combine(&self, left: &[Tensor], right: &[Tensor]) -> Result<Vec<Tensor>> {
        let combined = self.scope.run_vectorized(self.body, &[left, right].concat())?;
        ensure!(combined.len() == left.len(), "its function gives {} results for {}", combined.len(), left.len());
        Ok(combined)
    }

    pub fn combination(&self) -> Option<Combination> {
        combination(self.body, self.initial[0].dtype()).filter(|_| self.initial.len() == 1)
    }

    /// Tensors of these sizes that hold the initial values.
    pub fn filled(&self, sizes: &[Tensor]) -> Result<Vec<Tensor>> {
        self.initial.iter().map(|initial| tf::broadcast_to(initial, vector(sizes))).collect()
    }
}

/// Applies `change` to each tensor.
pub(super) fn each(tensors: &[Tensor], change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    tensors.iter().map(change).collect()
}

pub(super) fn reduce(call: &Call) -> Result<Vec<Tensor>> {
    let (inputs, reducer) = Reducer::of(call, call.region(0)?)?;
    let axes = call.axes("dimensions", rank(inputs[0].shape())?)?;
    let Some((how, name)) = reducer.combination().and_then(|how| Some((how, how.reducing_op()?))) else {
        return by_halving(&inputs, &axes, &reducer);
    };
    let reduced = vec![op(name).input(&inputs[0]).input(axis_vector(&axes)).output()?];
    if how.is_neutral(&reducer.initial[0]) { Ok(reduced) } else { reducer.combine(&reduced, &reducer.initial) }
}

/// Combines neighbours until one element is left. That keeps their order, on which the `argmax` of NaNs depends.
fn by_halving(inputs: &[Tensor], axes: &[usize], reducer: &Reducer) -> Result<Vec<Tensor>> {
    let sizes = sizes::sizes(&inputs[0])?;
    let kept = other_axes(axes, sizes.len());
    let sizes_of = |axes: &[usize]| Vec::from_iter(axes.iter().map(|&axis| sizes[axis].clone()));
    let with_rows = |count: Tensor| [vec![count], sizes_of(&kept)].concat();
    let row_shape = vector(&with_rows(sizes::product(&sizes_of(axes))?))?;
    let rows = each(inputs, |input| tf::reshape(permuted(input, &[axes, &kept].concat()), &row_shape))?;
    let rows = joined(&reducer.filled(&with_rows(fixed(1)?))?, &rows)?;

    let halve = |rows: &[Tensor]| {
        let count = sizes::size(&rows[0], 0)?;
        let paired = tf::multiply(math::floordiv(&count, 2), 2)?;
        let every_other = |start: &Tensor, end: &Tensor| each(rows, |rows| along(rows, 0, start, end, &fixed(2)?));
        let pairs = reducer.combine(&every_other(&fixed(0)?, &paired)?, &every_other(&fixed(1)?, &paired)?)?;
        joined(&pairs, &every_other(&paired, &count)?)
    };
    let last = while_loop(|rows| tf::greater(sizes::size(&rows[0], 0), 1), halve, rows)?;
    each(&last, |row| tf::reshape(row, vector(&sizes_of(&kept))))
}

fn joined(first: &[Tensor], second: &[Tensor]) -> Result<Vec<Tensor>> {
    first.iter().zip(second).map(|(first, second)| tf::concat([first, second], 0)).collect()
}

pub(super) fn map(call: &Call) -> Result<Vec<Tensor>> {
    call.scope.run_vectorized(call.region(0)?, &call.tensors()?)
}
