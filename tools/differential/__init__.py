"""Differential tests: Ferroflow beside real Keras 3 and Keras 2, on cases that are generated from their signatures."""
