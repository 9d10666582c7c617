"""From scored replies to a new adapter."""
