from skerry.problems.shared.circles import draw, evaluate, verify

__all__ = ["draw", "evaluate", "verify"]
