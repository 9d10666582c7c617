"""Statistics of the words in a text."""
