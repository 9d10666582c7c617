"""Models that are not trained here: OpenAI-compatible servers and Python functions, and what they cost."""
