//! A recurrence is recognised inside its loop, and other loops of a known length are unrolled.

use std::collections::BTreeSet;

use ferroflow::{self as tf, Result, Tensor, Tensors, s};

use super::{noise, ops, ops_of, planned, profiled_for_shapes};
use crate::support::assert_close;

const SHAPES: [&[usize]; 4] = [&[5, 2, 3], &[7, 4, 3], &[600, 1, 3], &[1, 3, 3]];

fn zero_state(x: &Tensor) -> Result<Tensor> {
    tf::zeros(tf::stack([tf::shape(x, ())?.slice(s![1])?, tf::constant(4)?], 0), ())
}

/// Asserts that the loop is one op for every shape, and that two compilations serve them all.
#[track_caller]
fn assert_fused(op: &str, function: impl Fn(Tensor) -> Result<Tensors>) {
    let profiles = profiled_for_shapes(&[-1, -1, 3], &SHAPES, function);
    for profile in &profiles {
        assert!(ops_of(profile).contains(op) && profile.events().len() < 60, "{profile}");
    }
    assert_eq!(Vec::from_iter(profiles.iter().map(|profile| profile.compilations())), [1, 1, 0, 0]);
}

#[test]
fn a_loop_of_lstm_steps_becomes_one_op() -> Result<()> {
    tf::random::set_seed(12);
    let (kernel, recurrent, bias) = (noise([3, 16])?, noise([4, 16])?, noise([16])?);
    let step = |(h, c): (Tensor, Tensor), row: Tensor| {
        let gates = tf::split(h.matmul(&recurrent)? + row.matmul(&kernel) + &bias, 4, 1)?;
        let c = (tf::sigmoid(&gates[1])? * c + tf::sigmoid(&gates[0])? * tf::tanh(&gates[2])).eval()?;
        Ok(((tf::sigmoid(&gates[3])? * tf::tanh(&c)).eval()?, c))
    };
    assert_fused("FusedLSTM", |x| {
        let (h, c) = tf::foldl(step, &x, (zero_state(&x)?, (zero_state(&x)? + 0.5).eval()?))?;
        Ok([h, c].into())
    });
    Ok(())
}

#[test]
fn a_loop_of_masked_gru_steps_becomes_one_op() -> Result<()> {
    tf::random::set_seed(23);
    let (kernel, recurrent, bias) = (noise([3, 12])?, noise([4, 12])?, noise([2, 12])?);
    for reset_after in [true, false] {
        let step = |h: Tensor, (row, mask): (Tensor, Tensor)| {
            let biases = bias.read_value()?;
            let projected = tf::split(row.matmul(&kernel)? + biases.slice(s![0]), 3, 1)?;
            let recalled = tf::split(h.matmul(&recurrent)? + biases.slice(s![1]), 3, 1)?;
            let (update, reset) =
                (tf::sigmoid(&projected[0] + &recalled[0])?, tf::sigmoid(&projected[1] + &recalled[1])?);
            let candidate = match reset_after {
                true => tf::multiply(reset, &recalled[2])?,
                false => tf::matmul(reset * &h, recurrent.read_value()?.slice(s![.., 8..]), ())?,
            };
            tf::where_(mask, &update * &h + (1 - &update) * tf::tanh(&projected[2] + candidate), &h)
        };
        assert_fused("FusedGRU", |x| {
            Ok(tf::scan(step, (&x, x.slice(s![.., .., ..1])?.greater(-0.5)?), zero_state(&x)?)?.into())
        });
    }
    Ok(())
}

