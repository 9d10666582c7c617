import random

from wordstats.counting import word_counts

words = ["".join(random.choices("abcdefghij", k=3)) for _ in range(20_000)]
counts = word_counts(" ".join(words))
# The benchmark checks its result too, or a candidate could be fast by being wrong on large inputs.
assert sum(counts.values()) == len(words) and counts[words[0]] == words.count(words[0])
