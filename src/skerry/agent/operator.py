"""The `agent` operator: the user's own command makes the child."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from skerry.agent.access import Rules
from skerry.agent.confinement import Layer
from skerry.agent.notes import Notes
from skerry.agent.policy import Policy
from skerry.agent.probe import proven_layer
from skerry.agent.process import agent_process
from skerry.agent.session import Session, Yield
from skerry.agent.texts import instructions
from skerry.agent.workspace import TASK
from skerry.evaluators.repository.listing import snapshot_of
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evolve.code.blocks import split_files
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.gains import GainScale
from skerry.evolve.models.ensemble import Context
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices, Group, SearchView
from skerry.evolve.store.operators import operator_tallies
from skerry.evolve.types import Prompt, Proposal
from skerry.evolve.usage import Usage

# The run stops after this many sessions in a row that yield nothing, or that yield no score.
_MAX_EMPTY, _MAX_UNSCORED = 3, 10


class AgentOperator:
    """Gives each group to one session of the command. Every program that the session has scored is a sample."""

    name = "agent"

    def __init__(self, parts: OperatorParts, context: Context, policy: Policy, layer: Layer | None) -> None:
        self._parts, self._costs, self._say = parts, context.costs, context.say
        self._policy, self._layer, self._repository = policy, layer, _copy_repository(parts, context, policy)
        self._settings, self._notes = parts.settings.agent, Notes(parts.store)
        self.size, self._gains = self._settings.evaluations + 1, GainScale()
        self._empty, self._unscored, self._has_worked, self._last_ending = 0, 0, False, ""

    def propose(self, search: SearchView, choices: Choices) -> Proposal:
        self._gains = search.gains
        self._notes.drop(search.rejections.is_quoted_in)
        island, parents, _ = search.population.select(choices, 1, 0)
        builder = self._parts.builder
        weak = search.population.weakest_cases(parents[0], builder.settings.cases, choices.rng) if parents else ()
        context = PromptContext(
            island, parents, weak_cases=weak, best=search.best, hints=tuple(search.hints), frozen_text=False
        )
        source = context.current.source
        files, epoch = list(split_files(source, builder.filename)), self._parts.store.record.epoch
        how = instructions(self._settings, source, files, has_epochs=epoch.number > 1)
        task = builder.prompts.render("agent", context, instruction=how).user
        return Proposal(self.name, island, tuple(parents), Prompt(user=f"{task}\n"))

    async def generate(self, proposal: Proposal, group: Group) -> None:
        check = self._policy.check_imports if self._layer else lambda: None
        async with (
            self._costs.reserving(self.name, lambda: self._settings.cost or 0) as bill,
            agent_process(self._layer, self._policy.rules() if self._layer else Rules()) as process,
        ):
            session = Session(self._parts, self._notes, proposal, group, process, self._gains)
            reply = await session.run(self._repository, check)
            bill.usage = Usage(calls=1, cost=reply.cost, seconds=reply.seconds)
            check()
            made = await session.hand_in(reply)
        self._count(session, made)

    @contextmanager
    def watched(self) -> Iterator[Self]:
        """A run can end before its failures make a streak. If no attempt of it has scored, that is an error too."""
        yield self
        if self._empty and not self._has_worked:
            complaint = self._complaint("failed in every session")
            if not any(tally["valid"] for tally in operator_tallies(self._parts.store).values()):
                raise SkerryError(complaint)
            self._say(complaint)

    def _count(self, session: Session, made: Yield) -> None:
        """Each session may cost money, so a streak of useless ones stops the run."""
        self._empty = self._empty + 1 if made is Yield.NOTHING else 0
        self._unscored = 0 if made is Yield.SCORE else self._unscored + 1
        self._has_worked |= session.status == 0 or made is Yield.SCORE
        self._last_ending = session.ending
        if self._empty >= _MAX_EMPTY or self._unscored >= _MAX_UNSCORED:
            raise SkerryError(self._complaint(f"made no new program that scores in {self._unscored} sessions in a row"))
        if self._empty == 1:
            self._say(f"A session made no new program that scores: {session.ending}")

    def _complaint(self, fault: str) -> str:
        advice = [
            "It must be allowed to edit files without asking: docs/agents.md has a line for each common agent.",
            "It runs in a scratch folder, so it must name files of yours by absolute paths.",
        ]
        if self._layer:
            advice.append("If it needs a path that is closed to it, name that in agent.read or agent.write.")
        return f"agent.command {fault}. The last time, {self._last_ending}\n{' '.join(advice)} Mend it, then resume."


async def open_agent(
    parts: OperatorParts, context: Context, used: Callable[[], Iterable[Path]]
) -> AgentOperator | None:
    """The run's agent, if it has one. `used` lists the files that the evaluator is known to depend on so far."""
    problem, settings, layer = parts.problem, parts.settings.agent, None
    if not settings.command or settings.share == 0:
        return None
    if any(TASK in split_files(seed, problem.filename) for seed in problem.seeds):
        raise InputError(f"An agent reads its task in {TASK}, so no file of the program can have that name.")
    policy = Policy(problem, parts.settings, parts.store.folder, used)
    if settings.confine:
        layer = await proven_layer(policy.rules(), parts.settings.sandbox.disable)
        context.say(f"The agent is confined by {layer}. It keeps your keys and network, and cannot reach the problem.")
    else:
        context.say("The agent is not confined. It can read and change the evaluator, the run and all your files.")
    if settings.cost is None:
        context.say("What the agent spends counts under stop.cost only if agent.cost gives the most for one session.")
    elif settings.cost:
        context.costs.announce(context.say)
    return context.stack.enter_context(AgentOperator(parts, context, policy, layer).watched())


def _copy_repository(parts: OperatorParts, context: Context, policy: Policy) -> Path | None:
    """Make the copy that sessions start from, which the context's stack removes."""
    problem = parts.problem
    if not isinstance(problem, RepositoryProblem):
        return None
    root = problem.table.path
    if problem.disk_bytes > parts.settings.agent.repository_mb * 10**6:
        context.say("The repository is larger than agent.repository_mb, so an agent gets only the editable files.")
    elif problem.folder == root and (root / "evaluator.py").exists():
        context.say("The evaluator's files lie among the repository's, so an agent gets only the editable files.")
    else:
        listing = {name: status for name, status in problem.listing.items() if not policy.is_left_out(root / name)}
        return context.stack.enter_context(snapshot_of(root, listing))
    return None
