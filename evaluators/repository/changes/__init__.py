"""A working tree's changes since a git revision, judged as a search judges a candidate."""
