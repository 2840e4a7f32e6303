//! Running one of several functions.

use std::cell::RefCell;

use super::{emit, is_true, outer_inputs, refuse_between_layers};
use crate::{ConcreteFunction, DType, Result, Tensor, Tensors, ensure, op};

pub(crate) type Branch<'a> = &'a dyn Fn() -> Result<Tensors>;

/// How a tensor picks a branch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Selector {
    /// The first of two if it is true.
    Truth,
    /// The one that it numbers, or else the last.
    Index,
}

impl Selector {
    pub(crate) fn pick(self, value: &Tensor, count: usize) -> Result<usize> {
        ensure!(count > 0, "there must be at least one branch");
        Ok(match self {
            Self::Truth => usize::from(!is_true(value)?),
            Self::Index => usize::try_from(value.item::<i32>()?).unwrap_or(usize::MAX),
        }
        .min(count - 1))
    }
}

pub(crate) fn branch(how: Selector, selector: &Tensor, branches: &[Branch]) -> Result<Tensors> {
    if !selector.is_symbolic() || branches.is_empty() {
        return branches[how.pick(selector, branches.len())?]();
    }
    refuse_between_layers(std::slice::from_ref(selector))?;
    let results = RefCell::new(Vec::new());
    let trace = |branch: &Branch| {
        let body = |_| branch().inspect(|outputs| results.borrow_mut().push(outputs.clone()));
        ConcreteFunction::trace_like("branch", &Tensors::new(), &body)
    };
    let traced = branches.iter().map(trace).collect::<Result<Vec<_>>>()?;
    let results = results.into_inner();
    let dtypes = |outputs: &Tensors| outputs.iter().map(Tensor::dtype).collect::<Vec<DType>>();
    for other in &results[1..] {
        let first = dtypes(&results[0]);
        let other = dtypes(other);
        ensure!(first == other, "the branches must return the same dtypes, not {first:?} and {other:?}");
    }

    let outer = outer_inputs(&traced);
    let functions = traced.iter().map(|function| function.taking(&outer, false)).collect::<Result<Vec<_>>>()?;
    let is_pure = functions.iter().all(ConcreteFunction::is_pure);
    let call = || {
        match how {
            Selector::Truth => op(if is_pure { "StatelessIf" } else { "If" })
                .attr("then_branch", functions[0].clone())
                .attr("else_branch", functions[1].clone()),
            Selector::Index => op(if is_pure { "StatelessCase" } else { "Case" }).attr("branches", functions.clone()),
        }
        .attr("Tout", dtypes(&results[0]))
    };
    let outputs = emit(call, &[std::slice::from_ref(selector), &outer].concat())?;
    let described = |(index, output): (usize, Tensor)| {
        let hints = results.iter().map(|result| crate::ops::lists::description(&result[index]));
        output.with_hint(hints.reduce(crate::ops::lists::join_descriptions).flatten())
    };
    results[0].repack(outputs.into_iter().enumerate().map(described))
}
