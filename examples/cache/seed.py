from collections import OrderedDict


# EVOLVE-BLOCK-START
class Cache:
    """Evicts the key that was used least recently."""

    def __init__(self, capacity):
        self.capacity = capacity
        self.keys = OrderedDict()

    def access(self, key):
        """Take note of a request. Return the key to evict, or None."""
        self.keys[key] = None
        self.keys.move_to_end(key)
        if len(self.keys) > self.capacity:
            return self.keys.popitem(last=False)[0]
        return None
# EVOLVE-BLOCK-END
