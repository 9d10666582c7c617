"""The search methods that are more than a layer of settings."""
