"""Editing the arithmetic of a Python program as genetic programming does, with no model."""
