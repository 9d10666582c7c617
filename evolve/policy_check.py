"""Whether a trained model makes better children than its base model does, parent by parent."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import Any

from skerry.evolve.gains import NEGLIGIBLE_SHARE, GainScale, lead
from skerry.evolve.types import Outcome, Program

CHILDREN = 16
TRAINED, BASE = SIDES = "trained", "base"
_KINDS = "gains", "repeats", "worse", "failed"
_SIGNIFICANT = 0.05
_FEWEST_DECIDED = 6  # Five wins out of five happen by chance too often.
_SAMPLES_A_PARENT, _SAMPLES_A_TIMED_PARENT = 128, 256  # Timing takes most of a timed run, and is not spared here.
FEWEST_PARENTS, _MOST_PARENTS = 4, 32


def parents_wanted(asked: int | None, samples: int, *, is_timed: bool) -> int:
    """The parents of the check that ends a run of this length, with this value of `rl.check_parents`."""
    if asked is not None:
        return asked
    count = min(_MOST_PARENTS, samples // (_SAMPLES_A_TIMED_PARENT if is_timed else _SAMPLES_A_PARENT))
    return count if count >= FEWEST_PARENTS else 0


def choose_parents(programs: Sequence[Program], trained_on: Set[int], count: int) -> list[Program]:
    """At most `count` programs of distinct behaviours that training never saw, spread evenly over the better half."""
    taken = {program.signature for program in programs if program.id in trained_on}
    unseen = []
    for program in sorted(programs, key=lambda program: (-program.fitness, program.id)):
        if program.signature not in taken:
            taken.add(program.signature)
            unseen.append(program)
    count = min(count, len(unseen))
    span = max(count, len(unseen) // 2)
    return [unseen[index * span // count] for index in range(count)]


class Referee:
    """Judges both sides' children by the run's programs, which are given in the order of their ids."""

    def __init__(self, programs: Sequence[Program]) -> None:
        self._scale = GainScale()
        self._records: list[float] = []
        self._best_of: dict[str, float] = {}
        for program in programs:
            self._scale.add(program)
            if self._scale.best is program:
                self._records.append(program.fitness)
            self._best_of[program.signature] = max(program.fitness, self._best_of.get(program.signature, -math.inf))

    def pair(self, parent: Program, children: Mapping[str, Sequence[Program | Outcome]]) -> dict[str, Any]:
        """One parent's figures. A child that has no score is given as its outcome."""
        sides = {side: self._side(parent, children[side]) for side in SIDES}
        scored = [child for side in SIDES for child in children[side] if isinstance(child, Program)]
        best = max(scored, key=lambda child: child.fitness, default=parent)
        difference = sides[TRAINED]["gain"] - sides[BASE]["gain"]
        is_tie = all(side["gain"] for side in sides.values()) and abs(difference) <= self._negligible(parent, best)
        return {"id": parent.id, "score": parent.score, **sides, "difference": 0.0 if is_tie else difference}

    def _side(self, parent: Program, children: Sequence[Program | Outcome]) -> dict[str, Any]:
        kinds = [self._kind(parent, child) for child in children]
        scored = [(child, kind) for child, kind in zip(children, kinds, strict=True) if isinstance(child, Program)]
        gain = max((lead(child.fitness, parent.fitness) for child, kind in scored if kind == "gains"), default=0.0)
        best = max((child for child, _ in scored), key=lambda child: child.fitness, default=None)
        return {"gain": gain, "best": best.score if best else None, **{kind: kinds.count(kind) for kind in _KINDS}}

    def _kind(self, parent: Program, child: Program | Outcome) -> str:
        if isinstance(child, Outcome):
            return "repeats" if child is Outcome.DUPLICATE else "failed"
        # A model that had only learned the run's good programs by heart would otherwise beat every parent.
        is_known = child.fitness <= self._best_of.get(child.signature, -math.inf)
        is_near_record = any(abs(lead(child.fitness, one)) <= self._scale.negligible(child) for one in self._records)
        change = lead(child.fitness, parent.fitness)
        if is_known or is_near_record or abs(change) <= self._negligible(parent, child):
            return "repeats"
        return "gains" if change > 0 else "worse"

    def _negligible(self, parent: Program, child: Program) -> float:
        """The run's usual gain fades while it stalls at its best, and a parent further down needs a larger step."""
        return max(self._scale.negligible(child), NEGLIGIBLE_SHARE * lead(self._records[-1], parent.fitness))


def signed_rank_test(differences: Sequence[float]) -> tuple[str, float]:
    """The verdict and the exact two-sided p-value of Wilcoxon's test. Zeros are left out."""
    sizes = [abs(difference) for difference in differences if difference]

    def rank(size: float) -> int:
        """Equal sizes share their mean rank, which doubling keeps whole."""
        return 2 * sum(other < size for other in sizes) + sizes.count(size) + 1

    chances = {0: 1.0}  # This is the chance of each sum of the wins' ranks, if a coin decided each parent.
    for step in map(rank, sizes):
        earlier, chances = chances, {total: chance / 2 for total, chance in chances.items()}
        for total, chance in earlier.items():
            chances[total + step] = chances.get(total + step, 0) + chance / 2
    won, lost = (sum(rank(abs(one)) for one in differences if sign * one > 0) for sign in (1, -1))
    p = min(1.0, 2 * sum(chance for total, chance in chances.items() if total <= min(won, lost)))
    if p >= _SIGNIFICANT:
        return "within noise", p
    return "better" if won > lost else "worse", p


def summarise(pairs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The verdict on these parents, and each side's shares of the kinds of child."""
    differences = [pair["difference"] for pair in pairs]
    wins, losses = sum(one > 0 for one in differences), sum(one < 0 for one in differences)
    verdict, p = signed_rank_test(differences)
    counts = {side: Counter({kind: sum(pair[side][kind] for pair in pairs) for kind in _KINDS}) for side in SIDES}
    shares = {side: {kind: count / own.total() for kind, count in own.items()} for side, own in counts.items()}
    return {"verdict": verdict, "p": p, "wins": wins, "losses": losses, "ties": len(pairs) - wins - losses, **shares}


def describe(check: Mapping[str, Any]) -> str:
    """A stored check's verdict in words."""
    text = (
        "{verdict}: against the base model, version {version} won on {wins}, lost on {losses} and tied on {ties} "
        "of the parents that it was not trained on (p = {p:.2g})."
    ).format(**check)
    if check["wins"] + check["losses"] < _FEWEST_DECIDED:
        text += f" A verdict takes {_FEWEST_DECIDED} that are not tied. Raise rl.check_parents, or search on."
    return text
