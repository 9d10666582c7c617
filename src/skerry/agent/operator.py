"""The `agent` operator: the user's own command makes the child."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from skerry.agent.notes import Notes
from skerry.agent.process import agent_process
from skerry.agent.session import Session
from skerry.agent.texts import instructions
from skerry.agent.workspace import TASK
from skerry.evaluators.repository.listing import snapshot_of
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evolve.code.blocks import split_files
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.ensemble import Context
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.prompting.brief import Brief
from skerry.evolve.protocols import Choices, Group, SearchView
from skerry.evolve.store.epochs import current_epoch
from skerry.evolve.store.operators import operator_tallies
from skerry.evolve.types import Prompt, Proposal, Usage

# The run stops after this many sessions in a row without a program: the first if the last one failed, else the second.
_MAX_FAILED, _MAX_IDLE = 5, 20


class AgentOperator:
    """Gives each group to one session of the command. Every program that the session has scored is a sample."""

    name = "agent"

    def __init__(self, parts: OperatorParts, costs: CostTracker, repository: Path | None) -> None:
        self._parts, self._costs, self._repository = parts, costs, repository
        self._settings, self._notes = parts.settings.agent, Notes(parts.store)
        self.size = self._settings.evaluations + 1
        self._without_program, self._has_worked, self._last_ending = 0, False, ""

    def propose(self, search: SearchView, choices: Choices) -> Proposal:
        self._notes.drop(search.rejections.is_quoted_in)
        island, parents, _ = search.population.select(choices, 1, 0)
        briefing = self._parts.briefing
        weak = search.population.weakest_cases(parents[0], briefing.settings.cases, choices.rng) if parents else ()
        brief = Brief(island, parents, weak_cases=weak, best=search.best, hints=tuple(search.hints), frozen_text=False)
        source = brief.current.source
        files, epoch = list(split_files(source, briefing.filename)), current_epoch(self._parts.store)
        how = instructions(self._settings, source, files, has_epochs=epoch.number > 1)
        task = briefing.prompts.render("agent", brief, instruction=how).user
        return Proposal(self.name, island, tuple(parents), Prompt(user=f"{task}\n"))

    async def generate(self, proposal: Proposal, group: Group) -> None:
        async with (
            self._costs.reserving(self.name, lambda: self._settings.cost or 0) as bill,
            agent_process() as process,
        ):
            session = Session(self._parts, self._notes, proposal, group, process)
            reply = await session.run(self._repository)
            bill.usage = Usage(calls=1, cost=reply.cost, seconds=reply.seconds)
            self._without_program = 0 if await session.hand_in(reply) else self._without_program + 1
        self._has_worked |= session.status == 0 or not self._without_program
        self._last_ending = session.ending
        if self._without_program >= (_MAX_IDLE if session.status == 0 else _MAX_FAILED):
            raise SkerryError(self._complaint(f"made no program {self._without_program} times in a row"))

    @contextmanager
    def watched(self, say: Callable[[str], None]) -> Iterator[Self]:
        """A run can end before its failures make a streak. If no attempt of it has scored, that is an error too."""
        yield self
        if self._without_program and not self._has_worked:
            complaint = self._complaint("failed in every session")
            if not any(tally["valid"] for tally in operator_tallies(self._parts.store).values()):
                raise SkerryError(complaint)
            say(complaint)

    def _complaint(self, fault: str) -> str:
        return (
            f"agent.command {fault}. The last time, {self._last_ending}\n"
            "It runs in a scratch folder, so it must name files of yours by absolute paths. Mend it, then resume."
        )


def open_agent(parts: OperatorParts, context: Context) -> AgentOperator | None:
    """The run's agent, if it has one. The context's stack removes the copy of a repository that sessions start from."""
    problem, settings, repository = parts.problem, parts.settings.agent, None
    if not settings.command or settings.share == 0:
        return None
    if any(TASK in split_files(seed, problem.filename) for seed in problem.seeds):
        raise InputError(f"An agent reads its task in {TASK}, so no file of the program can have that name.")
    context.say("The agent's command runs outside the sandbox, with your files, keys and network.")
    if isinstance(problem, RepositoryProblem):
        if problem.disk_bytes > settings.repository_mb * 10**6:
            context.say("The repository is larger than agent.repository_mb, so an agent gets only the editable files.")
        elif problem.folder == problem.table.path and (problem.table.path / "evaluator.py").exists():
            context.say("The evaluator's files lie among the repository's, so an agent gets only the editable files.")
        else:
            repository = context.stack.enter_context(snapshot_of(problem.table.path, problem.listing))
    return context.stack.enter_context(AgentOperator(parts, context.costs, repository).watched(context.say))
