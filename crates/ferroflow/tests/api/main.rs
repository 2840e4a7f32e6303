//! Tests of the public API, one module to a topic.

mod bad_input;
mod control;
mod plans;
mod saved_model;
mod data;
mod data_files;
mod function;
mod image;
mod io;
mod linalg;
mod lookup;
mod ndarray;
mod numpy;
mod numpy_files;
mod ragged;
mod random;
mod reports;
mod signal;
mod sparse;
mod special;
mod strings;
mod support;
mod tape;
mod tensors;
mod variable;
