"""Helpers for the tests and the engine benchmarks."""
