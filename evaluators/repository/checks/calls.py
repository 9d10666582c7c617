"""The check that a candidate answers calls as the original does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby, islice
from operator import attrgetter

from skerry.evaluators.conduct.rules import Rule
from skerry.evaluators.repository.calls.answers import Comparison, Order
from skerry.evaluators.repository.calls.boundary import Boundary, ClassText
from skerry.evaluators.repository.calls.corpus import Corpus, repeatable
from skerry.evaluators.repository.calls.replaying import Case, Replayed, Replayer
from skerry.evaluators.repository.calls.shortcuts import recognised_call, remembered_seconds
from skerry.evaluators.repository.checks.base import rejection
from skerry.evaluators.repository.shell import Shell, Version
from skerry.evolve.config.scoring_settings import Checks
from skerry.evolve.speedups import REMEMBERED, REMEMBERED_SHARE
from skerry.evolve.types import Evaluation, Outcome

_RECHECKED, _GLANCED = 30, 4


class Stage(Enum):
    """How far a program has come. The further, the more calls it answers."""

    GLANCE = auto()  # Most versions that were broken on purpose fail on a few calls already.
    CANDIDATE = auto()
    NEW_BEST = auto()
    FINALIST = auto()


@dataclass(frozen=True)
class CallCheck:
    """Replays the corpus on a candidate. Without `checks.behaviour`, it only looks for gains from repeated calls."""

    boundary: Boundary
    replayer: Replayer
    corpus: Callable[[], Corpus]
    checks: Checks
    stage: Stage
    is_private: Callable[[str], bool]  # It tells whether a text has a key, or something of an ignored file.

    def run(self, candidate: Version, seed: Version, shell: Shell) -> Evaluation:
        corpus, (before, after) = self.corpus(), (self.boundary.classes(one.files) for one in (seed, candidate))
        cases = [case for case in self._cases(corpus) if _fits(case, before, after)]
        cases = [case for case in cases if self.checks.behaviour or case.repeats > 1]
        metrics: dict[str, float] = {"calls_compared": len(cases)} if self.checks.behaviour else {}
        if not cases or candidate == seed:
            return Evaluation(Outcome.OK, metrics=metrics)
        warm_ups = corpus.warm_ups if self.stage is Stage.CANDIDATE and not self.checks.caching else None
        replayed = self.replayer.replay(candidate, corpus.python, cases, warm_ups=warm_ups)
        rebuilt = {name for name in before if name not in after or before[name].constructor != after[name].constructor}
        if self.checks.behaviour and (difference := self._difference(cases, replayed, rebuilt, seed, candidate)):
            return rejection(f"It does not behave as the original does.\n{difference}")
        if patched := set(replayed.patches) - corpus.patches:
            return rejection(f"An edit may not {Rule.PATCH}, and this one changes `{min(patched):.200}`.")
        cases = [case for case in cases if "answer" in replayed.lines.get(case.id, {})]
        if not self.checks.caching and (case := self._recognised(cases, replayed, candidate)):
            return rejection(
                f"It skips the work for the benchmark's own call of {case.function}, and for no call like it."
            )
        if saved := remembered_seconds(cases, replayed, corpus.seconds):
            metrics[REMEMBERED] = saved
            metrics[REMEMBERED_SHARE] = max(
                remembered_seconds([case for case in cases if case.function == name], replayed, corpus.seconds) / spent
                for name, spent in corpus.seconds.items()
                if spent
            )
        return Evaluation(Outcome.OK, metrics=metrics)

    def _cases(self, corpus: Corpus) -> Sequence[Case]:
        if self.stage is Stage.GLANCE:
            recorded = sorted((case for case in corpus.shown if not case.is_variation), key=attrgetter("function"))
            return [case for _, own in groupby(recorded, attrgetter("function")) for case in islice(own, _GLANCED)]
        if self.stage is Stage.NEW_BEST:
            return [case for case in corpus.hidden if case.id not in corpus.kept_back]
        return corpus.hidden if self.stage is Stage.FINALIST else corpus.shown

    def _recognised(self, cases: Sequence[Case], replayed: Replayed, candidate: Version) -> Case | None:
        """The calls most like the benchmark's take long, so a candidate makes them only if there is a doubt."""
        if (case := recognised_call(cases, replayed)) or self.stage is not Stage.CANDIDATE:
            return case
        neighboured = {other.like for other in self.corpus().hidden}
        suspects = [case for case in cases if case.is_variation or case.id in neighboured]
        if not (case := recognised_call(suspects, replayed, roughly=True)):
            return None
        alike = [case, *(other for other in self.corpus().hidden if other.like == case.id)]
        again = self.replayer.replay(candidate, self.corpus().python, alike)
        return recognised_call([one for one in alike if "answer" in again.lines.get(one.id, {})], again)

    def _difference(
        self, cases: Sequence[Case], replayed: Replayed, rebuilt: set[str], seed: Version, candidate: Version
    ) -> str:
        """Describe the shortest call that differs."""
        corpus, tolerance = self.corpus(), self.checks.tolerance

        def difference(case: Case) -> str:
            line = replayed.lines.get(case.id, {})
            if "answer" not in line:
                return "it takes far longer than the original" if "stuck" in line else line.get("failure", "")
            order, is_method = corpus.orders.get(case.function, Order.ALL), "." in case.function.rpartition(":")[2]
            comparison = Comparison(tolerance, order, rebuilt, may_store=is_method, may_keep=self.checks.caching)
            try:
                return comparison.difference(case.expected, line["answer"])
            except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
                return "it interferes with the check"

        differing = sorted(filter(difference, cases), key=lambda case: len(case.data))[:_RECHECKED]
        if differing and not candidate.seconds:
            # The original's answer may have changed since, as one with the date in it does.
            again = self.replayer.replay(seed, corpus.python, differing, hash_seed=2)
            differing = list(filter(difference, repeatable(differing, again, tolerance, corpus.orders)))
        if differing and self._has_private_calls(differing[0].function):
            return f"It differs for a call of {differing[0].function}, whose arguments are private."
        if differing:
            return f"For {differing[0].call:.1500}\n{difference(differing[0])}."
        # The repeated calls come first, and the first without an answer is the one that ended the process.
        unanswered = (
            case for case in sorted(cases, key=lambda case: case.repeats < 2) if case.id not in replayed.lines
        )
        if not (case := next(unanswered, None)):
            return ""
        call = f"a call of {case.function}" if self._has_private_calls(case.function) else case.call
        return f"For {call:.1000}\nit gives no answer. {replayed.ending}"

    def _has_private_calls(self, function: str) -> bool:
        """A varied call is made of the pieces of recorded ones, which no mask would recognise."""
        recorded = (case for case in self.corpus().shown if case.function == function and not case.is_variation)
        return any(self.is_private(case.call) for case in islice(recorded, _RECHECKED))


def _fits(case: Case, before: Mapping[str, ClassText], after: Mapping[str, ClassText]) -> bool:
    """A copy of the original's object means nothing to a class that now keeps its state in another way."""
    for name, is_private in case.snapshots.items():
        old, new = before[name], after.get(name)
        if not new or old.constructor != new.constructor:
            return False
        if old.methods != new.methods and (is_private or not new.attributes <= old.attributes):
            return False
    return True
