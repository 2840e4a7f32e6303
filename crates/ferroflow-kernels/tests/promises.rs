//! What every kernel promises: the same bits on any number of threads, and no allocation once warm.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ferroflow_ir::recurrence::{self, Recurrence};
use ferroflow_kernels::conv::Conv;
use ferroflow_kernels::matmul::{Product, matmul};
use ferroflow_kernels::pool::Pool;
use ferroflow_kernels::random::Philox;
use ferroflow_kernels::recurrence::{Sequence, States};
use ferroflow_kernels::reduce::{Reduction, reduce};
use ferroflow_kernels::window::Window;
use ferroflow_kernels::{parallel, simd, softmax};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs kernels that are large enough for threads, and gives a digest of all their results.
fn digest(x: &[f32], out: &mut [f32]) -> u64 {
    let mut digest = 0u64;
    let mut run = |len: usize, kernel: &dyn Fn(&mut [f32])| {
        kernel(&mut out[..len]);
        digest = out[..len].iter().fold(digest, |digest, x| digest.wrapping_mul(31).wrapping_add(x.to_bits().into()));
    };
    for (m, n, k) in [(1, 300, 500), (33, 200, 900), (500, 10, 70), (30, 40, 5000), (400, 1, 300)] {
        for transpose in [false, true] {
            let p = Product { m, n, k, transpose_a: transpose, transpose_b: transpose };
            run(m * n, &|out| matmul(p, &x[..m * k], &x[..k * n], out));
        }
    }
    let axis = Window { input: 20, output: 20, size: 3, stride: 1, dilation: 1, pad_before: 1 };
    for (in_channels, out_channels, groups) in [(3, 32, 1), (20, 70, 1), (40, 40, 40), (8, 16, 8)] {
        let conv = Conv { batch: 7, rows: axis, cols: axis, in_channels, out_channels, groups };
        let [image, filter, dy] = [2800 * in_channels, 9 * in_channels / groups * out_channels, 2800 * out_channels];
        run(dy, &|out| conv.forward(&x[..image], &x[..filter], out));
        run(image, &|out| conv.backward_input(&x[..dy], &x[..filter], out));
        run(filter, &|out| conv.backward_filter(&x[..image], &x[..dy], out));
    }
    for shape @ [outer, _, inner] in [[1, 200_000, 1], [1, 20_000, 10], [2, 1000, 100], [1, 40, 5000]] {
        run(outer * inner, &|out| reduce(Reduction::Sum, x, shape, out));
    }
    for (batch, units) in [(1, 100), (2, 150)] {
        let settings =
            Recurrence { cell: recurrence::Cell::Lstm, time_major: true, reverse: false, zeroes_masked: false };
        let (recurrent, state) = (&x[..4 * units * units], batch * units);
        let lstm =
            Sequence { settings, steps: 3, batch, units, recurrent, recurrent_bias: None, mask: None, dropout: None };
        run(5 * state, &|out| {
            out.iter_mut().zip(x).for_each(|(out, x)| *out = (x - 0.5) / 8.);
            let (outputs, states) = out.split_at_mut(3 * state);
            let (h, c) = states.split_at_mut(state);
            lstm.forward(&x[..12 * state], States { h, c }, outputs, &mut []);
        });
    }
    let (pool, image) = (Pool { batch: 7, rows: axis, cols: axis, channels: 20 }, &x[..56_000]);
    run(image.len(), &|out| pool.average(image, out));
    run(image.len(), &|out| pool.max_backward(image, image, out));
    run(image.len(), &|out| softmax::softmax(image, 10, out));
    digest
}

#[test]
fn kernels_ignore_the_thread_count_and_stop_allocating() {
    let (mut x, mut out) = (vec![0.; 200_000], vec![0.; 200_000]);
    Philox { key: 1, counter: 0 }.fill_uniform(&mut x);
    simd::at_each_level(|level| {
        parallel::set_threads(1);
        let (alone, before) = (digest(&x, &mut out), ALLOCATIONS.get());
        assert_eq!(digest(&x, &mut out), alone);
        assert_eq!(ALLOCATIONS.get(), before, "{}", level.name());
        for threads in [2, 3, 16] {
            assert_eq!(
                parallel::with_threads(threads, || digest(&x, &mut out)),
                alone,
                "{} on {threads} threads",
                level.name()
            );
        }
    });
}
