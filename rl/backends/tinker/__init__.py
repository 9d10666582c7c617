"""Sampling and training through Tinker's protocol, which needs no weights and no torch."""
