"""Logging a run to Weights & Biases."""
