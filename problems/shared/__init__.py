"""Code that several built-in problems share."""
