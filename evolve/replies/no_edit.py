class NoEdit(Exception):
    """The reply holds no usable edit. The message says why."""
