"""EvoX: a model rewrites the rule that selects parents."""
