//! Ops that a program adds.

use std::sync::atomic::{AtomicI32, Ordering};

use ferroflow::raw_ops::op;
use ferroflow::{self as tf, CustomOp, ErrorKind, GradientTape, Result, Tensor, TensorShape, TensorSpec};

use crate::support::{assert_close, assert_fails, assert_invalid, assert_same};

fn unary(name: &str) -> CustomOp {
    CustomOp::new(name).input("x: float").output("y: float").shape(|op| Ok(vec![op.inputs()[0].shape().clone()]))
}

#[test]
fn it_runs_and_is_differentiated_in_a_graph_that_is_loaded() -> Result<()> {
    let power = unary("Raise").attr("exponent: int >= 1 = 2").kernel(|op| {
        let (x, exponent) = (&op.inputs()[0], op.get_attr::<i32>("exponent")?);
        Tensor::from_vec(x.as_slice::<f32>()?.iter().map(|x| x.powi(exponent)).collect(), x.shape())
    });
    let power = power.gradient(|op, upstream| {
        let slope = (&op.outputs()[0] / &op.inputs()[0] * op.get_attr::<i32>("exponent")?).eval()?;
        Ok(vec![tf::multiply(&upstream[0], slope)?.into()])
    });
    power.register()?;
    assert_close(op("Raise").input([3f32]).output(), [9f32]);
    assert_invalid(op("Raise").input([3f32]).attr("exponent", 0).output(), "exponent must be 1 or more");
    assert_invalid(op("Raise").input(tf::constant([3])).output(), "x must be float32");

    let function = tf::function(|x: Tensor| (op("Raise").input(x).attr("exponent", 3).output()? + 1).eval());
    let concrete = function.get_concrete_function([TensorSpec::new([-1], tf::float32)])?;
    let saved = tf::GraphDef::from_bytes(&tf::convert_variables_to_constants(&concrete)?.to_bytes())?;
    assert!(saved.unsupported_ops().is_empty());
    let input = format!("{}:0", saved.nodes().find(|(_, op)| *op == "Placeholder").unwrap().0);
    let output = format!("{}:0", saved.output_nodes().next().unwrap());
    let session = tf::Session::new(&tf::Graph::from_graph_def(saved)?);
    assert_close(session.run([&*output], [(&*input, tf::constant([2f32, 3.])?)]), [9f32, 28.]);

    let (x, tape) = (tf::Variable::new([2f32, 3.])?, GradientTape::new());
    assert_close(tape.gradient(function.call(&x), &x)?, [12f32, 27.]);
    Ok(())
}

#[test]
fn it_takes_lists_and_every_kind_of_attribute() -> Result<()> {
    let attrs = ["N: int >= 2", "T: {realnumbertype, bool}", "out_type: {int32, int64} = DT_INT64"];
    let more = ["mode: {'first', 'last'} = 'last'", "sizes: list(int) = [1, 2]", "shapes: list(shape) = []"];
    let pick = attrs.into_iter().chain(more).fold(CustomOp::new("Pick"), CustomOp::attr);
    let pick = pick.input("values: N * T").output("picked: T").output("count: out_type").kernel(|op| {
        let picked = if op.get_attr::<String>("mode")? == "first" { op.inputs().first() } else { op.inputs().last() };
        let count = op.get_attr::<i32>("N")? * op.get_attr::<Vec<i32>>("sizes")?[1];
        Ok((picked.unwrap().clone(), tf::cast(count, op.get_attr("out_type")?)?))
    });
    pick.register()?;
    let outputs = op("Pick").inputs([4, 5, 6]).outputs()?;
    assert_same(&outputs[0], 6);
    assert_same(&outputs[1], 6i64);
    assert_same(&op("Pick").inputs([4, 5]).attr("mode", "first").outputs()?[0], 4);
    assert_invalid(op("Pick").input(4).outputs(), "N must be 2 or more");
    assert_invalid(op("Pick").inputs([4, 5]).attr("mode", "middle").outputs(), "must be one of first, last");
    assert_invalid(op("Pick").inputs(["a", "b"]).outputs(), "not string");
    Ok(())
}

#[test]
fn a_stateful_one_runs_in_every_call() -> Result<()> {
    let calls = AtomicI32::new(0);
    let ticket = CustomOp::new("Ticket").output("number: int32").stateful();
    ticket.kernel(move |_| tf::constant(calls.fetch_add(1, Ordering::Relaxed))).register()?;
    let function = tf::function(|x: Tensor| (x + op("Ticket").output()?).eval());
    for expected in 10..14 {
        assert_same(function.call(tf::constant(10)), expected);
    }
    Ok(())
}

#[test]
fn what_its_rules_return_is_checked() -> Result<()> {
    unary("Shorten").kernel(|op| op.inputs()[0].slice("1:")).register()?;
    assert_invalid(op("Shorten").input([1f32, 2.]).output(), "its kernel gives");
    unary("Shapeless").shape(|_| Ok(vec![TensorShape::scalar(); 2])).kernel(|_| tf::constant(1f32)).register()?;
    assert_invalid(op("Shapeless").input(1f32).output(), "2 shapes for 1 outputs");

    let copy = |name| unary(name).kernel(|op| Ok(op.inputs()[0].clone()));
    copy("Slopeless").register()?;
    copy("Misshapen").gradient(|_, _| Ok(vec![tf::constant(1f32)?.into()])).register()?;
    let (x, tape) = (tf::Variable::new([1f32, 2.])?, GradientTape::new().persistent(true));
    assert_fails(tape.gradient(op("Slopeless").input(&x).output(), &x), ErrorKind::Unimplemented, "has no gradient");
    assert_invalid(tape.gradient(op("Misshapen").input(&x).output(), &x), "gradient 0 is");
    Ok(())
}

#[test]
fn a_wrong_definition_is_refused() -> Result<()> {
    let copy = |name| unary(name).kernel(|op| Ok(op.inputs()[0].clone()));
    assert_fails(copy("MatMul").register(), ErrorKind::AlreadyExists, "already");
    copy("Once").register()?;
    assert_fails(copy("Once").register(), ErrorKind::AlreadyExists, "already");
    assert_invalid(unary("Idle").register(), "no kernel");
    assert_invalid(copy("Odd").input("z: U").register(), "U is no dtype or type attribute");
    assert_invalid(copy("Odd").input("z: N * float").register(), "the length N is not declared");
    assert_invalid(copy("Odd").input("x: int32").register(), "x is declared twice");
    assert_invalid(copy("Odd").attr("size").register(), "`name: kind`");
    assert_invalid(copy("Odd").attr("size: integer").register(), "integer is no kind");
    assert_invalid(copy("Odd").attr("size: int = many").register(), "many cannot be read");
    Ok(())
}
