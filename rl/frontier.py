"""The short replies that a model has yet to try, and how much each is worth teaching."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from skerry.evolve.code.syntax import module_names
from skerry.evolve.operators.completion.functions import adds_term, slot_of
from skerry.rl.forms import brevity, form_of, variables_of
from skerry.rl.repertoire import Replies, Rewarded, digest, keep_better
from skerry.rl.variants import functions_called, variants_of

_NAME_OR_OPERATOR = re.compile(r"[^\W\d][\w.]*|[*/%]+")
_DOTTED_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.[^\W\d]\w*)+")
_OPPOSITES = ("+-", "*/")
_OWN_SHARE, _CALL_MERIT, _FUNCTIONS = 0.5, 0.1, 3
_MAX_NAMED = 8


def functions_named(description: str, seed: str) -> list[str]:
    """What a description names from the modules that the seed imports, such as `np.sin`."""
    modules = module_names(seed)
    names = dict.fromkeys(name for name in _DOTTED_NAME.findall(description) if name.partition(".")[0] in modules)
    return list(names)[:_MAX_NAMED]


class Frontier:
    def __init__(self, named: Sequence[str] = ()) -> None:
        self._named = named
        self._tried: set[int] = set()
        self._pairs: Counter[tuple[str, ...]] = Counter()
        self._calls: Counter[str] = Counter()

    def note(self, prefill: str, replies: Replies) -> None:
        for form, (reward, reply) in replies.items():
            self._tried.add(_trial(prefill, _operator_on(reply, prefill), form))
            self._pairs.update(_pairs_in(reply))
            if reward > 0:
                self._calls.update(sorted(functions_called(reply)))

    def untried(self, prefill: str, kept: Collection[Rewarded]) -> Replies:
        """A term that harms when subtracted may help when added, so a form stays until it has had both operators."""
        operators = next((pair for pair in _OPPOSITES if prefill[-1] in pair), prefill[-1])
        untried: Replies = {}
        calls = [(_CALL_MERIT, call) for call in self._plain_calls(prefill)]
        for merit, reply in (*_near(kept, prefill), *calls):
            form, weight = form_of(reply, prefill), merit * brevity(reply) ** 3 * self._rarity(reply)
            if weight and any(_trial(prefill, operator, form) not in self._tried for operator in operators):
                keep_better(untried, form, (weight, reply))
        return untried

    def plain(self, prefill: str) -> list[Rewarded]:
        """The simplest replies, tried or not: one that did harm beside some terms may be what others lack."""
        replies = [*(f" {name}" for name in variables_of(prefill)), *self._plain_calls(prefill)]
        return [(self._rarity(reply), reply) for reply in replies]

    def _plain_calls(self, prefill: str) -> list[str]:
        """A model that has written a function only inside long replies has no short one to vary."""
        variables = variables_of(prefill)
        used = [name for name, _ in self._calls.most_common() if name.partition(".")[0] not in variables]
        functions = list(dict.fromkeys([*self._named, *used]))[: max(_FUNCTIONS, len(self._named))]
        return [f" {name}({variable})" for name in functions for variable in variables]

    def _rarity(self, reply: str) -> float:
        """Most variants only rearrange what the model writes anyway. One that joins two strangers tells more."""
        uses = min((self._pairs[pair] for pair in _pairs_in(reply)), default=math.inf)
        return 1 / math.sqrt(1 + uses)


def _near(kept: Collection[Rewarded], prefill: str) -> Iterator[Rewarded]:
    """Each reply and its variants, which share what it would have earned had it been short."""
    best = max((reward for reward, _ in kept), default=0)
    for reward, reply in kept:
        merit, variants = reward / best / brevity(reply), variants_of(reply, prefill)
        yield merit * _OWN_SHARE, reply
        yield from ((merit / len(variants), variant) for variant in variants)


def _pairs_in(reply: str) -> set[tuple[str, ...]]:
    words = _NAME_OR_OPERATOR.findall(reply)
    return set(pairwise(words)) or {(word,) for word in words}


def _operator_on(reply: str, prefill: str) -> str:
    """Adding a negated term tries its subtraction."""
    if adds_term(prefill) and reply.lstrip(" (").startswith("-"):
        return "-" if prefill.endswith("+") else "+"
    return prefill[-1]


def _trial(prefill: str, operator: str, form: str) -> int:
    return digest(f"{slot_of(prefill)}", operator + form)
