"""The process that holds an evaluator, and what it hands to one."""
