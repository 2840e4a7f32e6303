//! A plan, with all that the compiler fuses, computes what the same ops do one by one.

mod corner_cases;
mod fusions;
mod patterns;
mod random_programs;
mod recurrences;
mod sizes;

use std::collections::BTreeSet;

use ferroflow::profiler::{Profile, profile};
use ferroflow::{self as tf, Result, Tensor, Tensors, Variable};

use crate::support::assert_close;

fn noise<const N: usize>(shape: [usize; N]) -> Result<Variable> {
    Variable::new(tf::random::normal(shape, tf::random::Normal::new().stddev(0.5)))
}

fn ops<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.map(String::from).into()
}

/// The ops that ran, but for reshapes, which cost nothing.
fn ops_of(profile: &Profile) -> BTreeSet<String> {
    profile.events().iter().map(|event| event.op().to_owned()).filter(|op| op != "Reshape").collect()
}

/// Compares a traced call with an eager one, and returns the profile of a warm call.
#[track_caller]
fn profiled(x: &Variable, function: impl Fn(Tensor) -> Result<Tensors>) -> Profile {
    let traced = tf::function(&function);
    let (eager, first) = (function(x.read_value().unwrap()).unwrap(), traced.call(x).unwrap());
    let (second, profile) = profile(|| traced.call(x).unwrap());
    assert_eq!(eager.len(), first.len());
    for ((eager, first), second) in eager.iter().zip(&first).zip(&second) {
        assert_close(first, eager);
        assert_eq!(first.as_bytes().unwrap(), second.as_bytes().unwrap());
    }
    profile
}

/// As [`profiled`], and returns the ops.
#[track_caller]
fn planned(x: &Variable, function: impl Fn(Tensor) -> Result<Tensors>) -> BTreeSet<String> {
    ops_of(&profiled(x, function))
}

/// Traces once for `spec`, compares calls of these shapes with eager ones, and returns their profiles.
#[track_caller]
fn profiled_for_shapes(
    spec: &[i64],
    shapes: &[&[usize]],
    function: impl Fn(Tensor) -> Result<Tensors>,
) -> Vec<Profile> {
    let spec = tf::TensorSpec::new(tf::TensorShape::from_iter(spec.iter().copied()), tf::float32);
    let traced = tf::function(&function).input_signature([spec]);
    let call = |shape: &&[usize]| {
        let x = tf::random::normal(*shape, ()).unwrap();
        let (results, profile) = profile(|| traced.call(&x).unwrap());
        results.iter().zip(&function(x).unwrap()).for_each(|(compiled, eager)| assert_close(compiled, eager));
        profile
    };
    shapes.iter().map(call).collect()
}
