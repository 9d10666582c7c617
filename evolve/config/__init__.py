"""Settings: their defaults, the presets, loading them, and the functions that they name."""
