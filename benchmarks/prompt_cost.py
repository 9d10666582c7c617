"""What a run's prompts cost with a provider's prompt cache: prompt_cost.py [PYTHON_WITH_OPENEVOLVE]

A bill is in characters at the full price, for one prompt on average. No cache entry expires.
"""

import sys
import tempfile
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from scripted_editor import Editor, Workload

import skerry
from skerry.evolve.prompting.history import shared_length

SAMPLES, SEEDS = 300, (0, 1, 2)
WORKLOADS = (
    Workload("9 KB, half editable", 4_500, 4_500, 3),
    Workload("3 KB, all editable", 0, 3_000, 3),
    Workload("30 KB, half editable, larger edits", 15_000, 15_000, 8),
)
READ_PRICE, WRITE_PRICE = 0.1, 1.25
# Providers cache prefixes of 1,024 tokens or more, and OpenAI in steps of 128. A token is about four characters.
SHORTEST, STEP = 4 * 1024, 4 * 128
DESCRIPTION = "Make these helper functions faster, and keep their results as they are."
OUR_ENTRY = "from skerry import Invalid\ndef evaluate(program, source):\n    return score(source)\n"
THEIR_ENTRY = "Invalid = ValueError\ndef evaluate(path):\n    return {'combined_score': score(open(path).read())}\n"


class Request(NamedTuple):
    text: str  # of all its messages
    breakpoints: Sequence[int] = ()


class Bill(NamedTuple):
    length: float
    repeated: float  # the share that repeats an earlier prompt's prefix
    any_prefix: float
    openai: float
    anthropic: float

    @classmethod
    def of(cls, requests: Sequence[Request]) -> "Bill":
        length, repeats = fmean(len(one.text) for one in requests), list(repeated_prefixes(requests))
        stepped = [repeat // STEP * STEP if repeat >= SHORTEST else 0 for repeat in repeats]
        bills = (length - (1 - READ_PRICE) * fmean(cached) for cached in (repeats, stepped))
        return cls(length, fmean(repeats) / length, *bills, fmean(marked_costs(requests)))

    def __str__(self) -> str:
        return (
            f"{self.length:,.0f} characters, {self.repeated:.1%} repeated. Bills: {self.any_prefix:,.0f} with any "
            f"prefix cached, {self.openai:,.0f} by OpenAI's rules, {self.anthropic:,.0f} by Anthropic's"
        )


def repeated_prefixes(requests: Sequence[Request]) -> Iterator[int]:
    """The longest start that each request shares with an earlier one, which is a neighbour in sorted order."""
    seen: list[str] = []
    for text, _ in requests:
        place = bisect(seen, text)
        yield max((shared_length(text, other) for other in seen[max(place - 1, 0) : place + 1]), default=0)
        seen.insert(place, text)


def marked_costs(requests: Sequence[Request]) -> Iterator[float]:
    """Text is read up to the last breakpoint that is cached, and written from there to the last of all."""
    cached: set[str] = set()
    for text, breakpoints in requests:
        prefixes = [text[:end] for end in breakpoints if end >= SHORTEST]
        read = max((len(prefix) for prefix in prefixes if prefix in cached), default=0)
        marked = max(map(len, prefixes), default=0)
        cached.update(prefixes)
        yield READ_PRICE * read + WRITE_PRICE * (marked - read) + len(text) - marked


def ours(workload: Workload, seed: int, folder: Path, endings: Counter[str]) -> list[Request]:
    model, breakpoints = Editor(workload, seed), {}

    def note(attempt: skerry.Attempt) -> None:
        prompt, (parent, *_) = attempt.proposal.prompt, attempt.proposal.parents
        breakpoints[prompt.user] = prompt.breakpoints
        endings[attempt.outcome if attempt.score is None else "gain" if attempt.score > parent.score else "loss"] += 1

    (problem := folder / "problem").mkdir()
    files = {
        "seed.py": workload.seed(),
        "evaluator.py": workload.evaluator(OUR_ENTRY),
        "problem.toml": f"description = {DESCRIPTION!r}",
    }
    for name, text in files.items():
        (problem / name).write_text(text)
    server = {"api_base": model.url, "model": "scripted"}
    skerry.run(problem, folder / "run", samples=SAMPLES, seed=seed, callbacks=[note], quiet=True, **server)
    return [Request(system + user, [len(system) + end for end in breakpoints[user]]) for system, user in model.requests]


def theirs(workload: Workload, seed: int, folder: Path, python: str) -> list[Request]:
    """OpenEvolve sets no breakpoints. Its limit on a program's length is lifted, or it would drop longer children."""
    model, config = Editor(workload, seed), {"max_iterations": SAMPLES, "random_seed": seed, "max_code_length": 200_000}
    model.run_openevolve(python, folder, workload.seed(), workload.evaluator(THEIR_ENTRY), config)
    return [Request("".join(messages)) for messages in model.requests]


def mean_bill(runs: Sequence[Sequence[Request]]) -> Bill:
    assert all(len(requests) == SAMPLES for requests in runs)
    bills = list(map(Bill.of, runs))
    print("    each run:", ", ".join(f"{bill.repeated:.1%} and {bill.any_prefix:,.0f}" for bill in bills))
    return Bill(*map(fmean, zip(*bills, strict=True)))


def measure(workload: Workload, python: str | None) -> None:
    print(f"{workload.name} ({len(workload.seed()):,} characters)")
    endings: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as place:
        folders = {seed: Path(tempfile.mkdtemp(dir=place)) for seed in SEEDS}
        bill = mean_bill([ours(workload, *run, endings) for run in folders.items()])
        print(f"  Skerry: {bill}")
        print("  Its attempts:", ", ".join(f"{name} {n / endings.total():.0%}" for name, n in endings.most_common()))
        if python:
            other = mean_bill([theirs(workload, *run, python) for run in folders.items()])
            ratios = ", ".join(f"{their / our:.1f}" for their, our in zip(other[2:], bill[2:], strict=True))
            print(f"  OpenEvolve: {other}\n  Its bills over Skerry's: {ratios}")


if __name__ == "__main__":
    for one in WORKLOADS:
        measure(one, sys.argv[1] if sys.argv[1:] else None)
