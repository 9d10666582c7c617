"""Objectives that change between epochs: opponents, tests, or a scorer that stands in for the evaluator."""
