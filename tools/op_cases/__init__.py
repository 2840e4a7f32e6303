"""Calls of ops, recorded from TensorFlow for the tests in crates/ferroflow/tests/ops."""
