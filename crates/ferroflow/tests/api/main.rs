//! Tests of the public API, one module to a topic.

mod ndarray;
mod bad_input;
mod function;
mod random;
mod reports;
mod support;
mod tape;
mod tensors;
mod variable;
