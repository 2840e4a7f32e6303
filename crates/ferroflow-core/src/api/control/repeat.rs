//! Running a function for as long as another says so.

use std::cell::RefCell;

use super::{emit, is_true, outer_inputs, refuse_between_layers};
use crate::dispatch::copies::OpCopy;
use crate::ops::lists;
use crate::{ConcreteFunction, DType, Result, Tensor, TensorSpec, Tensors, ensure, executing_eagerly, op};

type Condition<'a> = &'a dyn Fn(&Tensors) -> Result<Tensor>;
type Body<'a> = &'a dyn Fn(Tensors) -> Result<Tensors>;

/// What holds of a loop variable in every iteration.
#[derive(Clone)]
enum Known {
    /// The body never changes it, so it reads the first value as it would any other from outside.
    Invariant,
    Varying(TensorSpec, Option<Tensor>),
}

pub(crate) fn repeat(condition: Condition, body: Body, initial: Tensors) -> Result<Tensors> {
    refuse_between_layers(&initial)?;
    let step = |state: Tensors| {
        let dtypes = |state: &Tensors| state.iter().map(Tensor::dtype).collect::<Vec<_>>();
        let before = dtypes(&state);
        let next = body(state)?;
        ensure!(before == dtypes(&next), "a loop's body takes {before:?}, but returns {:?}", dtypes(&next));
        initial.repack(next)
    };
    if !executing_eagerly() {
        return Tracer { initial: &initial, known: initial.iter().map(first_guess).collect() }.emit(condition, &step);
    }
    let mut state = initial.clone();
    let mut rounds = 0;
    while is_true(&condition(&state)?)? {
        crate::limits::check_round(rounds)?;
        state = OpCopy::current().in_round(rounds).during(|| step(state))?;
        rounds += 1;
    }
    Ok(state)
}

/// A loop's last state. Lists that no round wrote to learn the shape of what the body would have written, so that they stack
/// as they do when the shapes are known from the start.
pub(crate) fn with_shaped_lists(body: Body, last: Tensors) -> Result<Tensors> {
    if !last.iter().any(lists::lacks_item_shape) {
        return Ok(last);
    }
    let mut tracer = Tracer { initial: &last, known: last.iter().map(first_guess).collect() };
    // A body that never runs need not fit the shapes.
    let Ok((_, after_more)) = tracer.settled_body(body) else { return Ok(last) };
    last.repack(last.iter().zip(&after_more).map(|(value, later)| lists::with_item_shape_of(value, later)))
}

fn first_guess(value: &Tensor) -> Known {
    if value.dtype() == DType::Resource {
        Known::Invariant
    } else {
        Known::Varying(value.spec().clone(), lists::description(value))
    }
}

struct Tracer<'a> {
    initial: &'a Tensors,
    known: Vec<Known>,
}

impl Tracer<'_> {
    fn varying<'a>(&'a self, values: &'a [Tensor]) -> impl Iterator<Item = Tensor> {
        values
            .iter()
            .zip(&self.known)
            .filter(|(_, known)| matches!(known, Known::Varying(..)))
            .map(|(value, _)| value.clone())
    }

    /// The whole state, from the variables that vary.
    fn state(&self, varying: impl IntoIterator<Item = Tensor>) -> Result<Tensors> {
        let mut varying = varying.into_iter();
        self.initial.repack(self.initial.iter().zip(&self.known).filter_map(|(first, known)| match known {
            Known::Invariant => Some(first.clone()),
            Known::Varying(_, hint) => varying.next().map(|value| value.hinted(hint.clone())),
        }))
    }

    fn trace(&self, name: &str, body: Body) -> Result<ConcreteFunction> {
        let spec = |known: &Known| if let Known::Varying(spec, _) = known { Some(spec.clone()) } else { None };
        let specs: Vec<_> = self.known.iter().filter_map(spec).collect();
        ConcreteFunction::trace_for(name, &self.varying(self.initial).collect(), &specs, &|varying| {
            body(self.state(varying)?)
        })
    }

    /// Traces the body until what it returns fits what it was traced for. Each round only forgets, so this ends.
    fn settled_body(&mut self, step: Body) -> Result<(ConcreteFunction, Tensors)> {
        loop {
            let passed = RefCell::new((Tensors::new(), Tensors::new()));
            let traced = self.trace("body", &|state| {
                let next = step(state.clone())?;
                passed.replace((state, next.clone()));
                Ok(self.varying(&next).collect())
            })?;
            let (before, after) = passed.into_inner();
            let mut is_settled = true;
            for (known, (before, after)) in self.known.iter_mut().zip(before.iter().zip(&after)) {
                let Known::Varying(spec, hint) = known else { continue };
                let shape = spec.shape.most_specific_compatible_shape(after.shape());
                if before.id() == after.id() {
                    (*known, is_settled) = (Known::Invariant, false);
                } else if shape != spec.shape || !lists::still_holds(hint.as_ref(), after) {
                    let hint = lists::join_descriptions(hint.take(), lists::description(after));
                    (*known, is_settled) = (Known::Varying(TensorSpec::new(shape, spec.dtype), hint), false);
                }
            }
            if is_settled {
                return Ok((traced, after));
            }
        }
    }

    fn emit(mut self, condition: Condition, step: Body) -> Result<Tensors> {
        let (body, last) = self.settled_body(step)?;
        let traced = [self.trace("cond", &|state| condition(&state).map(Tensors::from))?, body];
        let outer = outer_inputs(&traced);
        let (condition, body) = (traced[0].taking(&outer, false)?, traced[1].taking(&outer, true)?);
        let name = if condition.is_pure() && body.is_pure() { "StatelessWhile" } else { "While" };
        let call = || op(name).attr("cond", condition.clone()).attr("body", body.clone());
        let outputs = emit(call, &self.varying(self.initial).chain(outer).collect::<Vec<_>>())?;
        for (known, last) in self.known.iter_mut().zip(&last) {
            if let Known::Varying(_, hint) = known {
                *hint = lists::description(last);
            }
        }
        self.state(outputs)
    }
}
