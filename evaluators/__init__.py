"""Scoring programs: a pool of workers, each with an evaluator and a sandbox of its own."""
