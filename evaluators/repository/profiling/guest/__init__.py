"""This runs in the project's own Python, so it uses only the standard library."""
