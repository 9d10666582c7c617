"""A run folder: one SQLite file, and a folder for each adapter version."""
