"""The coordinator and its state."""
