//! What changing shapes cost in time and in memory, beside the same work on one shape.

use std::alloc::System;
use std::time::Instant;

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, IntoTensors, Result, Tensor, Tensors};

#[global_allocator]
static ALLOCATOR: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

struct Workload {
    name: &'static str,
    model: fn() -> Result<keras::Model>,
    /// The input of a call. No two calls have the same shape.
    input: fn(usize) -> Result<Tensor>,
}

const CALLS: usize = 60;

fn mlp() -> Result<keras::Model> {
    let x = keras::Input::new([784]).into_tensors()?;
    let hidden = (0..2).try_fold(x.clone(), |h, _| Dense::new(1152).activation("relu").apply(h))?;
    keras::Model::new(x, Dense::new(10).apply(hidden)?)
}

fn gru() -> Result<keras::Model> {
    let x = keras::Input::new([-1, 32]);
    keras::Model::new(&x, Dense::new(10).apply(GRU::new(128).apply(&x)?)?)
}

fn encoder() -> Result<keras::Model> {
    let x = keras::Input::new([-1, 128]).into_tensors()?;
    let mut h = x.clone();
    for _ in 0..4 {
        h = LayerNormalization::new().apply(&h + MultiHeadAttention::new(4, 32).apply([&h, &h])?)?;
        h = LayerNormalization::new()
            .apply(&h + Dense::new(128).apply(Dense::new(512).activation("gelu").apply(&h)?)?)?;
    }
    keras::Model::new(x, h)
}

fn seconds(work: impl FnOnce() -> Result<Tensors>) -> Result<f64> {
    let start = Instant::now();
    work().map(|_| start.elapsed().as_secs_f64())
}

/// The time of calls on shapes that have not been seen, over that of warm calls of a model that only ever sees that shape.
fn cost_of_new_shapes(workload: &Workload) -> Result<f64> {
    let changing = (workload.model)()?;
    // The first calls show which sizes change.
    for call in CALLS..CALLS + 3 {
        changing.predict_on_batch((workload.input)(call)?)?;
    }
    let mut ratios = Vec::new();
    // The two take turns, so that a change in the machine's speed meets both.
    for call in 0..CALLS {
        let (x, fixed) = ((workload.input)(call)?, (workload.model)()?);
        let warm = (0..7).map(|_| seconds(|| fixed.predict_on_batch(&x))).collect::<Result<Vec<_>>>()?;
        // This brings its weights back into the cache, where the other model's are by now.
        changing.predict_on_batch((workload.input)(CALLS)?)?;
        ratios.push(seconds(|| changing.predict_on_batch(&x))? / median(warm));
    }
    Ok(median(ratios))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The memory that a model holds after all the calls, over that of its weights, and the same without the buffers of its
/// activations. With `traces_each`, it is called through a function that traces each shape anew.
fn memory(workload: &Workload, traces_each: bool) -> Result<[f64; 2]> {
    let before = ALLOCATOR.allocated();
    let model = (workload.model)()?;
    let function = tf::function(|x: Tensor| model.apply(x));
    for call in 0..CALLS {
        let x = (workload.input)(call)?;
        if traces_each {
            function.call(x)?
        } else {
            model.predict_on_batch(x)?
        };
    }
    let with_activations = ALLOCATOR.allocated() - before;
    // Dropping any function that has run frees the buffers that calls share.
    tf::function(|x: Tensor| tf::abs(x)).call(tf::ones([1], ()))?;
    let weights = (4 * model.count_params()) as f64;
    Ok([with_activations, ALLOCATOR.allocated() - before].map(|bytes| bytes as f64 / weights))
}

fn main() -> Result<()> {
    let workloads = [
        Workload { name: "MLP", model: mlp, input: |call| tf::ones([1 + call * 37 % 67, 784], ()) },
        Workload { name: "GRU", model: gru, input: |call| tf::ones([1 + call % 8, 20 + call * 37 % 67, 32], ()) },
        Workload {
            name: "encoder",
            model: encoder,
            input: |call| tf::ones([1 + call % 3, 16 + call * 37 % 67, 128], ()),
        },
    ];
    for workload in &workloads {
        println!(
            "{}: a new shape takes {:.2} times as long as a known one",
            workload.name,
            cost_of_new_shapes(workload)?
        );
    }
    for (way, traces_each) in [("one trace", false), ("a trace for each", true)] {
        let [all, kept] = memory(&workloads[0], traces_each)?;
        println!("MLP on {CALLS} shapes, with {way}: {kept:.2} times its weights, and {all:.2} with activations");
    }
    Ok(())
}
