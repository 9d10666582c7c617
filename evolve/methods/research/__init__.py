"""DeepEvolve: an idea is researched before it is written."""
