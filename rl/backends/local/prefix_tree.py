"""A prompt and its replies laid out as one sequence, in which every shared prefix appears once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class PrefixTree:
    """A trie of tokens in depth-first order, so that node `j` is seen by exactly the nodes from `j` up to `ends[j]`.

    A reply's last token has no node, since nothing is predicted from it.
    """

    def __init__(self, prompt: Sequence[int], replies: Sequence[Sequence[int]]) -> None:
        self.tokens, positions = list(prompt), list(range(len(prompt)))
        self.prompt_length = len(prompt)
        ends: dict[int, int] = {}
        children: dict[tuple[int, int], int] = {}
        edges: dict[tuple[int, int], int] = {}
        self.paths: list[list[int]] = [[] for _ in replies]  # These are each reply's tokens, as indices of `edges`.
        for index in sorted(range(len(replies)), key=lambda index: list(replies[index])):
            node, reply = len(prompt) - 1, replies[index]
            for depth, token in enumerate(reply):
                self.paths[index].append(edges.setdefault((node, token), len(edges)))
                if depth < len(reply) - 1:
                    node = children.setdefault((node, token), len(self.tokens))
                    if node == len(self.tokens):
                        self.tokens.append(token)
                        positions.append(len(prompt) + depth)
        for (parent, _), node in reversed(children.items()):
            ends[parent] = max(ends.get(parent, 0), ends.setdefault(node, node + 1))
        self.edges = list(edges)  # Each is a node, and a token that was drawn from its logits.
        self.positions = np.array(positions)
        self.ends = np.array([ends.get(node, len(positions)) for node in range(len(positions))])
        # The prompt and the first reply form an ordinary sequence of this length.
        self.trunk = int(np.count_nonzero(self.positions == np.arange(len(positions))))

    def seen_by(self, start: int, stop: int, window: int | None) -> NDArray[np.int64]:
        """The nodes that any node of this range attends to."""
        seen = self.ends[:stop] > start
        if window:
            seen &= self.positions[:stop] > self.positions[start:stop].min() - window
        return np.flatnonzero(seen)
