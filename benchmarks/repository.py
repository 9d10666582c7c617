"""What a repository's size costs: at the start of a run, and for each candidate."""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

from skerry.evaluators.pools.local import LocalPool
from skerry.evolve.config.loading import validate
from skerry.problem_folder import problem_in

TABLE = {"path": "repository", "edit": "value.txt", "test": "true", "benchmark": "cat value.txt", "metric": r"\d+"}


async def measure(folder: Path, files: int) -> None:
    for number in range(files):
        (path := folder / f"repository/{number // 100}/{number}.txt").parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x" * 4000)
    (folder / "repository/value.txt").write_text("0")
    began, problem = time.perf_counter(), problem_in(folder, {"repository": TABLE})
    async with LocalPool(problem, validate(problem.defaults({}))) as pool:
        times = []
        for number in range(11):
            assert (await pool.evaluate(f"{number}\n")).score == number
            times.append(time.perf_counter() - began)
            began = time.perf_counter()
    print(f"{files:,} files: {times[0]:.1f} s to the first score, then {1000 * median(times[1:]):.0f} ms a candidate")


if __name__ == "__main__":
    for count in (10, 10_000):
        with tempfile.TemporaryDirectory() as temporary:
            asyncio.run(measure(Path(temporary), count))
