"""Choosing a run's winner among its best programs, by trials that selection never saw."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from skerry.evaluators.scoring.trials import Finalist, Finding, Trial
from skerry.evolve.types import Direction, Evaluation, Program


@dataclass
class Verdict:
    """The program that a run can vouch for, which may be the seed, with the evidence in `text`."""

    winner: int
    text: str = ""
    results: dict[int, Evaluation] = field(default_factory=dict)  # These replace the stored ones.


async def reach_verdict(
    finalists: Iterable[Finalist], seed: Program, trial: Trial, direction: Direction, say: Callable[[str], None]
) -> Verdict:
    """Try the programs from the best down, until one holds and none that is left could be better."""
    verdict, best, first_loss = Verdict(seed.id), None, ""

    def fitness_of(program: Program, finding: Finding) -> float:
        return direction.fitness(finding.result.score or 0) if finding.result else program.fitness

    for finalist in finalists:
        program = finalist.program
        if not trial.takes(program) or (best and program.fitness <= best[1].at_most):
            break
        finding = await trial.run(finalist)
        if finding.result:
            verdict.results[program.id] = finding.result
        if not finding.is_gain:
            say(f"Attempt {program.id} does not hold. {finding.text}")
            first_loss = first_loss or f"Attempt {program.id} led, and does not hold. {finding.text:.600}"
        elif not best or fitness_of(program, finding) > fitness_of(*best):
            best = program, finding
    if result := trial.seed_result():
        verdict.results[seed.id] = result
    if best:
        verdict.winner, verdict.text = best[0].id, best[1].text
    elif first_loss:
        verdict.text = f"No program is shown to beat the seed. {first_loss}"
    return verdict
