"""Does the model learn? Runs a study's arms on its test problems, or goes on with them, and prints the answers.

    python benchmarks/learning/study.py benchmarks/learning/cpu.toml
    python benchmarks/learning/study.py benchmarks/learning/cpu.toml --tune frozen --tune 'slow rl.learning_rate=1e-4'

`--tune` runs arms of your own, on the tuning problems alone. Its first arm is the baseline.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import suite
from answers import CARRIED, describe_answers
from results import Key, Results

from skerry.catalog import built_in_names, find_problem
from skerry.compare.arms import MODEL_FREE, parse_arms
from skerry.compare.pooled import pool
from skerry.compare.running import PlannedRun, plan_run, run_all
from skerry.compare.text import describe
from skerry.evolve.config.loading import Layer, flattened, merge
from skerry.evolve.errors import SkerryError
from skerry.evolve.store.adapters import CONFIG
from skerry.evolve.system.files import read_toml
from skerry.terminal import printable


class Study:
    """A study's file of settings, and the folder in which its runs are kept."""

    def __init__(self, path: Path, out: Path) -> None:
        self.config, self._home, self._out = read_toml(path), path.parent, out.absolute()
        self._halves = {"tuning": suite.TUNING, "test": suite.TEST} | self.config.get("problems", {})

    def test(self, *, run: bool) -> str:
        """Run every arm on the test half, unless only the finished runs are wanted, and describe the results."""
        arms = self.config["arms"] | parse_arms([MODEL_FREE])
        arms[CARRIED] = arms[CARRIED] | {"adapter": str(self._adapter("{seed}"))}
        results = Results(self._home / f"{self.config['results']}-test.jsonl")
        planned = self._plan("test", arms, self.config["seeds"])
        # A whole seed is finished at a time, so that the answers so far rest on every arm.
        for seed in self.config["seeds"] if run else ():
            of_seed = {key: one for key, one in planned.items() if key[2] == seed}
            if any(key[1] == CARRIED and key not in results.rows for key in of_seed):
                self.train_adapter(seed)
            results.complete(of_seed, self.config["jobs"])
        runs = results.of(planned)
        return f"{describe(pool(runs, list(arms)))}\n\n{describe_answers(runs, self.config['unseen'])}"

    def tune(self, texts: Sequence[str], seeds: Sequence[int], *, run: bool) -> str:
        """Compare arms on the tuning half."""
        arms, results = parse_arms(texts), Results(self._home / f"{self.config['results']}-tuning.jsonl")
        planned = self._plan("tuning", arms, seeds)
        if run:
            results.complete(planned, self.config["jobs"])
        return describe(pool(results.of(planned), list(arms)))

    def train_adapter(self, seed: int) -> None:
        """Train this seed's adapter on runs of the tuning half, which are made anew if this machine lacks them."""
        if (self._adapter(seed) / CONFIG).exists():
            return
        source = self.config["adapter"]
        planned = self._plan("tuning", {"source": source["runs"]}, [seed])
        folders = sorted(run_all(list(planned.values()), self.config["jobs"]))
        settings = flattened(merge(self.config["settings"], source["training"], {"seed": seed}))
        options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        command = ["train", *folders, "--to", self._adapter(seed), f"--epochs={source['epochs']}", *options]
        subprocess.run([sys.executable, "-m", "skerry", *command], check=True)

    def _adapter(self, seed: object) -> Path:
        return self._out / "adapters" / f"seed-{seed}"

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
    given = parser.parse_args()
    study = Study(given.config, given.out or Path("runs", f"learning-{given.config.stem}"))
    print(study.tune(given.tune, given.seeds, run=not given.show) if given.tune else study.test(run=not given.show))


if __name__ == "__main__":
    try:
        main()
    except SkerryError as error:
        sys.exit(printable(error))
