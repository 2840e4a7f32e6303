//! Comparing, logic, and choosing between two tensors.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{Loops, SCALAR_COST, each, elementwise, run, zip_strings};
use crate::ops::prelude::*;
use crate::ops::region::broadcast;

pub(super) fn ops() -> Vec<OpDef> {
    let order = |name, loops| elementwise(name, "(x: T, y: T) -> (z: bool)", loops);
    let test = |name, loops| elementwise(name, "(x: T) -> (y: bool)", loops);
    let logic = |name, signature, loops: Loops| {
        OpDef::new(name, signature).shape(|args| args.broadcast_shape()).kernel(move |call| loops.kernel(call))
    };
    let predicates = [
        equality("Equal", true, each!(numbers | halves | bool => |x, y| u8::from(x == y))),
        equality("NotEqual", false, each!(numbers | halves | bool => |x, y| u8::from(x != y))),
        order("Less", each!(real => |x, y| u8::from(x < y))),
        order("LessEqual", each!(real => |x, y| u8::from(x <= y))),
        order("Greater", each!(real => |x, y| u8::from(x > y))),
        order("GreaterEqual", each!(real => |x, y| u8::from(x >= y))),
        test("IsFinite", each!(floats => |x| u8::from(x.is_finite()))),
        test("IsInf", each!(floats => |x| u8::from(x.is_infinite()))),
        test("IsNan", each!(floats => |x| u8::from(x.is_nan()))),
        logic("LogicalAnd", "(x: bool, y: bool) -> (z: bool)", each!(bool => |x, y| x & y)),
        logic("LogicalOr", "(x: bool, y: bool) -> (z: bool)", each!(bool => |x, y| x | y)),
        logic("LogicalNot", "(x: bool) -> (y: bool)", each!(bool => |x| x ^ 1)),
    ];
    predicates.into_iter().map(OpDef::not_differentiable).chain([select_v2(), select()]).collect()
}

fn equality(name: &'static str, when_equal: bool, loops: Loops) -> OpDef {
    OpDef::new(name, "(x: T, y: T) -> (z: bool)")
        .attrs("T in data; incompatible_shape_error: bool = true")
        .shape(|args| match args.broadcast_shape() {
            shape if args.flag("incompatible_shape_error") => shape,
            Err(Stop::Invalid(_)) => Ok(TensorShape::scalar()),
            Ok(shape) if args.inputs.iter().all(|input| input.shape().is_fully_defined()) => Ok(shape),
            _ => Err(Stop::unknown()),
        })
        .kernel(move |call| {
            if !call.flag("incompatible_shape_error") && call.args().broadcast_shape().is_err() {
                (!when_equal).into_tensor()
            } else if call.input(0).dtype() == DType::String {
                zip_strings(call, |x, y| u8::from((x == y) == when_equal))
            } else {
                loops.kernel(call)
            }
        })
}

const SELECT: &str = "(condition: bool, t: T, e: T) -> (output: T)";

fn select_v2() -> OpDef {
    OpDef::new("SelectV2", SELECT)
        .attrs("T in data")
        .shape(|args| args.broadcast_shape())
        .kernel(choose)
        .gradient(1, |forward, grad| unbroadcast(tf::where_(forward.input(0), grad, 0), forward.input(1)))
        .gradient(2, |forward, grad| unbroadcast(tf::where_(forward.input(0), 0, grad), forward.input(2)))
}

/// The older op, which does not broadcast, except that its condition may be a scalar or choose whole rows.
fn select() -> OpDef {
    let choose_again =
        |forward: &Operation, pair: [Result<Tensor>; 2]| op("Select").input(forward.input(0)).inputs(pair).output();
    OpDef::new("Select", SELECT)
        .attrs("T in data")
        .shape(|args| {
            let (shape, condition) = (args.same_shape(1..3)?, args.input(0).shape());
            match (condition.raw(), shape.raw()) {
                ([], _) => Ok(shape),
                (&[rows], &[first, _, ..]) => {
                    ensure!(dim::agree(rows, first), "a condition of {rows} cannot choose among {first} rows");
                    Ok(shape)
                }
                ([_], _) if shape.rank().is_none() => Ok(shape),
                _ => Ok(shape.merge_with(condition)?),
            }
        })
        .kernel(|call| {
            let mut by_rows = Dims::from_slice(call.input(0).dims());
            by_rows.resize(call.output_dims(0).len(), 1);
            call.inputs[0] = call.input(0).reshaped(&by_rows);
            choose(call)
        })
        .gradient(1, move |forward, grad| choose_again(forward, [grad.into_tensor(), tf::zeros_like(grad)]))
        .gradient(2, move |forward, grad| choose_again(forward, [tf::zeros_like(grad), grad.into_tensor()]))
}

fn choose(call: &mut Call) -> Result<Tensor> {
    fn blocks<T: Pod>(blocks: &[&[u8]], out: &mut [u8]) {
        pick(blocks[0], cast_slice::<_, T>(blocks[1]), cast_slice(blocks[2]), cast_slice_mut(out));
    }

    fn pick<T: Clone>(conditions: &[u8], thens: &[T], elses: &[T], out: &mut [T]) {
        for ((out, &condition), (then, otherwise)) in out.iter_mut().zip(conditions).zip(thens.iter().zip(elses)) {
            let (then, otherwise) = (then.clone(), otherwise.clone());
            *out = if condition != 0 { then } else { otherwise };
        }
    }

    let (dtype, dims) = (call.specs[0].dtype, call.output_dims(0));
    let body = match dtype.size() {
        1 => blocks::<u8>,
        2 => blocks::<u16>,
        4 => blocks::<u32>,
        8 => blocks::<u64>,
        16 => blocks::<[u64; 2]>,
        _ => {
            let expand = |index| broadcast(call.input(index), dims);
            let mut output = call.allocate(0)?;
            pick(expand(0)?.bytes(), expand(1)?.strings(), expand(2)?.strings(), output.strings_mut());
            return Ok(output);
        }
    };
    run(call.inputs, dtype, dims, SCALAR_COST, &body)
}
