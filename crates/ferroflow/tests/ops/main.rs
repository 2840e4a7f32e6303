//! Every op against calls recorded from TensorFlow, and every gradient rule against finite differences.

mod cases;
mod damaged;
mod finite_differences;
mod gradients;
mod replay;
mod samples;
mod table;
#[path = "../../examples/raw_op/wire.rs"]
mod wire;
