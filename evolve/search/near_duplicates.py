"""Finding a near-duplicate before it costs an evaluation."""

import math
import re
from collections import Counter, defaultdict, deque
from itertools import pairwise

from skerry.evolve.code.blocks import Layout
from skerry.evolve.types import Proposal

RECENT = 32
_TOKEN = re.compile(r"[\w.]+|\S")
Profile = dict[tuple[str, str], float]


class NearDuplicates:
    """Compares a child with its parent and its island's recent programs, by the cosine of their token pairs."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._recent: defaultdict[int, deque[tuple[int, Profile]]] = defaultdict(lambda: deque(maxlen=RECENT))

    def remember(self, id: int, source: str, island: int) -> None:
        """Note a program that was stored before the run was resumed."""
        self._recent[island].append((id, profile(source)))

    def forget(self, id: int, island: int) -> None:
        """Compare no later child with this program."""
        self._recent[island] = deque((one for one in self._recent[island] if one[0] != id), RECENT)

    def find(self, id: int, source: str, proposal: Proposal) -> int | None:
        """The id of a near-duplicate. A source that has none is remembered."""
        ours, parent = profile(source), proposal.parents[0]
        for other, theirs in ((parent.id, profile(parent.source)), *self._recent[proposal.island]):
            if sum(ours[pair] * theirs[pair] for pair in ours.keys() & theirs.keys()) > self._threshold:
                return other
        self._recent[proposal.island].append((id, ours))
        return None


def profile(source: str) -> Profile:
    """The counts of the editable code's token pairs, as a unit vector."""
    counts = Counter(pairwise(_TOKEN.findall("".join(Layout.of(source).blocks))))
    norm = math.hypot(*counts.values())
    return {pair: count / norm for pair, count in counts.items()}
