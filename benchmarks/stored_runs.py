"""Runs of any length, written straight through the store. Each stored score is the one that the evaluator would give.

A program adds up its weights. An edit draws one of them again, and may also replace a function that nothing calls.
"""

import json
import re
import shutil
import sqlite3
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import NamedTuple

from loopback import Loopback, trivial_problem
from workloads import functions, prose

from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.store.schema import DATABASE
from skerry.evolve.store.summaries import attempt_details
from skerry.evolve.store.writer import Store, writing
from skerry.evolve.types import COPY_OF, Attempt, Completion, Direction, Evaluation, Outcome, Program, Prompt, Proposal
from skerry.evolve.usage import Usage

_ISLANDS, _GROUP, _RECENT, _WEIGHTS = 4, 4, 200, 16
_OPERATORS = {"diff": 6, "rewrite": 3, "crossover": 1}
_OUTCOMES = {"ok": 65, "error": 12, "duplicate": 10, "no_edit": 6, "invalid": 3, "timeout": 2, "truncated": 2}
_WEIGHT = re.compile(r"(?<=def weight_\d\d\(\):\n    return )[\d.]+|(?<=def value\(\):\n    return )[\d.]+")


class Shape:
    """Programs of about `size` characters, as tuples of their parts. With 0, one line can change."""

    def __init__(self, size: int) -> None:
        self._functions = [text for text in islice(functions(), 200) if not re.search(r"\w: ", text.split("\n")[0])]
        parts = ["def value():\n    return 0.0\n"]
        if size:
            names = [f"weight_{number:02}()" for number in range(_WEIGHTS)]
            parts = [f"def {name}:\n    return 0.0\n\n\n" for name in names]
            parts.append(f"def value():\n    return {' + '.join(names)}\n")
            while sum(map(len, parts)) < size:
                parts.insert(2 * (len(parts) - _WEIGHTS - 1) % len(parts), self._functions[len(parts)])
        self.seed = tuple(parts)
        self._weights = [index for index, part in enumerate(parts) if _WEIGHT.search(part)]
        self._unused = [index for index in range(len(parts) - 1) if index not in self._weights]

    def source(self, parts: tuple[str, ...]) -> str:
        return f"# EVOLVE-BLOCK-START\n{''.join(parts)}# EVOLVE-BLOCK-END\n"

    def score(self, parts: tuple[str, ...]) -> float:
        total = 0.0
        for index in self._weights:  # From Python 3.12 on, `sum` rounds otherwise than `+` does.
            total += float(_WEIGHT.findall(parts[index])[0])
        return total

    def edited(self, parts: tuple[str, ...], rng: Random) -> tuple[str, ...]:
        child, index = list(parts), rng.choice(self._weights)
        child[index] = _WEIGHT.sub(f"{rng.random():.12f}", parts[index])
        if self._unused and rng.random() < 0.2:
            index = rng.choice(self._unused)
            child[index] = min(rng.sample(self._functions, 8), key=lambda text: abs(len(text) - len(self.seed[index])))
        return tuple(child)

    def reply(self, rng: Random) -> str:
        """A rewrite, which fits any parent."""
        return f"{prose(rng, 600)}\n\n```python\n{self.source(self.edited(self.seed, rng))}```"


class _Member(NamedTuple):
    program: Program
    parts: tuple[str, ...]


def build(folder: Path, shape: Shape, attempts: int) -> None:
    """Write `problem`, `run`, and the same run in `format-2`. The first samples are real, and lend their prompt."""
    folder.mkdir(parents=True)
    problem, out = trivial_problem(folder / "problem", shape.source(shape.seed)), folder / "run"
    subprocess.run(Loopback(reply=shape.reply).command(problem, out, "--samples", 1), check=True, capture_output=True)
    with writing(out, Direction.MAXIMIZE) as store, store.transaction():
        for group in _groups(store, shape, attempts):
            store.add_attempts(group)
        store.set_usage("scripted", Usage(attempts, 3000 * attempts, 500 * attempts))
        store.record.settings = {**store.record.settings, "samples": attempts}
    _as_format_2(shutil.copytree(out, folder / "format-2"))


