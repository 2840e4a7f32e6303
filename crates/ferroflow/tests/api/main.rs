//! Tests of the public API, one module to a topic.

mod bad_input;
mod control;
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
mod plans;
mod ragged;
mod random;
mod reports;
mod saved_model;
mod signal;
mod sparse;
mod special;
mod strings;
mod support;
mod tape;
mod tensors;
mod variable;
