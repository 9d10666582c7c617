"""Sampling and training with torch on this machine."""
