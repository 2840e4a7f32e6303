//! The GPU device. Each shader is compared with the CPU's kernel on seeded random calls.
//!
//! Without a GPU each test says that it was skipped. `FERROFLOW_GPU=software` lets Mesa's lavapipe stand in for one.

mod elementwise;
mod failures;
mod fused;
mod images;
mod placement;
mod plans;
mod reductions;
mod rows;
mod support;
mod training;
