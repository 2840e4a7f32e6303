//! The ops of branches and loops.

use super::prelude::*;
use crate::control::{Branch, Selector, branch, is_true, repeat, with_shaped_lists};
use crate::dispatch::Op;
use crate::{AttrValue, ConcreteFunction, Tensors};

pub(super) fn ops() -> Vec<OpDef> {
    let stateless = [conditional("StatelessIf"), case("StatelessCase"), repetition("StatelessWhile")];
    let stateful = [conditional("If"), case("Case"), repetition("While")].map(OpDef::writes_state);
    stateless.into_iter().chain(stateful).chain(crate::control::recorded::ops()).collect()
}

fn conditional(name: &'static str) -> OpDef {
    let def =
        OpDef::new(name, "(cond: Tcond, input: Tin) -> (output: Tout)").attrs("then_branch: func; else_branch: func");
    selection(def, Selector::Truth)
}

fn case(name: &'static str) -> OpDef {
    selection(
        OpDef::new(name, "(branch_index: int32, input: Tin) -> (output: Tout)").attrs("branches: funcs"),
        Selector::Index,
    )
}

fn branches(op: &Op) -> Vec<&ConcreteFunction> {
    match op.attr("branches") {
        Some(AttrValue::Funcs(branches)) => branches.iter().collect(),
        _ => vec![op.function("then_branch"), op.function("else_branch")],
    }
}

/// The branch that a call takes, if it is a branch whose selector is known.
pub(crate) fn chosen_branch<'a>(op: &'a Op, inputs: &[Tensor]) -> Option<Result<&'a ConcreteFunction>> {
    let how = match op.name() {
        "If" | "StatelessIf" => Selector::Truth,
        "Case" | "StatelessCase" => Selector::Index,
        _ => return None,
    };
    let branches = branches(op);
    (!inputs[0].is_symbolic()).then(|| Ok(branches[how.pick(&inputs[0], branches.len())?]))
}

fn selection(def: OpDef, how: Selector) -> OpDef {
    def.attrs("Tin: types; Tout: types; output_shapes: shapes = []")
        .shape(|args| {
            let shapes = branches(args).into_iter().map(|branch| {
                branch.check_call(&args.inputs[1..], Some(args.dtype_list("Tout")))?;
                Ok(branch.output_specs().map(|spec| spec.shape.clone()).collect::<Vec<_>>())
            });
            let join = |a: Vec<TensorShape>, b: Vec<_>| {
                a.iter().zip(&b).map(|(a, b)| a.most_specific_compatible_shape(b)).collect()
            };
            Ok(shapes.collect::<Result<Vec<_>>>()?.into_iter().reduce(join).unwrap_or_default())
        })
        .kernel(move |call| {
            let branches = branches(call.op);
            branches[how.pick(call.input(0), branches.len())?].execute(call.inputs[1..].iter().cloned().collect())
        })
        .replays(move |op, inputs| {
            let replay = |branch: &'_ ConcreteFunction| {
                let branch = branch.clone();
                move || branch.replay(&inputs[1..]).map(Tensors::from)
            };
            let replays: Vec<_> = branches(op).into_iter().map(replay).collect();
            Ok(branch(how, &inputs[0], &replays.iter().map(|replay| replay as Branch).collect::<Vec<_>>())?.into())
        })
}

fn repetition(name: &'static str) -> OpDef {
    OpDef::new(name, "(input: T) -> (output: T)")
        .attrs("T: types; cond: func; body: func; output_shapes: shapes = []; parallel_iterations: int = 10")
        .shape(|args| {
            let (body, dtypes) = (args.function("body"), args.inputs.iter().map(Tensor::dtype).collect::<Vec<_>>());
            body.check_call(args.inputs, Some(&dtypes)).and(args.function("cond").check_call(args.inputs, None))?;
            ensure!(args.function("cond").output_specs().count() == 1, "cond must return one tensor");
            let shapes = body
                .output_specs()
                .zip(args.inputs)
                .map(|(last, first)| last.shape.most_specific_compatible_shape(first.shape()));
            Ok(shapes.collect::<Vec<_>>())
        })
        .kernel(|call| {
            let (mut condition, mut body) = (call.op.function("cond").runner(), call.op.function("body").runner());
            let mut state: Outputs = call.inputs.iter_mut().map(Tensor::take).collect();
            let mut rounds = 0;
            while is_true(&condition.run(state.iter().cloned().collect())?[0])? {
                crate::limits::check_round(rounds)?;
                (state, rounds) = (body.run(state.into_iter().collect())?, rounds + 1);
            }
            Ok(state)
        })
        .replays(|op, inputs| {
            let condition = |state: &Tensors| Ok(op.function("cond").replay(state)?.swap_remove(0));
            let body = |state: Tensors| Ok(op.function("body").replay(&state)?.into());
            Ok(with_shaped_lists(&body, repeat(&condition, &body, inputs.into())?)?.into())
        })
}
