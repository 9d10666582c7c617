"""Files, signals and helper processes."""
