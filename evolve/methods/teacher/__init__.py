"""A costly model that teaches a cheap one."""
