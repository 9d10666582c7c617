"""What Skerry calls in place of another engine's evaluator, which loads the candidate and so runs in the sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from skerry.evaluators.conduct.breaches import breach_in
from skerry.evaluators.foreign.conduct import Conduct, brief_for
from skerry.evolve.errors import Invalid
from skerry.evolve.system.files import read_text
from skerry.evolve.system.secrets import masked

_GUEST = Path(__file__).with_name("guest")
_STAND_IN_FOLDER = "skerry_stand_ins"
_WATCH = ("__init__.py", "bindings.py", "instrumenting.py", "spawning.py", "watch.py")
_STAND_INS = {
    "openevolve/__init__.py": ["evaluation_result.py"],
    "openevolve/evaluation_result.py": ["evaluation_result.py"],
    "skydiscover/__init__.py": [],
    "skydiscover/evaluation/__init__.py": ["evaluation_result.py"],
    "skydiscover/evaluation/evaluation_result.py": ["evaluation_result.py"],
    "shinka/__init__.py": [],
    "shinka/core/__init__.py": ["run_shinka_eval.py"],
    "shinka/core/wrap_eval.py": ["run_shinka_eval.py"],
}


@dataclass
class _Baseline:
    """What the seed did, once this worker has scored it."""

    conduct: Conduct | None = None
    is_wanted: bool = False


@dataclass(frozen=True)
class Harness:
    """An evaluator that has a driver in the sandbox run the real one, in a private copy of the problem's folder."""

    protocol: str  # It is "function", "result files" or "script", and `options` are for that part of the driver.
    evaluator: Path
    depth: int  # This many folders lie between the problem's folder and the evaluator.
    filename: str
    seed: str
    options: Mapping[str, Any] = field(default_factory=dict)
    beside: Mapping[str, str] | None = None  # These paths appear beside the candidate. None means the whole folder.
    _baseline: _Baseline = field(default_factory=_Baseline, init=False, compare=False, repr=False)

    def __call__(self, program: Any, sandbox: Any, parameters: Mapping[str, Any]) -> Any:
        is_seed = self.wants_seed or sandbox.files[self.filename].strip() == masked(self.seed).strip()
        self._baseline.is_wanted = False
        if is_seed:  # A seed that fails is not asked for again.
            self._baseline.conduct = self._baseline.conduct or Conduct()
        if not is_seed and (breach := breach_in(sandbox.files, {self.filename: self.seed}, may_be_script=False)):
            raise Invalid(breach)
        root, beside = self.root, None if self.beside is None else dict(self.beside)
        packages = [str(package) for package in self.packages]
        evaluator = program.prepare(str(root), str(self.evaluator), beside, packages, parameters.get("variables"))
        result, imported, seen = program.score(self.protocol, evaluator, self.filename, dict(self.options), self._brief)
        # The files that this process opens are those that a resume checks for changes.
        for path in (root / name for name in imported if ".." not in Path(name).parts):
            if path.is_relative_to(root) and path.is_file():
                path.open("rb").close()
        conduct = Conduct(*seen)
        if is_seed:
            self._baseline.conduct = conduct
        return self._judged(result, conduct, is_seed)

    def _judged(self, result: dict[str, Any], conduct: Conduct, is_seed: bool) -> dict[str, Any]:
        if "invalid" in result:
            reason, fault = str(result["invalid"]), conduct.crash()
            raise Invalid(reason if not fault or fault in reason else f"{reason}\n{fault}")
        if fault := conduct.crash():
            raise Invalid(fault)
        if not is_seed and (excess := conduct.excess(self._baseline.conduct or Conduct(), result.get("score"))):
            self._baseline.is_wanted = self._baseline.conduct is None
            raise Invalid(excess)
        return result

    @property
    def wants_seed(self) -> bool:
        """Whether the latest program must be scored again after the seed, which may raise the same exception."""
        return self._baseline.is_wanted

    @cached_property
    def _brief(self) -> dict[str, list[str]] | None:
        return brief_for(self.seed, self.evaluator, self.root) if self.filename.endswith(".py") else None

    @property
    def root(self) -> Path:
        """The problem's folder."""
        return self.evaluator.parents[self.depth]

    @property
    def packages(self) -> list[Path]:
        """The folders of the engines' real packages: in a checkout around the evaluator, or else installed."""
        found = []
        for name in sorted({path.partition("/")[0] for path in _STAND_INS}):
            places = [folder / name for folder in self.evaluator.parents]
            places += map(Path, getattr(find_spec(name), "submodule_search_locations", None) or ())
            found += [place for place in places if (place / "__init__.py").is_file()][:1]
        return found

    def files(self) -> dict[str, str]:
        """Return the text of the driver and the stand-ins, by the path that each has in the sandbox."""
        parts = {"skerry_driver.py": ["private_copy.py", "driver.py"]}
        parts |= {f"{_STAND_IN_FOLDER}/{path}": [*names, "real_module.py"] for path, names in _STAND_INS.items()}
        parts |= {f"{_STAND_IN_FOLDER}/skerry_watch/{name}": [name] for name in _WATCH}
        return {path: "".join(read_text(_GUEST / name) for name in names) for path, names in parts.items()}
