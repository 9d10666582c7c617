"""Operators of several steps, which ask the model questions before they ask it for code."""
