"""A range for what a run will cost and how long it will take, from the work that it will do."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from skerry.engine.job import Job
from skerry.engine.models import hosted_routes, is_trained, on_tinker, pace_of_main_model
from skerry.evolve.config.defaults import SHORT_REPLY_TOKENS, THINKING_REPLY_TOKENS
from skerry.evolve.config.servers import JUDGE, MAIN, TEACHER
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, dollars
from skerry.evolve.models.prices import FREE, Price
from skerry.evolve.models.routes import Route, routes_of
from skerry.evolve.store.ledger import Ledger
from skerry.evolve.types import Prompt
from skerry.evolve.usage import estimated_tokens

_REASONING_TOKENS = 8000
_SHORT_VERDICT_TOKENS, _LONG_VERDICT_TOKENS = 20, 1000
_LATER_PROMPT_TOKENS = 1000  # Later prompts also show earlier tries.

Row = list[str]


class Work(NamedTuple):
    """What a run has left to do."""

    samples: int
    replies: int
    by_agent: int
    judged: Sequence[int] = ()  # the length of each prompt that one evaluation sends to the judge
    prompt: Prompt | None = None
    questions_per_group: float = 0
    check_replies: int = 0  # These are for the check of a trained model.
    has_model: bool = True  # It is false while the user has yet to name one.


class Calls(NamedTuple):
    """Requests to one model, with the tokens in and out of a small one and of a large one."""

    number: float
    least: tuple[int, int]
    most: tuple[int, int]
    cached_share: float = 0  # of the input
    trainings: int = 0  # Each token is trained on this many times.
    references: int = 0  # The base model reads each token this many times.


def projection(job: Job, work: Work) -> list[Row]:
    """The rows of a table: the work, what each model's part of it costs, and the cap."""
    settings, agent = job.settings, job.settings.agent
    rows, costs = list(_work_rows(settings, work)), list[Row]()
    if work.prompt and work.has_model:
        rows += _pace_rows(settings, work.replies + work.check_replies, work.prompt)
    for label, route, calls in _calls(settings, work):
        costs.append(["projected cost", f"{label}: {_cost(settings, route, calls)}"])
    if work.by_agent:
        most = "unknown, and not counted under the cap until agent.cost is set"
        if agent.cost is not None:
            most = f"up to {dollars(work.by_agent * agent.cost)}"
        costs.append(["projected cost", f"the agent: {most}"])
    if not costs:
        return [*rows, ["projected cost", "none, since nothing is asked of a server"]]
    if (cap := settings.stop.cap) is None:
        return [*rows, *costs, ["cap", "none"]]
    spent = sum(one.spent + one.reserved for one in Ledger(job.folder).read().accounts.values())
    so_far = f", of which {dollars(spent)} is spent" if spent else ""
    return [*rows, *costs, ["cap", f"the run stops before it spends more than {dollars(cap)}{so_far}"]]


def _work_rows(settings: Settings, work: Work) -> Iterator[Row]:
    if work.prompt:
        yield ["prompt", f"about {estimated_tokens(work.prompt.characters):,} tokens"]
        yield ["replies", f"{work.replies:,}"]
    if work.check_replies:
        yield ["model's check", f"up to {work.check_replies:,} replies more"]
    if questions := _questions(settings, work):
        yield ["questions", f"up to about {questions:,}, which are not samples"]
    if work.by_agent:
        yield ["agent sessions", f"up to {work.by_agent:,}"]
    if work.judged:
        calls = _evaluations(settings, work) * len(work.judged)
        yield ["judge calls", f"about {calls:,}, at {len(work.judged):,} an evaluation; more if its scores vary"]


def cost_range(settings: Settings, work: Work) -> tuple[float, float]:
    """What all the models' parts of the work cost, with short replies and with long ones."""
    ranges = [_range(route.required_price(), calls) for _, route, calls in _calls(settings, work)]
    return sum(low for low, _ in ranges), sum(high for _, high in ranges)


def describe_hours(least: float, most: float) -> str:
    """A rough range of time."""
    low, high = (f"{hours:,.1f} h" if hours >= 1 else f"{math.ceil(60 * hours)} min" for hours in (least, most))
    return f"about {high}" if low == high else f"about {low} to {high}"


def _pace_rows(settings: Settings, replies: int, prompt: Prompt) -> Iterator[Row]:
    lengths = _reply_lengths(settings, prompt)
    hours, updates = pace_of_main_model(settings, replies, estimated_tokens(prompt.characters), lengths) or ([], 0)
    if updates:
        yield ["updates", f"up to {updates:,}"]
    if hours:
        yield ["model's time", f"{describe_hours(*hours)}, with replies of {lengths[0]:,} to {lengths[1]:,} tokens"]


