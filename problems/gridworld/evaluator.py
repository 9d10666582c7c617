from skerry.problems.shared.gridworld import draw, evaluate, holdout

__all__ = ["draw", "evaluate", "holdout"]
