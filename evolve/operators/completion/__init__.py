"""Completion mode, in which a model too small for chat goes on from a prefilled function."""
