"""What Skerry calls in place of another engine's evaluator, which loads the candidate and so runs in the sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from skerry.evolve.errors import Invalid
from skerry.evolve.system.files import read_text

_GUEST = Path(__file__).with_name("guest")
_STAND_IN_FOLDER = "skerry_stand_ins"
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


@dataclass(frozen=True)
class Harness:
    """An evaluator that has a driver in the sandbox run the real one, in a private copy of the problem's folder."""

    protocol: str  # It is "function", "result files" or "script", and `options` are for that part of the driver.
    evaluator: Path
    depth: int  # This many folders lie between the problem's folder and the evaluator.
    filename: str
    options: Mapping[str, Any] = field(default_factory=dict)
    beside: Mapping[str, str] | None = None  # These paths appear beside the candidate. None means the whole folder.

    def __call__(self, program: Any, parameters: Mapping[str, Any]) -> Any:
        root, beside = self.root, None if self.beside is None else dict(self.beside)
        packages = [str(package) for package in self.packages]
        evaluator = program.prepare(str(root), str(self.evaluator), beside, packages, parameters.get("variables"))
        result, imported = program.score(self.protocol, evaluator, self.filename, dict(self.options))
        # The files that this process opens are those that a resume checks for changes.
        for path in (root / name for name in imported if ".." not in Path(name).parts):
            if path.is_relative_to(root) and path.is_file():
                path.open("rb").close()
        if "invalid" in result:
            raise Invalid(result["invalid"])
        return result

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
        return {path: "".join(read_text(_GUEST / name) for name in names) for path, names in parts.items()}
