"""The functions, tests and drivers that an editable file is made of."""
