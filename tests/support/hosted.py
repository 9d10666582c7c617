"""One hosted model, opened as a run opens it, with a record of what it says."""

import asyncio
from contextlib import AsyncExitStack
from itertools import chain, repeat

from skerry.evolve.config.loading import validate
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.hosted import Opener
from skerry.evolve.models.routes import routes_of
from skerry.evolve.types import Prompt, Proposal
from skerry.evolve.usage import total_usage

PROMPT = Prompt("Be brief.", "The task.\nThe parent.\nThe rest.", breakpoints=(10, 22))


def script(server, *answers):
    """The server gives these in turn, and then repeats the last. A function is given the request."""
    turns = chain(answers, repeat(answers[-1]))
    server.respond = lambda request: answer(request) if callable(answer := next(turns)) else answer


class Hosted:
    def __init__(self, server, model, **settings):
        self.settings, self.said = validate({"model": model, "api_base": server.url, **settings}), []
        self.costs = CostTracker({}, lambda *_: None, self.settings.stop.cap)

    def ask(self, times=1, prompt=PROMPT):
        async def in_turn():
            async with AsyncExitStack() as stack:
                opener = Opener(self.costs, stack, self.said.append)
                policy = await opener.policy(routes_of(self.settings)["api"], self.settings.sampling)
                proposal = Proposal("diff", 0, (), prompt, policy.name)
                return [reply for _ in range(times) for reply in await policy.sample(proposal, 1)]

        return asyncio.run(in_turn())

    @property
    def usage(self):
        return total_usage(self.costs.usage.values())
