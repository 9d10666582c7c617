"""Small repositories, and the verdicts of their checks."""

from contextlib import contextmanager

import tomli_w

from skerry.catalog import find_problem
from skerry.evolve.code.replies import apply_source
from support.tools import Scorer, write_files


def write_repository(folder, files, edit="lib.py", top=None, **table):
    """Write a repository and its problem, and give the problem's folder."""
    write_files(folder / "repo", files)
    table = {"path": "../repo", "edit": edit, "benchmark": "python bench.py", **table}
    return write_files(folder / "problem", {"problem.toml": tomli_w.dumps({**(top or {}), "repository": table})})


class Judge:
    def __init__(self, problem, scorer):
        self.problem, self._scorer = problem, scorer

    def source(self, old, new):
        """The program in which `new` replaces `old` in the editable file."""
        original = self.problem.edited[0].original
        assert old in original
        return apply_source(self.problem.seeds[0], original.replace(old, new), main=self.problem.filename)

    def __call__(self, old, new):
        return self._scorer(self.source(old, new))

    def ask(self, request):
        return self._scorer.runner.run(self._scorer.pool.run(request))


@contextmanager
def judging(folder, files, edit="lib.py", checks=None, **table):
    problem = find_problem(write_repository(folder, files, edit, **table))
    with Scorer(problem, checks=checks or {}) as scorer:
        yield Judge(problem, scorer)
