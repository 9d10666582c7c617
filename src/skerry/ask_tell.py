"""`skerry.Search`: a run whose replies come from the caller."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from anyio.from_thread import start_blocking_portal

from skerry.engine.job import Job, make_job
from skerry.engine.resume import store_settings
from skerry.engine.session import open_session
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.absent import absent_ensemble
from skerry.evolve.models.answers import completion_of
from skerry.evolve.operators.mixture import ModelMixture
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Weights
from skerry.evolve.search.progress import Observer
from skerry.evolve.system.files import PathName, storable
from skerry.evolve.types import Attempt, Program, Proposal
from skerry.results import Run

T = TypeVar("T")
_MODEL = "caller"


@dataclass(frozen=True)
class Request:
    """What a model should be asked. `Search.ask` makes one.

    Attributes:
        messages: The prompt, as the messages of a chat API.
        parents: The programs that the prompt is about. The reply edits the first. There are none while a
            problem without a seed has no program that scores.
    """

    messages: list[dict[str, str]]
    parents: list[Program]
    _operator: ModelMixture = field(repr=False)
    _proposal: Proposal = field(repr=False)


class Search:
    """A run that you drive: `ask` for a prompt, get a reply in any way that you like, and `tell` it.

    It has the store, the sandbox and the islands of `skerry.run`, and loads no model. It has no budget and no stop
    rule. Its methods may be called from several threads at once, and in a running event loop.

    Args:
        problem: A Problem, a problem's folder, or the name of a built-in one.
        out: The run's folder, which is resumed if it holds a run. The default is `runs/` and the problem's name.
        config: A Settings, or a TOML file of settings.
        rescore: Score the stored programs again, after a change to the problem.
        **settings: Any setting, such as `workers=4`.

    Example:
        >>> with skerry.Search("formula") as search:  # doctest: +SKIP
        ...     request = search.ask()
        ...     print(search.tell(request, my_model(request.messages)).score)
    """

    def __init__(
        self,
        problem: Problem | PathName,
        out: PathName | None = None,
        *,
        config: Settings | PathName | None = None,
        rescore: bool = False,
        **settings: Any,
    ) -> None:
        if callable(settings.get("model")):
            raise InputError("A Search asks no model. Call yours between `ask` and `tell`, or give it to skerry.run.")
        job = make_job(problem, out, config, settings, rescore=rescore)
        self._folder, self._is_open = job.folder.absolute(), True
        with ExitStack() as stack:
            # The coordinator has an event loop and a thread of its own, since the caller's loop may be running.
            self._portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(self._portal.wrap_async_context_manager(self._opened(job)))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Export the best programs, stop the sandbox, and unlock the folder."""
        self._is_open = False
        self._stack.close()

    def ask(self) -> Request:
        """Choose parents, and make the prompt that asks for a child of theirs.

        Returns:
            A new Request. Several may be open at once, and one that is never told costs nothing.
        """

        async def propose() -> Request:
            await self._coordinator.steering.read_inbox()
            operator, proposal = self._coordinator.proposer.propose(1)
            assert isinstance(operator, ModelMixture)
            return Request(proposal.prompt.messages, list(proposal.parents), operator, proposal)

        return self._call(propose)

    def tell(self, request: Request, text: str) -> Attempt:
        """Apply a reply to a request's parent, and wait for the child's score.

        Args:
            request: A Request that `ask` gave. It may be told any number of replies.
            text: The model's reply, which holds a diff or a rewrite.

        Returns:
            The stored Attempt, whatever its outcome.
        """
        if not isinstance(request, Request) or request._operator not in self._operators:
            raise InputError("`tell` takes a request that this Search gave from `ask`, and then the reply's text.")
        _require_text(text, "A reply")
        proposal = request._proposal
        child = request._operator.by_model[_MODEL].child_of(proposal, completion_of(proposal.prompt, text))
        return self._call(lambda: self._coordinator.take(proposal, child))

    def add(self, source: str) -> Attempt:
        """Score a program of your own, and let it become a parent. It does not count as a sample.

        Args:
            source: The program's whole text, which must keep the seed's frozen text.

        Returns:
            The stored Attempt, whose operator is `added`.
        """
        _require_text(source, "A program")

        async def take() -> Attempt:
            return await self._coordinator.take(*self._coordinator.steering.child_of(storable(source)))

        return self._call(take)

    def best(self, k: int = 1) -> list[Program]:
        """Read the best programs so far.

        Args:
            k: The most programs to return.

        Returns:
            The Programs, the best first.
        """
        return Run(self._folder).best(k)

    def _call(self, work: Callable[[], Awaitable[T]]) -> T:
        if not self._is_open:
            raise InputError(f"This Search is closed. Make another on {self._folder} to go on.")
        return self._portal.call(work)

    @asynccontextmanager
    async def _opened(self, job: Job) -> AsyncIterator[None]:
        async with open_session(job, Observer()) as session:
            ensemble = absent_ensemble(job.settings, _MODEL, session.pool.size + 1)
            self._operators: Weights = dict(session.operator_mix(ensemble).prompted.items())
            if not self._operators:
                raise InputError(
                    "There is nothing to ask. Set prompt.diff, prompt.rewrite or prompt.crossover above 0."
                )
            store_settings(job, session.store, session.observer)
            self._coordinator = session.build(ensemble, self._operators)
            await self._coordinator.start()
            yield
            await session.finish("closed")


def _require_text(value: object, what: str) -> None:
    if not isinstance(value, str):
        raise InputError(f"{what} must be text, not {value!r:.80}.")
