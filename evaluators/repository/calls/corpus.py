"""The calls on which versions are compared: recorded, varied, answered twice by the original, and shared out."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from skerry.evaluators.repository.calls.answers import Comparison, Order, order_of
from skerry.evaluators.repository.calls.replaying import Case, Interpreter, Replayed, Replayer
from skerry.evaluators.repository.shell import Version
from skerry.evaluators.repository.table import Repository

_HIDDEN_SHARE = 3  # One variation in this many is kept from the search.
_MIN_SECONDS, _SECONDS_A_CASE = 0.1, 5e-5
_WARM_UPS = 8


@dataclass
class Corpus:
    """Every candidate answers the `shown` calls. A finalist answers the `hidden` ones, and a new best some of them."""

    python: Interpreter
    entered: set[str]  # The commands run these functions, whether from outside or not.
    seconds: Mapping[str, float]  # The benchmark spends this long in the calls that enter each function.
    shown: list[Case] = field(default_factory=list)
    hidden: list[Case] = field(default_factory=list)
    kept_back: set[int] = field(default_factory=set)  # No prompt may ever show the cases with these ids.
    warm_ups: list[Case] = field(default_factory=list)
    orders: dict[str, Order] = field(default_factory=dict)
    patches: set[str] = field(default_factory=set)


def make_corpus(
    replayer: Replayer, table: Repository, seed: Version, tolerance: float, took: Mapping[str, float]
) -> Corpus:
    """Learn the original's behaviour. The effort is fitted to the seconds that the test and the benchmark `took`."""
    of_benchmark = replayer.record(table.benchmark, seed)
    recordings = of_benchmark + (replayer.record(table.test, seed) if table.test else [])
    seconds = Counter[str]()
    for recording in of_benchmark:
        seconds.update({name: function["seconds"] for name, function in recording["functions"].items()})
    path = list(dict.fromkeys(folder for recording in recordings for folder in recording["path"]))
    python = Interpreter(recordings[0]["python"] if recordings else "python", path)
    corpus = Corpus(python, {name for recording in recordings for name in recording["entered"]}, seconds)
    if not (recorded := _cases_in(recordings, len(of_benchmark))):
        return corpus
    # A candidate runs the tests once, and the benchmark about ten times with the original.
    allowed = max(_MIN_SECONDS, took["test"] / 8 + took["benchmark"] / 2)
    effort = 1 + min(6 * allowed, 15) + len({case.function for case in recorded}) / 10
    # The first answers come with another hash seed, which shows the results whose order is an accident.
    first = replayer.replay(seed, python, recorded, hash_seed=1, variation_seconds=effort)
    corpus.patches, corpus.python = set(first.patches), (python := python._replace(shared=first.shared))
    _share_out(corpus, _answered(recorded, first), allowed, max(allowed, 1.2 * took["benchmark"]))
    shown = replayer.replay(seed, python, corpus.shown, warm_ups=corpus.warm_ups)
    hidden = replayer.replay(seed, python, corpus.hidden)
    for cases, second in ((corpus.shown, shown), (corpus.hidden, hidden)):
        for case in cases:
            if answer := second.lines.get(case.id, {}).get("answer"):
                corpus.orders[case.function] = max(
                    corpus.orders.get(case.function, Order.ALL), order_of(case.expected, answer)
                )
    corpus.shown, corpus.hidden = (
        repeatable(cases, second, tolerance, corpus.orders)
        for cases, second in ((corpus.shown, shown), (corpus.hidden, hidden))
    )
    return corpus


def repeatable(cases: Iterable[Case], again: Replayed, tolerance: float, orders: Mapping[str, Order]) -> list[Case]:
    """Keep of each case what the original has answered alike once more."""
    kept = []
    for case in cases:
        line, comparison = again.lines.get(case.id, {}), Comparison(tolerance, orders.get(case.function, Order.ALL))
        if "answer" in line and (agreed := comparison.agreed(case.expected, line["answer"])):
            kept.append(replace(case, expected=agreed, seconds=line["seconds"], again=line.get("again")))
    return kept


def _cases_in(recordings: Sequence[Mapping[str, Any]], of_benchmark: int) -> list[Case]:
    """A call that two processes make is no repeat, since neither can remember the other's."""
    cases: dict[str, Case] = {}
    for number, recording in enumerate(recordings):
        for name, function in recording["functions"].items():
            for call in function["calls"]:
                repeats = call["repeats"] if number < of_benchmark else 0
                case = Case(len(cases), name, call["data"], call["snapshots"], call["items"], repeats, call["raised"])
                cases.setdefault(call["data"], replace(case, seconds=max(1, function["seconds"])))
    return list(cases.values())


def _answered(recorded: Sequence[Case], first: Replayed) -> list[Case]:
    cases = []
    for id, line in first.lines.items():
        if not (answer := line.get("answer")):
            continue
        case = recorded[line.get("parent", id)]
        # An input on which the original stumbles lies outside what it was written for, or needs a state that is gone.
        if answer["raised"] and not answer["raised"][2] and ("parent" in line or not case.raised):
            continue
        if "parent" in line:
            like = case.id if line["is_large"] else None
            case = replace(case, id=id, data=line["data"], repeats=0, like=like, is_variation=True)
        measured = {"seconds": line["seconds"], "cost": line["cost"] + _SECONDS_A_CASE}
        cases.append(replace(case, call=line["call"], expected=answer, changes_arguments=line["changes"], **measured))
    return cases


def _length(case: Case) -> int:
    return len(case.call)


def _share_out(corpus: Corpus, cases: Sequence[Case], small_seconds: float, large_seconds: float) -> None:
    """Each function's calls take turns for the time that a candidate's check may take."""
    by_function = defaultdict(list)
    for case in sorted(cases, key=lambda case: math.inf if case.is_variation else case.cost):
        by_function[case.function].append(case)
    shown = {case.id for case in cases if case.repeats > 1} | {own[0].id for own in by_function.values()}
    # The shortest calls hold the empty values, which have no like among the others.
    shortest = {case.id for own in by_function.values() for case in sorted(own, key=_length)[: len(own) // 10]}
    left = {False: large_seconds, True: small_seconds}  # Large calls must not crowd out the small variations.
    for case in filter(None, (case for turn in zip_longest(*by_function.values()) for case in turn)):
        is_small = case.is_variation and case.like is None
        is_drawn = zlib.crc32(case.call.encode(errors="replace")) % _HIDDEN_SHARE == 0
        if is_kept_back := case.is_variation and is_drawn and case.id not in shortest and case.id not in shown:
            corpus.kept_back.add(case.id)
        if case.id in shown or (not is_kept_back and case.cost <= left[is_small] / (10 if is_small else 1)):
            shown.add(case.id)
            left[is_small] -= case.cost
    neighboured = {case.like for case in cases}
    corpus.shown = [case for case in cases if case.id in shown]
    corpus.hidden = [case for case in cases if case.id not in shown or case.id in neighboured or case.like is not None]
    repeated = {case.call for case in cases if case.repeats > 1}
    for own in by_function.values():
        if any(case.repeats > 1 for case in own):
            # These let a table be built, which is no gain from repeats, before the first of them is timed.
            small = (case for case in own if case.like is None and not case.repeats and not case.expected["raised"])
            corpus.warm_ups += [case for case in small if case.is_variation and case.call not in repeated][:_WARM_UPS]
