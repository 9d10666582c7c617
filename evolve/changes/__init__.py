"""The changes between programs: splitting them, merging them, and measuring which of them pay."""

COMBINE, PRUNE = "combine", "prune"  # These are the operators of the attempts that are made so.
