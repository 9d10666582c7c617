"""Does the model learn? Runs a study's arms on its test problems, or goes on with them, and prints the answers.

    python benchmarks/learning/study.py benchmarks/learning/cpu.toml
    python benchmarks/learning/study.py benchmarks/learning/cpu.toml --tune frozen --tune 'slow rl.learning_rate=1e-4'

`--tune` runs arms of your own, on the tuning problems alone. Its first arm is the baseline.
"""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import suite
from answers import ARMS, FROZEN, curve, describe_answers
from curves import draw
from results import Key, Results

from skerry.catalog import built_in_names, find_problem
from skerry.compare.arms import MODEL_FREE, parse_arms
from skerry.compare.normalising import NormalisedRuns
from skerry.compare.pooled import normalised_problems, pool
from skerry.compare.running import PlannedRun, plan_run
from skerry.compare.text import describe
from skerry.evolve.config.loading import Layer, merge
from skerry.evolve.errors import SkerryError
from skerry.evolve.system.files import read_toml
from skerry.terminal import printable


class Study:
    """A study's file of settings, and the folder in which its runs are kept."""

    def __init__(self, path: Path, out: Path, *, may_spend: bool) -> None:
        self._may_spend = may_spend
        self.config, self._home, self._out = read_toml(path), path.parent, out.absolute()
        self._halves = {"tuning": suite.TUNING, "test": suite.TEST} | self.config.get("problems", {})

    def test(self, *, run: bool) -> dict[str, NormalisedRuns]:
        """Run every arm on the test problems, unless only the finished runs are wanted, and give those by problem."""
        arms = self.config["arms"] | {
            MODEL_FREE: merge(self.config["arms"][FROZEN], *parse_arms([MODEL_FREE]).values())
        }
        results = Results(self._home / f"{self.config['results']}-test.jsonl", may_spend=self._may_spend)
        planned = self._plan("test", arms, self.config["seeds"])
        if run:
            results.complete(planned, self.config["jobs"])
        return normalised_problems(results.of(planned), ARMS)

    def tune(self, texts: Sequence[str], seeds: Sequence[int], *, run: bool) -> str:
        """Compare arms on the tuning problems."""
        arms = {name: merge(self.config["tuning"], layer) for name, layer in parse_arms(texts).items()}
        results = Results(self._home / f"{self.config['results']}-tuning.jsonl", may_spend=self._may_spend)
        planned = self._plan("tuning", arms, seeds)
        if run:
            results.complete(planned, self.config["jobs"])
        return describe(pool(results.of(planned), list(arms)))

    def _plan(self, half: str, arms: Mapping[str, Layer], seeds: Iterable[int]) -> dict[Key, PlannedRun]:
        problems = [
            find_problem(name if name in built_in_names() else suite.write_problem(name, self._out / "problems" / name))
            for name in self._halves[half]
        ]
        return {
            (problem.name, arm, seed): plan_run(
                problem, self._out / half / problem.name, arm, merge(self.config["settings"], layer), seed
            )
            for seed in seeds
            for problem in problems
            for arm, layer in arms.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("config", type=Path, help="the study's settings")
    parser.add_argument("--out", type=Path, help="the folder of its runs (default: runs/ and the file's name)")
    parser.add_argument("--tune", action="append", metavar="ARM", help="an arm, as `skerry compare` takes it")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103], help="the seeds for --tune")
    parser.add_argument("--show", action="store_true", help="run nothing, and describe the runs that have finished")
    parser.add_argument("--curves", type=Path, metavar="SVG", help="draw the test's curves into this file")
    parser.add_argument("--yes", action="store_true", help="run it although it costs money")
    given = parser.parse_args()
    study = Study(given.config, given.out or Path("runs", f"learning-{given.config.stem}"), may_spend=given.yes)
    if given.tune:
        print(study.tune(given.tune, given.seeds, run=not given.show))
    elif problems := study.test(run=not given.show):
        print(describe_answers(problems))
        if given.curves:
            given.curves.write_text(draw({arm: curve(list(problems.values()), arm) for arm in ARMS}))
    else:
        print("No problem has a finished run of every arm yet.")


if __name__ == "__main__":
    try:
        main()
    except SkerryError as error:
        sys.exit(printable(error))
