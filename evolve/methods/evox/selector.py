"""EvoX: when the search stalls, the model rewrites the strategy that selects parents."""

import json
import math
import re
from collections.abc import Sequence, Set
from dataclasses import replace
from random import Random
from statistics import median_high
from typing import Any

from skerry.evolve.code.fences import fenced
from skerry.evolve.code.first_program import first_program
from skerry.evolve.code.syntax import imported_modules
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import NoEdit
from skerry.evolve.method import LoopView, Method, Setup
from skerry.evolve.methods.evox.population import MODE, Draw, DrawnAhead
from skerry.evolve.methods.evox.prompts import MODES, UNIFORM, modes_question, rewrite_question
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices, Population, SearchView
from skerry.evolve.types import Attempt, Evaluation, Owner, Program

Strategy = dict[str, Any]
_MIN_WINDOW, _DRAWS, _KEPT, _OTHERS_SHOWN, _CHILDREN_KEPT, _FAULT_CHARACTERS = 8, 16, 16, 2, 256, 600
_LONE: dict[str, Any] = {"id": 0, "score": 0.0, "parent": None, "tries": 0, "length": 1, "metrics": {}}
_FAILING = _LONE | {"id": 7, "score": -1.0, "parent": 3, "metrics": {"error": "It timed out."}}
# A strategy must also handle a lone program, text among metrics, a parent that is gone, and a wish for no examples.
_TRIALS = [([_LONE], 2), ([_LONE, _FAILING], 0)]