#[test]
fn a_loop_that_keeps_its_rows_in_a_tensor_becomes_one_op() -> Result<()> {
    tf::random::set_seed(28);
    let (x, kernel, recurrent) = (noise([5, 2, 3])?, noise([12, 3])?, noise([12, 4])?);
    let dense = |x: &Tensor, weights: &tf::Variable| {
        let rows = tf::reshape(x, [-1, weights.shape().dim(1)? as i64]);
        tf::split(tf::matmul(rows, weights, tf::linalg::MatMul::new().transpose_b(true)), 3, -1)
    };
    let as_lite_spells_it = |x: Tensor| {
        let step = |(count, outputs, h): (Tensor, Tensor, Tensor)| {
            let (projected, recalled) = (dense(&tf::gather(&x, &count, ())?, &kernel)?, dense(&h, &recurrent)?);
            let (update, reset) =
                (tf::sigmoid(&projected[0] + &recalled[0])?, tf::sigmoid(&projected[1] + &recalled[1])?);
            let h = (&update * h + (1 - &update) * tf::tanh(&projected[2] + reset * &recalled[2])).eval()?;
            let next = (&count + 1).eval()?;
            let vector = |first: &Tensor, rest: i32| tf::concat([tf::reshape(first, [1]), tf::constant([rest; 2])], 0);
            let before = tf::slice(&outputs, [0; 3], vector(&count, -1));
            let after = tf::slice(&outputs, vector(&next, 0), [-1; 3]);
            Ok((next, tf::concat([before, tf::reshape(&h, [1, 2, 4]), after], 0)?, h))
        };
        let first = (tf::constant(0)?, tf::zeros([5, 2, 4], ())?, tf::zeros([2, 4], ())?);
        let (_, outputs, _) = tf::while_loop(|(count, ..)| tf::reshape(count.less([5]), [0; 0]), step, first)?;
        Ok(outputs.into())
    };
    assert_eq!(planned(&x, as_lite_spells_it), ops(["FusedGRU", "FusedMatMul"]));
    Ok(())
}

#[test]
fn a_loop_of_known_length_is_unrolled_around_one_copy_of_its_weights() -> Result<()> {
    tf::random::set_seed(9);
    let (rows, kernel, recurrent) = (noise([5, 2, 3])?, noise([3, 4])?, noise([4, 4])?);
    let step = |state: Tensor, row: Tensor| tf::tanh(row.matmul(&kernel)? + state.matmul(&recurrent));
    let fold = |rows: Tensor| tf::foldl(step, rows, tf::ones([2, 4], ()));
    let traced = tf::function(fold).input_signature([tf::TensorSpec::new([-1, 2, 3], tf::float32)]);
    let (state, profile) = tf::profiler::profile(|| traced.call(&rows));
    assert_close(state, fold(rows.read_value()?));
    let count = |op: &str| profile.events().iter().filter(|event| event.op() == op).count();
    assert_eq!(profile.unfused().next().map(|unfused| unfused.kind()), Some("unrolled loop"));
    assert_eq!([count("While"), count("PackWeights"), count("FusedMatMul")], [0, 2, 5]);
    Ok(())
}

#[test]
fn an_unrolled_loop_stacks_its_outputs_without_a_list() -> Result<()> {
    tf::random::set_seed(10);
    let rows = noise([4, 6])?;
    let step = |state: Tensor, row: Tensor| {
        let halves = tf::split(row, 2, 0)?;
        tf::tanh(state * &halves[0] + &halves[1])
    };
    let scan = |rows: Tensor| tf::scan(step, rows, tf::ones([3], ()));
    let traced = tf::function(scan).input_signature([tf::TensorSpec::new([-1, 6], tf::float32)]);
    let (states, profile) = tf::profiler::profile(|| traced.call(&rows));
    assert_close(states, scan(rows.read_value()?));
    let names = BTreeSet::from_iter(profile.events().iter().map(|event| event.op()));
    assert!(names.contains("Pack") && !names.iter().any(|name| name.starts_with("TensorList")), "{names:?}");
    Ok(())
}

#[test]
fn an_lstm_s_gates_become_one_op() -> Result<()> {
    tf::random::set_seed(11);
    let (sums, first) = (noise([3, 20])?, noise([3, 5])?);
    let steps = |sums: Tensor, order: [usize; 4]| {
        let (parts, mut states) = (tf::split(sums, 4, 1)?, vec![first.read_value()?]);
        let [i, f, g, o] = order.map(|gate| &parts[gate]);
        let c = (tf::sigmoid(f)? * &states[0] + tf::tanh(g)? * tf::sigmoid(i)).eval()?;
        states.extend([(tf::sigmoid(o)? * tf::tanh(&c)).eval()?, c]);
        Ok(states.into())
    };
    assert_eq!(planned(&sums, |sums| steps(sums, [0, 1, 2, 3])), ops(["FusedLSTMGates"]));
    assert!(!planned(&sums, |sums| steps(sums, [0, 2, 1, 3])).contains("FusedLSTMGates"));
    Ok(())
}
