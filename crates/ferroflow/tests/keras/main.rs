//! Tests of Keras, one module to a topic.

mod augmenting;
mod callbacks;
mod calls;
mod checkpoints;
mod custom_objects;
mod fitting;
mod formats;
mod layers;
mod loading;
mod mixed_precision;
mod names;
mod operations;
mod optimizers;
mod parts;
mod quantization;
mod ragged;
mod records;
mod shards;
#[allow(dead_code, reason = "the tests of the API use the rest")]
#[path = "../api/support.rs"]
mod support;
mod training;
mod utils;
mod versions;
