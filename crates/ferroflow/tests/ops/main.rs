//! Every op against calls recorded from TensorFlow, and every gradient rule against finite differences.

mod cases;
mod coverage;
mod damaged;
mod finite_differences;
mod functions;
mod gradients;
mod replay;
mod samples;
mod table;
mod updates;
#[path = "../../examples/raw_op/wire.rs"]
mod wire;

/// A kernel that allocates for a hostile size without a check ends the tests here.
#[global_allocator]
static ALLOCATOR: cap::Cap<std::alloc::System> = cap::Cap::new(std::alloc::System, 1 << 30);
