"""K-Search: a tree of plans decides what is tried next."""
