"""Digital Red Queen: the best program of each epoch becomes an opponent in the later ones."""

from skerry.evolve.methods.epochs.base import Choice, EpochEnd, Objective
from skerry.evolve.protocols import Evaluator
from skerry.evolve.store.epochs import seed_ids
from skerry.evolve.store.record import Epoch
from skerry.evolve.store.rejections import is_withdrawn


class Opponents(Objective):
    """Programs play the seeds and the latest champions. The final field is spread over all the champions."""

    def evaluator(self, epoch: Epoch) -> Evaluator:
        return self.evaluators.evaluator(list(map(self.source, epoch.state["opponents"])))

    async def advance(self, end: EpochEnd) -> Choice:
        champions = [id for id in end.state.get("champions", ()) if not is_withdrawn(self.store, id)]
        most = self.settings.opponents
        if self.store.samples() > end.epoch.samples:
            for best in self.store.best(1):
                champions = [*(id for id in champions if id != best.id), *([best.id] if best.id > 0 else [])]
        field = champions[-most:]
        if end.final:
            count = min(len(champions), 2 * most)
            field = [champions[(place + 1) * len(champions) // count - 1] for place in range(count)]
        state = {"champions": champions, "opponents": [*seed_ids(self.store), *field]}
        # An early champion may be the best again, so all of them enter the final evaluation.
        return Choice(state, [*(champions if end.final else field), *self.best_ids(final=end.final)])
