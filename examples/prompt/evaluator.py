from collections.abc import Callable
from typing import Any

REVIEWS = {
    "It has run every day for three years.": "positive",
    "Wonderful, if you enjoy waiting on hold.": "negative",
    "The screen is superb, and the battery is not.": "mixed",
    "I did not expect to like it, and I was wrong.": "positive",
    "It broke before I had found the manual.": "negative",
    "Cheap and quiet, but it leaks.": "mixed",
}


def evaluate(program: Any, source: str, llm: Callable[[list[str]], list[str]]) -> dict[str, Any]:
    replies = dict(zip(REVIEWS, llm([f"{source}\n{review}" for review in REVIEWS]), strict=True))
    cases = {review: float(replies[review].strip().lower() == label) for review, label in REVIEWS.items()}
    wrong = [f"{review!r} got {replies[review][:60]!r}" for review, right in cases.items() if not right]
    return {"score": sum(cases.values()) / len(cases), "cases": cases, "feedback": "; ".join(wrong[:3])}
