//! What a call costs beside other callers, beside a busy thread, and with more threads than cores.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use ferroflow::config::threading::set_intra_op_parallelism_threads as set_threads;
use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, IntoTensors, Result};

/// The calls that `callers` threads make in a second together.
fn throughput(callers: usize, call: &(dyn Fn() + Sync)) -> f64 {
    let (start, span) = (Instant::now(), Duration::from_secs(2));
    let count = || std::iter::repeat_with(call).take_while(|()| start.elapsed() < span).count();
    let calls: usize = thread::scope(|scope| {
        let threads = Vec::from_iter((0..callers).map(|_| scope.spawn(count)));
        threads.into_iter().filter_map(|thread| thread.join().ok()).sum()
    });
    calls as f64 / span.as_secs_f64()
}

fn beside_a_busy_thread(work: impl FnOnce() -> f64) -> f64 {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            (0u64..).take_while(|_| !is_done.load(Relaxed)).fold(1u64, |state, step| black_box(state ^ step))
        });
        let result = work();
        is_done.store(true, Relaxed);
        result
    })
}

fn main() -> Result<()> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let x = keras::Input::new([32, 32, 32]).into_tensors()?;
    let y =
        (0..20).try_fold(x.clone(), |h, _| SeparableConv2D::new(96, 3).padding("same").activation("swish").apply(h))?;
    let (model, images) = (keras::Model::new(x, y)?, tf::ones([2, 32, 32, 32], ())?);
    let call = || drop(model.predict_on_batch(&images).expect("the input fits"));

    throughput(1, &call);
    let alone = throughput(1, &call);
    println!("one caller on {cores} cores: {alone:.0} calls a second. As multiples of that:");
    for callers in [2, 4 * cores] {
        println!("{callers} callers: {:.2}", throughput(callers, &call) / alone);
    }
    println!("beside a busy thread: {:.2}", beside_a_busy_thread(|| throughput(1, &call)) / alone);
    for threads in [1, 8 * cores] {
        set_threads(threads);
        println!("set to {threads} threads: {:.2}", throughput(1, &call) / alone);
    }
    Ok(())
}
