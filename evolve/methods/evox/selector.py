"""EvoX: when the search stalls, the model rewrites the strategy that selects parents."""

import json
import math
import re
from collections.abc import Sequence, Set
from dataclasses import replace
from random import Random
from statistics import median_high
from typing import Any, Protocol

from skerry.evolve.advisors.base import Advisor, AdvisorContext
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.first_program import first_program
from skerry.evolve.code.syntax import imported_modules
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import NoEdit
from skerry.evolve.methods.evox.prompts import MODES, UNIFORM, modes_question, rewrite_question
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices, Draw, SearchView
from skerry.evolve.types import Attempt, Evaluation, Owner, Program

Strategy = dict[str, Any]
_MIN_WINDOW, _DRAWS, _KEPT, _OTHERS_SHOWN, _CHILDREN_KEPT, _FAULT_CHARACTERS = 8, 16, 16, 2, 256, 600
_LONE: dict[str, Any] = {"id": 0, "score": 0.0, "parent": None, "tries": 0, "length": 1, "metrics": {}}
_FAILING = _LONE | {"id": 7, "score": -1.0, "parent": 3, "metrics": {"error": "It timed out."}}
# A strategy must also handle a lone program, text among metrics, a parent that is gone, and a wish for no examples.
_TRIALS = [([_LONE], 2), ([_LONE, _FAILING], 0)]


class Sandbox(Protocol):
    """Runs a strategy on the populations in `start`, and gives their checked draws as the solution."""

    async def evaluate(self, source: str, *, start: str | None, seed: int) -> Evaluation:
        """The draws, or the reason why there are none."""


