//! Tests of the public API, one module to a topic.

mod bad_input;
mod data;
mod data_files;
mod function;
mod io;
mod lookup;
mod ndarray;
mod numpy;
mod numpy_files;
mod ragged;
mod random;
mod reports;
mod sparse;
mod strings;
mod support;
mod tape;
mod tensors;
mod variable;
