"""The checks that a repository's candidate must pass before its score counts."""