def _reply_lengths(settings: Settings, prompt: Prompt) -> tuple[int, int]:
    """The tokens of a short reply and of a long one."""
    code, growth = estimated_tokens(len(prompt.reply_format.code)), prompt.reply_format.growth_tokens
    # Most of Tinker's models think, and such a model gets this room.
    usual = max(code + _REASONING_TOKENS, THINKING_REPLY_TOKENS if on_tinker(settings) else 0)
    longest = settings.sampling.max_tokens or (usual if growth is None else code + growth)
    return min(SHORT_REPLY_TOKENS, longest if growth is None else math.ceil(longest / 8)), longest


def _questions(settings: Settings, work: Work) -> int:
    """The requests of plans, research, advisors, the selector and epochs."""
    if not work.prompt:
        return 0
    advice, groups = settings.advice, work.replies / (settings.sampling.group_size or 1)
    intervals = [advice.lessons_interval, advice.prompts_interval, advice.stagnation]
    if settings.epochs.objective in ("tests", "scorer"):
        intervals.append(settings.epochs.samples)
    if settings.selector.enabled:
        intervals += [settings.selector.window or max(8, settings.samples // 10)] * settings.selector.tries
    return math.ceil(groups * work.questions_per_group) + sum(work.samples // every for every in intervals if every)


def _evaluations(settings: Settings, work: Work) -> int:
    return work.samples * settings.noise.repeats


def _calls(settings: Settings, work: Work) -> Iterator[tuple[str, Route, list[Calls]]]:
    """Each model that will be asked, under its label."""
    if work.prompt:
        group, tokens = settings.sampling.group_size or 1, estimated_tokens(work.prompt.characters)
        code = estimated_tokens(len(work.prompt.reply_format.code))
        (shortest, longest), grown = _reply_lengths(settings, work.prompt), tokens + 2 * code + _LATER_PROMPT_TOKENS
        weights = {MAIN: 1.0} | {f"models.{number}": one.weight for number, one in enumerate(settings.models)}
        if on_tinker(settings):
            share, route = 1 / sum(weights.values()), routes_of(settings)[MAIN]
            questions = Calls(share * _questions(settings, work), (tokens, shortest), (grown, longest))
            replies = questions._replace(number=share * work.replies, **_training_terms(settings))
            check = replies._replace(number=work.check_replies, trainings=0, references=0)
            yield route.name, route, [replies, check, questions]
        for table, route in hosted_routes(settings).items():
            label, share = route.name or "the server's model", weights.get(table, 0) / sum(weights.values())
            if table == TEACHER:  # The bandit moves the work, so each side is priced as if it did all of it.
                label, share = f"{route.name or 'the teacher'}, if it made every sample", 1
            replies = Calls(share * work.replies / group, (tokens, group * shortest), (grown, group * longest))
            questions = Calls(share * _questions(settings, work), (tokens, shortest), (grown, longest))
            yield label, route, [replies, questions]
    if work.judged and (judge := routes_of(settings).get(JUDGE)):
        tokens = estimated_tokens(sum(work.judged) // len(work.judged))
        sizes = (tokens, _SHORT_VERDICT_TOKENS), (2 * tokens, settings.judge.max_tokens or _LONG_VERDICT_TOKENS)
        yield f"the judge {judge.name}".strip(), judge, [Calls(_evaluations(settings, work) * len(work.judged), *sizes)]


def _training_terms(settings: Settings) -> dict[str, Any]:
    """A group's later replies find its prompt in the cache. A step that weighs tokens here takes a pass more."""
    rl = settings.rl
    passes = 2 * rl.epochs - (rl.learner in ("grpo", "entropic")) if is_trained(settings) else 0
    references = rl.epochs if passes and (rl.kl or rl.learner == "dpo") else 0
    return {"cached_share": 1 - 1 / settings.sampling.local_group_size, "trainings": passes, "references": references}


def _cost(settings: Settings, route: Route, calls: Sequence[Calls]) -> str:
    try:
        price = route.required_price()
    except InputError as refusal:
        return (
            "unknown" if settings.stop.cap is None or not route.model else f"unknown, so the run is refused. {refusal}"
        )
    if price == FREE:
        return "free, since its server is your own" if not route.has_own_prices else "free, by your own prices"
    low, high = _range(price, calls)
    return f"{dollars(low)} with short replies, to {dollars(high)} with replies of {calls[-1].most[1]:,} tokens"


def _range(price: Price, calls: Sequence[Calls]) -> tuple[float, float]:
    def cost_of(one: Calls, prompt: int, reply: int) -> float:
        training = (prompt + reply) * (one.trainings * price.train + one.references * price.base.input) / 1e6
        return one.number * (price.cost(prompt, reply, round(one.cached_share * prompt)) + training)

    return sum(cost_of(one, *one.least) for one in calls), sum(cost_of(one, *one.most) for one in calls)
