//! Tests of the public API, one module to a topic.

mod arrays;
mod bad_input;
mod checkpoint;
mod compiler;
mod control;
mod data;
mod data_files;
mod faults;
#[cfg(feature = "download")]
mod fetching;
mod function;
mod graph_mode;
mod image;
mod io;
mod linalg;
mod lite;
mod lookup;
mod math;
mod ndarray;
mod numpy;
mod numpy_files;
mod pictures;
mod ragged;
mod random;
mod released;
mod reports;
mod saved_model;
mod signal;
mod sparse;
mod special;
mod strings;
mod support;
mod tape;
mod tensors;
mod text;
mod variable;
