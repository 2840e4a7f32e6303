//! Tests of Keras, one module to a topic.

mod augmenting;
mod callbacks;
mod calls;
mod checkpoints;
mod fitting;
mod formats;
mod layers;
mod loading;
mod operations;
mod parts;
mod records;
#[allow(dead_code, reason = "the tests of the API use the rest")]
#[path = "../api/support.rs"]
mod support;
mod training;
mod utils;
mod versions;
