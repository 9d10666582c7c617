"""Program text: evolve blocks, syntax, and the edits that replies hold."""
