"""Fitting the numbers in a program through its evaluator, with no model."""
