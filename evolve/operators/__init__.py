"""The ways to make a child from parents."""