def _groups(store: Store, shape: Shape, attempts: int) -> Iterator[list[Attempt]]:
    """Each island favours its best program and the better of its latest, so lines of descent grow long."""
    rng, first, seed = Random(0), attempt_details(store, 1), store.seed()
    assert first and seed
    recent = [deque([_Member(seed, shape.seed)], _RECENT) for _ in range(_ISLANDS)]
    best = [members[0] for members in recent]
    for number, start in zip(count(100), range(2, attempts + 1, _GROUP), strict=False):
        island, (operator,) = number % _ISLANDS, rng.choices(list(_OPERATORS), list(_OPERATORS.values()))
        parent, other = (max(rng.choices(recent[island], k=3), key=lambda one: one.program.score) for _ in range(2))
        parent = best[island] if rng.random() < 0.3 else parent
        parents = (parent.program, other.program) if operator == "crossover" else (parent.program,)
        user = first["prompt"].replace(seed.source, parent.program.source)
        prompt = Prompt(first["system"], f"{prose(rng, 400)}\n\n```python\n{other.program.source}```\n\n{user}")
        proposal, group = Proposal(operator, island, parents, prompt, "scripted", _GROUP, number=number), []
        for id in range(start, min(start + _GROUP, attempts + 1)):
            parts = shape.edited(parent.parts, rng)
            group.append(attempt := _attempt(id, proposal, shape, parent.parts, parts, rng))
            if program := attempt.program(Direction.MAXIMIZE):
                recent[island].append(member := _Member(program, parts))
                best[island] = max(best[island], member, key=lambda one: one.program.score)
        yield group


def _attempt(
    id: int, proposal: Proposal, shape: Shape, before: tuple[str, ...], parts: tuple[str, ...], rng: Random
) -> Attempt:
    source, outcome = shape.source(parts), Outcome(*rng.choices(list(_OUTCOMES), list(_OUTCOMES.values())))
    code = f"```python\n{source}```"
    if proposal.operator == "diff":
        changed = [(old, new) for old, new in zip(before, parts, strict=True) if old != new]
        code = "\n".join(f"<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE" for old, new in changed)
    text = f"{prose(rng, rng.randrange(200, 1400))}\n\n{code}"
    reply = Completion(text, input_tokens=proposal.prompt.characters // 4, output_tokens=len(text) // 4, seconds=2.0)
    if outcome is Outcome.DUPLICATE:
        parent = proposal.parents[0]
        return Attempt(
            id, proposal, reply, parent.source, None, Evaluation(outcome, feedback=f"the same {COPY_OF}{parent.id}")
        )
    if outcome in (Outcome.NO_EDIT, Outcome.TRUNCATED):
        return Attempt(id, proposal, reply, None, None, Evaluation(outcome, feedback="the reply holds no program"))
    if outcome is Outcome.OK:
        result = Evaluation(outcome, score := shape.score(parts), signature=f"{hash(score):016x}", seconds=0.01)
    else:
        place = f'  File "program.py", line {rng.randrange(1, 300)}, in value'
        feedback = f"Traceback (most recent call last):\n{place}\nValueError: {prose(rng, 80)}"
        result = Evaluation(outcome, feedback=feedback, seconds=0.01)
    return Attempt(id, proposal, reply, source, fingerprint(source, "program.py"), result)


def _as_format_2(run: Path) -> None:
    """Keep only the columns, indexes and record of format 2, which the tests' stored run has."""
    model = Path(__file__).parents[1] / "tests/stored/data-format-2" / DATABASE
    with closing(sqlite3.connect(f"{model.as_uri()}?immutable=1", uri=True)) as old:
        indexes = dict(old.execute("SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"))
    with closing(sqlite3.connect(run / DATABASE)) as db, db:
        for name, sql in db.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"
        ).fetchall():
            if indexes.get(name) == sql:
                del indexes[name]
            else:
                db.execute(f"DROP INDEX {name}")
        for sql in indexes.values():
            db.execute(sql)
        (problem,) = db.execute("SELECT value FROM meta WHERE key = 'problem'").fetchone()
        record = json.loads(problem)
        record["digest"] = {part: record["digest"][part] for part in ("seed", "direction", "parameters")}
        db.execute("UPDATE meta SET value = ? WHERE key = 'problem'", [json.dumps(record)])
        db.execute("DELETE FROM meta WHERE key = 'identity'")
        db.execute("ALTER TABLE usage DROP COLUMN cached_tokens")
        db.execute("PRAGMA user_version = 2")
