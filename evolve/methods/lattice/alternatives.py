"""The versions of a parent's evolve blocks, with their statistics, as a prompt shows them."""

from skerry.evolve.code.blocks import Layout
from skerry.evolve.methods.lattice.lattice import Alternative, Lattice
from skerry.evolve.prompting.history import change_between
from skerry.evolve.types import Program

_OTHERS_SHOWN, _MAX_BLOCKS_WITH_OTHERS = 2, 4
_HEADING = (
    "Each editable part has several versions, which are also recombined without you. A new version of one part is "
    "therefore worth most, if it keeps the names that other parts use. The scores of the programs with each version:"
)


def describe_alternatives(lattice: Lattice, parent: Program) -> list[str]:
    """A note on the parent's own versions and their best rivals, or none for a program with one block."""
    if not (ranked := lattice.alternatives(parent)):
        return []
    lines = [_HEADING]
    # A program may have dozens of blocks, so rivals are shown only for those with the best ones.
    pairs = list(zip(ranked, Layout.of(parent.source).blocks, strict=True))
    rivals = [[one for one in versions if one.text != text][:_OTHERS_SHOWN] for versions, text in pairs]
    contested = sorted((others for others in rivals if others), key=lambda others: others[0].merit, reverse=True)
    for number, ((versions, text), others) in enumerate(zip(pairs, rivals, strict=True), 1):
        own = next((_statistics(one, lattice) for one in versions if one.text == text), "among the weakest")
        lines.append(f"\nPart {number} has {len(versions)} kept. The current version: {own}.")
        if others in contested[:_MAX_BLOCKS_WITH_OTHERS]:
            for other in others:
                lines.append(f"Another version: {_statistics(other, lattice)}.\n{change_between(text, other.text)}")
    return ["\n".join(lines)]


def _statistics(one: Alternative, lattice: Lattice) -> str:
    mean = lattice.direction.fitness(one.mean) + 0.0  # Turning a fitness gives the score back, and -0.0 is 0.0.
    return (
        f"best {one.best.score:.6g}, mean {mean:.6g}, deviation {one.deviation:.3g}, "
        f"programs {one.count}, age {lattice.programs - one.born}"
    )
