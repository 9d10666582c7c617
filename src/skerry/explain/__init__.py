"""`skerry explain`: which of the best program's changes matter, measured by reverting them."""
