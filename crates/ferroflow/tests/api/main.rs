//! Tests of the public API, one module to a topic.

mod ndarray;
