"""Problems in Skerry's own format: a seed and an evaluator."""
