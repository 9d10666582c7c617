"""Sampling from vLLM, with live adapters."""
