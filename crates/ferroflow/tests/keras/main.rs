//! Tests of Keras's meaning at its edges, one module to a topic.

mod callbacks;
mod calls;
mod checkpoints;
mod files;
#[allow(dead_code, reason = "the tests of the API use the rest")]
#[path = "../api/support.rs"]
mod support;
mod training;
mod versions;
