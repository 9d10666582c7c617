"""Where a model is sampled from and trained."""
