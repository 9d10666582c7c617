from skerry.problems.shared.binpack import draw, evaluate, holdout

__all__ = ["draw", "evaluate", "holdout"]
