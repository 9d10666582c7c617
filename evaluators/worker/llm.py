"""An evaluator's `llm` argument. The coordinator asks the model, so that it alone meters the calls."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evolve.errors import Invalid, SkerryError
from skerry.evolve.types import Completion

Judge = Callable[[Sequence[str]], Awaitable[list[Completion]]]


class Questions(NamedTuple):
    """The prompts that a worker sends in the middle of a request. It is answered with their completions."""

    prompts: Sequence[str]


class JudgeFailure(Exception):
    """Carries the judge's exception, as its argument, past the code that handles a worker's own failures."""


class Llm:
    """`llm(prompt)` returns the model's reply. Given a list of prompts, it asks them at once and returns a list."""

    def __init__(self, coordinator: "Connection[Any, Any]", clock: ProgramClock, max_calls: int) -> None:
        self._coordinator, self._clock, self._max_calls = coordinator, clock, max_calls
        self._lock = threading.Lock()
        self.calls = 0

    def __call__(self, prompt: str | Sequence[str]) -> str | list[str]:
        prompts = list(prompt) if isinstance(prompt, list | tuple) else [prompt]
        if not all(isinstance(text, str) and text.strip() for text in prompts):
            raise TypeError(f"llm takes a text that is not empty, or a list of such texts, and not {prompt!r:.80}")
        with self._lock, self._clock.pause():
            self.calls += len(prompts)
            if self.calls > self._max_calls:
                raise Invalid(f"the evaluation sent more than {self._max_calls:,} prompts (judge.max_calls)")
            self._coordinator.send(Questions(list(map(str, prompts))))
            completions: list[Completion] = self._coordinator.recv()
        for completion in completions:
            if completion.provider_fault:
                raise SkerryError(f"The model gave no answer: {completion.provider_fault}")
        return completions[0].text if isinstance(prompt, str) else [completion.text for completion in completions]
