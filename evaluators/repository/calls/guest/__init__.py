"""This package is copied into the working copy, and runs in the sandbox. It needs only Python 3.10 and cloudpickle."""
