"""Finding where a benchmark spends its time, in terms of the functions that `edit` can name."""