class Selector(Method):
    """Runs the current strategy after each group, and hands its draws to the population.

    The latest strategy without a fault is the current one. The first stands for the islands' own rule, and is not run.
    """

    name = "selector"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings = setup.settings
        self._settings, self._description, self._sandbox = settings.selector, setup.problem.description, setup.sandbox
        self._window = settings.selector.window or max(_MIN_WINDOW, settings.samples // 10)
        if settings.epochs.objective != "fixed":  # A window opens after an epoch's first group, and must end within it.
            self._window = min(self._window, math.ceil(settings.epochs.samples / 2))
        self._seed, self._budget = settings.seed, settings.samples
        self._examples = 1 if settings.prompt.examples is None else settings.prompt.examples
        self.state = {"strategies": [_strategy(0, UNIFORM)], "modes": {}, "due": False}
        self.epoch_state = {"window": None, "children": [], "draws": [], "is_rated": False}

    @staticmethod
    def is_wanted(settings: Settings) -> bool:
        return settings.selector.enabled and settings.model != NO_MODEL

    @property
    def _current(self) -> Strategy:
        strategies: list[Strategy] = self.state["strategies"]
        return next(strategy for strategy in reversed(strategies) if not strategy["fault"])

    def wrap(self, inner: Population) -> Population:
        self._population = DrawnAhead(inner)
        return self._population

    def start(self, search: SearchView) -> None:
        if not self.epoch_state["is_rated"]:  # The strategies stay, but their merits were on another epoch's scale.
            self.epoch_state["is_rated"] = True
            for strategy in self.state["strategies"]:
                strategy.update(merit=0.0, windows=0, typical=None, to_beat=None)
        self._follow(search, self.epoch_state["draws"])

    def advise(self, context: PromptContext, choices: Choices) -> PromptContext:
        if context.broken or not (mode := choices.origin.picks.get(MODE)):
            return context
        return replace(context, notes=(*context.notes, self.state["modes"].get(mode, MODES[mode])))

    def on_rejection(self, ids: Set[int]) -> None:
        self.epoch_state |= {"window": None, "children": [], "draws": []}

    def on_group_end(self, group: Sequence[Attempt], children: Sequence[Program], gains: Set[int]) -> None:
        self.epoch_state["children"] = [*self.epoch_state["children"], *(child.fitness for child in children)][
            -_CHILDREN_KEPT:
        ]

    async def consult(self, loop: LoopView) -> None:
        if not loop.best:
            return
        if not self.epoch_state["window"]:
            self._open_window(loop)
        elif loop.samples - self.epoch_state["window"]["samples"] >= self._window:
            self._judge(loop, loop.best.fitness)
        if loop.samples >= self._budget:  # Nothing more is selected, so a rewrite waits for a resume.
            return
        if self.state["due"]:
            await self._rewrite(loop)
            self.state["due"] = False
            self._open_window(loop)
        await self._refill(loop)

    def _open_window(self, loop: LoopView) -> None:
        window = loop.best and {"samples": loop.samples, "best": loop.best.fitness}
        self.epoch_state |= {"window": window, "children": []}

    def _judge(self, loop: LoopView, best: float) -> None:
        """A strategy is worse if its first window stalls, with weaker children than the window before it had."""
        strategy, start = self._current, self.epoch_state["window"]["best"]
        typical = median_high(self.epoch_state["children"]) if self.epoch_state["children"] else None
        stalled, to_beat = best - start <= self._settings.gain * abs(start), strategy.pop("to_beat", None)
        merit = merit_of(start, best, loop.samples - self.epoch_state["window"]["samples"])
        strategy["windows"] += 1
        strategy["merit"] += (merit - strategy["merit"]) / strategy["windows"]
        strategy["typical"] = typical
        if stalled and to_beat is not None and (typical is None or typical < to_beat):
            self._withdraw(loop, "it led to worse programs")
        else:
            self.state["due"] = stalled
            self._open_window(loop)

    def _withdraw(self, loop: LoopView, fault: str) -> None:
        """The strategy before it takes over. The programs that it led to stay."""
        strategy = self._current
        strategy["fault"] = fault[-_FAULT_CHARACTERS:]
        self._say(loop, f"Selection rule {strategy['number']} is withdrawn, because {strategy['fault']}")
        self._open_window(loop)

    async def _refill(self, loop: LoopView) -> None:
        while self._current["number"]:
            result = await self._run(self._current["source"], loop)
            if result.solution:
                self._follow(loop.search, json.loads(result.solution))
                return
            if result.owner is Owner.MACHINE:  # The old draws serve until the next group.
                return
            self._withdraw(loop, f"it failed: {result.feedback}")
        self._follow(loop.search, [])

    def _follow(self, search: SearchView, draws: Sequence[Sequence[Any]]) -> None:
        self.epoch_state["draws"] = draws
        self._population.follow([[Draw(*draw) for draw in island] for island in draws if search.best])

    async def _run(self, source: str, loop: LoopView, trials: Sequence[object] = ()) -> Evaluation:
        populations = [(programs, self._examples) for programs in self._population.census()]
        start = {"populations": [*populations, *trials], "draws": math.ceil(_DRAWS / len(populations))}
        seed = Random(f"{self._seed}/selector/{loop.samples}").getrandbits(31)
        return await self._sandbox.evaluate(source, start=json.dumps(start), seed=seed)

    async def _rewrite(self, loop: LoopView) -> None:
        """Adopt the first answer that passes validation. Each later request shows what was wrong with the last."""
        (stable, question), rejected, fault = self._question(loop), "", ""
        for _ in range(self._settings.tries):
            try:
                answer = await loop.ask(stable, question + rejected)
                source = _with_imports(first_program(answer, main="strategy.py"))
            except NoEdit as error:
                rejected = f"\n\nYour last answer was rejected: {(fault := str(error))}."
                continue
            if (result := await self._run(source, loop, _TRIALS)).solution:
                await self._adopt(source, loop)
                return
            fault = result.feedback[-_FAULT_CHARACTERS:]
            rejected = f"\n\nYour last answer was rejected:\n{fenced(source, 'python')}\n{fault}"
        loop.search.say_once("selector", f"The model wrote no valid selection rule, so none changes: {fault}")

    def _question(self, loop: LoopView) -> tuple[str, str]:
        strategies, rng = self.state["strategies"], Random(f"{self._seed}/rewrite/{loop.samples}")
        parent = max((one for one in reversed(strategies) if not one["fault"]), key=lambda one: one["merit"])
        others = [one for one in strategies if one is not parent]
        programs = [program for island in self._population.census() for program in island]
        shown = rng.sample(others, min(_OTHERS_SHOWN, len(others)))
        return rewrite_question(self._description, parent, shown, programs)

    async def _adopt(self, source: str, loop: LoopView) -> None:
        if not self.state["modes"]:
            self.state["modes"] = MODES | _modes_in(await loop.ask(modes_question(self._description)))
        first, *later = self.state["strategies"]
        new = _strategy(1 + self.state["strategies"][-1]["number"], source) | {"to_beat": self._current["typical"]}
        if len(later) == _KEPT:
            later.remove(min(later[:-1], key=lambda one: (not one["fault"], one["merit"])))
        self.state["strategies"] = [first, *later, new]
        self._say(loop, f"The search has stalled, so the model wrote selection rule {new['number']}.")

    @staticmethod
    def _say(loop: LoopView, message: str) -> None:
        loop.search.say_once(message, message)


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
