"""Runs that a test writes straight into the store, so that it decides every attempt and when it arrives."""

import json
from contextlib import contextmanager
from random import Random

from skerry.evolve.store.record import ProblemRecord
from skerry.evolve.store.schema import COMPARISON
from skerry.evolve.store.writer import writing
from skerry.evolve.types import Attempt, Completion, Direction, Evaluation, Outcome, Program, Prompt, Proposal
from support.tools import SEED


def traceback(message):
    return f'Traceback (most recent call last):\n  File "program.py", line 3, in value\n    return x\n{message}'


class WrittenRun:
    def __init__(self, store, seed):
        self.store, self.last, self.best = store, 0, seed
        self.programs = {0: seed}

    def add(self, score=None, *, error="", parent=None, model="scripted", comment="", prefill="", **result):
        """Add a child of the best program, or of `parent`. It fails with the `error` unless it has a score."""
        id = self.last = self.last + 1
        parent = self.best if parent is None else self.programs[parent]
        prompt = Prompt("You write programs.", f"Improve it.\n{parent.source}", prefill)
        proposal = Proposal("rewrite", id % 3, (parent,), prompt, model, number=id)
        source = SEED.replace("return 0", f"return {score}  # child {id} {comment}")
        result = {
            "outcome": Outcome.ERROR if score is None else Outcome.OK,
            "feedback": error and traceback(error),
        } | result
        evaluation = Evaluation(score=score, signature=str(score), **result)
        attempt = Attempt(id, proposal, Completion(f"Try this.\n{source}"), source, str(id), evaluation)
        self.store.add_attempts([attempt])
        if program := attempt.program(self.store.direction):
            self.programs[id] = program
            self.best = max(self.best, program, key=lambda one: one.fitness)
        return id

    def add_until(self, last, scores):
        """Fill the run up to an id. The attempts in `scores` get those, and the others the seed's score."""
        while self.last < last:
            self.add(scores.get(self.last + 1, self.programs[0].score))


@contextmanager
def written_run(folder, *, problem="toy", direction="maximize", seed_score=0.0, **settings):
    """A run that is live inside the block, and has finished after it."""
    record = ProblemRecord(problem, Direction(direction), "program.py", digest={"evaluator": problem})
    with writing(folder, goal := Direction(direction)) as store:
        store.begin(record, [(SEED, "0", Evaluation(Outcome.OK, seed_score, signature="seed"))])
        store.record.settings = {"samples": None, **settings}
        yield (run := WrittenRun(store, Program(0, SEED, seed_score, goal.fitness(seed_score), "seed")))
        store.record.settings = {"samples": run.last, **settings}
        store.record.stopped = "samples"


def write_long_run(folder):
    """6,000 attempts whose programs are too many for a report. 501 divide by zero, and 600 have a KeyError.

    Each has a prompt and a reply, and 12 more fail in rarer ways.
    """
    rng = Random(0)
    errors = ["ZeroDivisionError: division by zero"] * 501 + [f"KeyError: {key}" for key in range(600)]
    errors += [f"{name}: rare" for name in ("OSError", "TypeError", "MemoryError")] * 4
    failures = dict(zip(rng.sample(range(1, 6001), len(errors)), errors, strict=True))
    with written_run(folder) as run:
        for id in range(1, 6001):
            score = None if id in failures else rng.random() * id
            parent = rng.choice(list(run.programs)[-200:])
            run.add(score, error=failures.get(id, ""), parent=parent, comment=rng.randbytes(600).hex())
    return folder


def write_plan(folder, arms, seeds, problems=()):
    folder.mkdir(parents=True)
    plan = {"arms": {arm: {} for arm in arms}, "order": arms, "seeds": list(seeds), "problems": list(problems)}
    (folder / COMPARISON).write_text(json.dumps(plan))
    return folder
