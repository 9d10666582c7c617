"""The sandbox. A fork server starts one confined process for each candidate, and watches it.

Nothing here may import an evaluator, or anything heavy: every candidate inherits this memory.
"""
