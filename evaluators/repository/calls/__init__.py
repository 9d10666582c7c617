"""Recording the calls that enter editable Python code, and making them again on any version of it."""