class Selector(Advisor):
    """Runs the current strategy after each group, and hands its draws to the population.

    The latest strategy without a fault is the current one. The first stands for the islands' own rule, and is not run.
    """

    name = "selector"

    def __init__(self, settings: Settings, description: str, sandbox: Sandbox) -> None:
        self._settings, self._description, self._sandbox = settings.selector, description, sandbox
        self._window = settings.selector.window or max(_MIN_WINDOW, settings.samples // 10)
        if settings.epochs.objective != "fixed":  # A window opens after an epoch's first group, and must end within it.
            self._window = min(self._window, math.ceil(settings.epochs.samples / 2))
        self._seed, self._budget = settings.seed, settings.samples
        self._examples = 1 if settings.prompt.examples is None else settings.prompt.examples
        self.state = {"strategies": [_strategy(0, UNIFORM)], "draws": [], "modes": {}}
        self.state |= {"window": None, "children": [], "due": False}

    @property
    def _current(self) -> Strategy:
        strategies: list[Strategy] = self.state["strategies"]
        return next(strategy for strategy in reversed(strategies) if not strategy["fault"])

    def start(self, search: SearchView) -> None:
        self._follow(search, self.state["draws"])

    def advise(self, brief: PromptContext, choices: Choices) -> PromptContext:
        if brief.broken or not (mode := choices.made.get("mode")):
            return brief
        return replace(brief, notes=(*brief.notes, self.state["modes"].get(mode, MODES[mode])))

    def forget_scores(self) -> None:
        self.state |= {"window": None, "children": [], "draws": []}
        for strategy in self.state["strategies"]:
            strategy.update(merit=0.0, windows=0, typical=None, to_beat=None)

    def forget_withdrawn(self, ids: Set[int]) -> None:
        self.state |= {"window": None, "children": [], "draws": []}

    def observe(self, group: Sequence[Attempt], children: Sequence[Program], gains: Set[int]) -> None:
        self.state["children"] = [*self.state["children"], *(child.fitness for child in children)][-_CHILDREN_KEPT:]

    async def consult(self, context: AdvisorContext) -> None:
        if not context.best:
            return
        if not self.state["window"]:
            self._open_window(context)
        elif context.samples - self.state["window"]["samples"] >= self._window:
            self._judge(context, context.best.fitness)
        if context.samples >= self._budget:  # Nothing more is selected, so a rewrite waits for a resume.
            return
        if self.state["due"]:
            await self._rewrite(context)
            self.state["due"] = False
            self._open_window(context)
        await self._refill(context)

    def _open_window(self, context: AdvisorContext) -> None:
        window = context.best and {"samples": context.samples, "best": context.best.fitness}
        self.state |= {"window": window, "children": []}

    def _judge(self, context: AdvisorContext, best: float) -> None:
        """A strategy is worse if its first window stalls, with weaker children than the window before it had."""
        strategy, start = self._current, self.state["window"]["best"]
        typical = median_high(self.state["children"]) if self.state["children"] else None
        stalled, to_beat = best - start <= self._settings.gain * abs(start), strategy.pop("to_beat", None)
        merit = merit_of(start, best, context.samples - self.state["window"]["samples"])
        strategy["windows"] += 1
        strategy["merit"] += (merit - strategy["merit"]) / strategy["windows"]
        strategy["typical"] = typical
        if stalled and to_beat is not None and (typical is None or typical < to_beat):
            self._withdraw(context, "it led to worse programs")
        else:
            self.state["due"] = stalled
            self._open_window(context)

    def _withdraw(self, context: AdvisorContext, fault: str) -> None:
        """The strategy before it takes over. The programs that it led to stay."""
        strategy = self._current
        strategy["fault"] = fault[-_FAULT_CHARACTERS:]
        self._say(context, f"Selection strategy {strategy['number']} is withdrawn, because {strategy['fault']}")
        self._open_window(context)

    async def _refill(self, context: AdvisorContext) -> None:
        while self._current["number"]:
            result = await self._run(self._current["source"], context)
            if result.solution:
                self._follow(context.search, json.loads(result.solution))
                return
            if result.owner is Owner.MACHINE:  # The old draws serve until the next group.
                return
            self._withdraw(context, f"it failed: {result.feedback}")
        self._follow(context.search, [])

    def _follow(self, search: SearchView, draws: Sequence[Sequence[Any]]) -> None:
        self.state["draws"] = draws
        search.population.follow([[Draw(*draw) for draw in island] for island in draws if search.best])

    async def _run(self, source: str, context: AdvisorContext, trials: Sequence[object] = ()) -> Evaluation:
        populations = [(programs, self._examples) for programs in context.search.population.census()]
        start = {"populations": [*populations, *trials], "draws": math.ceil(_DRAWS / len(populations))}
        seed = Random(f"{self._seed}/selector/{context.samples}").getrandbits(31)
        return await self._sandbox.evaluate(source, start=json.dumps(start), seed=seed)

    async def _rewrite(self, context: AdvisorContext) -> None:
        """Adopt the first answer that passes validation. Each later request shows what was wrong with the last."""
        (stable, question), rejected, fault = self._question(context), "", ""
        for _ in range(self._settings.tries):
            try:
                answer = await context.ask(stable, question + rejected)
                source = _with_imports(first_program(answer, main="strategy.py"))
            except NoEdit as error:
                rejected = f"\n\nYour last answer was rejected: {(fault := str(error))}."
                continue
            if (result := await self._run(source, context, _TRIALS)).solution:
                await self._adopt(source, context)
                return
            fault = result.feedback[-_FAULT_CHARACTERS:]
            rejected = f"\n\nYour last answer was rejected:\n{fenced(source, 'python')}\n{fault}"
        context.search.say_once("selector", f"The model wrote no valid selection strategy, so none changes: {fault}")

    def _question(self, context: AdvisorContext) -> tuple[str, str]:
        strategies, rng = self.state["strategies"], Random(f"{self._seed}/rewrite/{context.samples}")
        parent = max((one for one in reversed(strategies) if not one["fault"]), key=lambda one: one["merit"])
        others = [one for one in strategies if one is not parent]
        programs = [program for island in context.search.population.census() for program in island]
        shown = rng.sample(others, min(_OTHERS_SHOWN, len(others)))
        return rewrite_question(self._description, parent, shown, programs)

    async def _adopt(self, source: str, context: AdvisorContext) -> None:
        if not self.state["modes"]:
            self.state["modes"] = MODES | _modes_in(await context.ask(modes_question(self._description)))
        first, *later = self.state["strategies"]
        new = _strategy(1 + self.state["strategies"][-1]["number"], source) | {"to_beat": self._current["typical"]}
        if len(later) == _KEPT:
            later.remove(min(later[:-1], key=lambda one: (not one["fault"], one["merit"])))
        self.state["strategies"] = [first, *later, new]
        self._say(context, f"The search has stalled, so the model wrote selection strategy {new['number']}.")

    @staticmethod
    def _say(context: AdvisorContext, message: str) -> None:
        context.search.say_once(message, message)


def merit_of(start: float, end: float, samples: int) -> float:
    """EvoX's J for a window in which the best fitness went from `start` to `end`. Late gains count for more."""
    return (end - start) * (1 + math.log1p(max(0.0, start))) / math.sqrt(samples)


def _strategy(number: int, source: str) -> Strategy:
    return {"number": number, "source": source, "merit": 0.0, "windows": 0, "typical": None, "fault": ""}


def _with_imports(source: str) -> str:
    """The request says that a strategy may use these modules, and models take that to need no import."""
    missing = sorted(set(re.findall(r"\b(math|random)\.", source)) - imported_modules(source))
    return "".join(f"import {name}\n" for name in missing) + source


def _modes_in(answer: str) -> dict[str, str]:
    found = re.findall(r"(?im)^[\W\d]*(refine|diverge)\W*:\W*(\w.{10,300})", answer)
    return {mode.lower(): text.strip() for mode, text in found if mode.lower() in MODES}
