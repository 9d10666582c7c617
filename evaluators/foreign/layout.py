"""Finding the program, the evaluator and the configuration in another engine's folder."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import webencodings

from skerry.evaluators.credentials import credentials_in
from skerry.evolve.errors import InputError
from skerry.evolve.system.files import MAX_TEXT_BYTES, plain_newlines, read_text

# The first pattern with a match decides.
_PROGRAMS = (
    *(f"{stem}.{suffix}" for stem in ("initial_program", "init_program", "initial") for suffix in ("py", "*")),
    "initial_programs/initial_program.*",
    "initial_programs/init*.*",
    "init*prog*.*",
    "initial_prompt.*",
)
_EVALUATORS = (
    "evaluator.py",
    "evaluate.py",
    "evaluator/evaluator.py",
    "evaluator/evaluate.sh",
    "evaluator*.py",
    "evaluators/evaluat*.py",
    "eval*/evaluator.py",
)
_CONFIG_KEY = re.compile(r"^[^\w\n]*(llm|prompt|database|evaluator|max_iterations|variables|(evo|db)_config)\W*:", re.M)
_WRITTEN_KEY = re.compile(r"^[^#\n]*api_key[\"']? *:[ \t]*(?![ \t\"']*(\$\{|null|#|$))", re.M)
_FUNCTION = re.compile(r"^def evaluate(_stage1)?\((?![^)]*results_dir)", re.M)


@dataclass(frozen=True)
class Layout:
    """The files of a problem in another engine's format. All paths are absolute."""

    folder: Path
    program: Path
    evaluator: Path
    config: Path | None
    named: Mapping[str, Path]  # These are the files that a resume could not find again by itself.

    @property
    def root(self) -> Path:
        """The folder that the evaluator may read. It is the evaluator's own if that lies outside the problem's."""
        return self.folder if self.evaluator.is_relative_to(self.folder) else self.evaluator.parent

    @property
    def depth(self) -> int:
        """How many folders lie between the root and the evaluator."""
        return self.evaluator.parents.index(self.root)

    @property
    def is_shinka(self) -> bool:
        """Whether the evaluator is a script that writes result files, and not a module with a function."""
        if (self.program.stem, self.evaluator.name) == ("initial", "evaluate.py"):
            return True
        text = read_text(self.evaluator)
        return "--results_dir" in text and not _FUNCTION.search(text)

    def other_configs(self) -> list[str]:
        """Name the folder's configurations that are not used."""
        return _names([path for path in _configs(self.folder) if path != self.config], self.folder)

    def secrets(self) -> list[Path]:
        """List the files that may hold API keys."""
        folders = {self.root, self.evaluator.parent}
        files = {*(path for folder in folders for path in _yaml_files(folder)), *filter(None, [self.config])}
        found = [*credentials_in(self.root), *(path for path in files if _WRITTEN_KEY.search(scan(path)))]
        return [path for path in found if path != self.program and not self.evaluator.is_relative_to(path)]


def find_layout(folder: Path, named: Mapping[str, Path]) -> Layout | None:
    """Find the files that `named` does not give. The result is None if nothing suggests another engine."""
    named = {role: _located(folder, role, path) for role, path in named.items()}
    program = named.get("program") or _find(folder, _PROGRAMS, "program")
    preferred = ["evaluate.py"] if program and program.stem == "initial" else []
    evaluator = named.get("evaluator") or _find(folder, (*preferred, *_EVALUATORS), "evaluator")
    configs = _configs(folder)
    if not (named or program or (evaluator and (configs or evaluator != folder / "evaluator.py"))):
        return None
    if not program or not evaluator:
        role, usual = ("evaluator", "evaluator.py") if program else ("program", "initial_program.py")
        raise InputError(f"{folder} has no {role} of a known name, such as {usual}. Name it with --{role} FILE.")
    if (script := evaluator.with_name("evaluate.sh")).is_file() and evaluator.parent != folder:
        evaluator = evaluator if _FUNCTION.search(scan(evaluator)) else script
    usual_configs = [*folder.glob("config.y*ml"), *(folder.glob("shinka*.y*ml") if program.stem == "initial" else ())]
    if not usual_configs and len(configs) == 1:
        named = {"config": configs[0], **named}
    return Layout(folder, program, evaluator, named.get("config") or min(usual_configs, default=None), named)


def scan(path: Path) -> str:
    """Read the start of a file that is only searched, so that no byte in it is an error."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return ""
    with path.open("rb") as file:
        return plain_newlines(webencodings.decode(file.read(MAX_TEXT_BYTES), "utf-8")[0])


def _located(folder: Path, role: str, given: Path) -> Path:
    for base in (folder, Path.cwd()):
        path = base / given.expanduser()
        if role == "evaluator" and path.is_dir():  # SkyDiscover names the evaluator by its folder.
            path = _find(path, ("evaluator.py", "evaluate.sh"), role) or path
        if path.is_file():
            return path.parent.resolve() / path.name
    raise InputError(f"--{role} names {given}, which is not a file in {folder} or in the working directory.")


def _find(folder: Path, patterns: Iterable[str], role: str) -> Path | None:
    for pattern in patterns:
        found = sorted(path for path in folder.glob(pattern) if path.is_file())
        if len({path.stem.partition(".")[0] for path in found}) > 1:
            choices = ", ".join(_names(found, folder))
            raise InputError(f"{folder} has more than one {role}: {choices}. Choose one with --{role} FILE.")
        if found:
            return found[0]
    return None


def _yaml_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.y*ml"), *folder.glob("config*/*.y*ml")])


def _configs(folder: Path) -> list[Path]:
    return [path for path in _yaml_files(folder) if path.name.startswith("config") or _CONFIG_KEY.search(scan(path))]


def _names(paths: Iterable[Path], folder: Path) -> list[str]:
    return [str(path.relative_to(folder)) for path in paths]
