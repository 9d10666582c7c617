"""`skerry check`: the verdict on a working tree against a git revision."""
