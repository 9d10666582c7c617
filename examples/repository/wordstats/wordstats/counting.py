import re

WORD = re.compile(r"[a-z']+")


def word_counts(text: str) -> dict[str, int]:
    """How often each word occurs, in the order in which the words first appear."""
    words = WORD.findall(text.lower())
    return {word: words.count(word) for word in dict.fromkeys(words)}


def commonest(text: str) -> str:
    """The word that occurs most often."""
    counts = word_counts(text)
    return max(counts, key=counts.__getitem__)
