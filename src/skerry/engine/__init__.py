"""The one place where the parts of a run are put together."""
