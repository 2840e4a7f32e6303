//! Files from strangers, under tight limits. Those belong to the whole process, so these tests have one of their own.

mod confinement;
mod crafting;
#[allow(dead_code, reason = "only the modules are needed here")]
#[path = "../api/jax/cases.rs"]
mod jax;
mod limits;
#[allow(dead_code, reason = "only the models are needed here")]
#[path = "../api/lite_operators/cases.rs"]
mod lite;
mod mutations;
mod mutators;
#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
mod targets;

/// Whatever allocates without a check, and past the limits, ends the tests here.
#[global_allocator]
static ALLOCATOR: cap::Cap<std::alloc::System> = cap::Cap::new(std::alloc::System, 1 << 30);
