"""Which paths a run closes to its agent. All others stay as open as they are to the user."""

import os
import site
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import iter_modules

from skerry.agent.access import OWN_TEMPORARY, Access, Rules, entries, real_paths
from skerry.agent.command import modules_beside, scripts_of
from skerry.agent.evaluator_files import checkouts_around, compiled, evaluator_files, histories
from skerry.agent.holdout import holdout_files
from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evaluators.hashing import is_users_file
from skerry.evaluators.registry import kind_of
from skerry.evaluators.repository.built import is_environment
from skerry.evaluators.repository.git import is_ignored
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.sandbox.launch import BUILT_IN_PROBLEMS
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.problem import Problem
from skerry.evolve.store.schema import DATABASE

_SYSTEM = ("/bin", "/boot", "/etc", "/lib", "/lib64", "/sbin", "/sys", "/usr", "/var/spool")
_SERVICES = ("/dev", "/proc", "/run/systemd")
_SHELL_SETTINGS = (".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshenv", ".zshrc")
_TOOL_SETTINGS = (".config/git", ".gitconfig", ".ssh")


class Policy:
    """Makes the rules of each session. `used` lists the files that the evaluator is known to depend on so far."""

    def __init__(self, problem: Problem, settings: Settings, run: Path, used: Callable[[], Iterable[Path]]) -> None:
        self._settings, self._run, self._used = settings, run.resolve(), used
        self._home, self._temporary = Path(os.path.expanduser("~")).resolve(), Path(tempfile.gettempdir()).resolve()
        self._repository = problem.table.path if isinstance(problem, RepositoryProblem) else None
        self._folders = real_paths(_folders_of(problem))
        self._private = evaluator_files(problem) | set(real_paths(_private_files(problem, settings)))
        self._check_grants([self._run, *real_paths(filter(None, [problem.folder and problem.folder / "evaluator.py"]))])
        self._links = _links_of(problem)
        self._scripts = self._own_scripts()
        self._import_folders = list(filter(is_users_file, real_paths([*sys.path, *self._folders[:1]])))
        self._modules = self._importable()

    def rules(self) -> Rules:
        """The rules as of now. A later rule for the same path takes the place of an earlier one."""
        rules, agent = Rules(), self._settings.agent
        installed = [path for path in real_paths(self._installed()) if not self._is_shared(path)]
        rules.set(installed, Access.READ)
        used = [path for path in real_paths(self._used()) if self._is_data(path, rules)]
        rules.lower((path for path in real_paths(self._read_only()) if not self._is_shared(path)), Access.READ)
        private = {path for path in (*self._private, *used) if not self._is_shared(path)}
        rules.hide([*self._closed(), *private, *compiled(private), *histories([*self._folders, *private])])
        needed = {*self._scripts, *self._environments()}.difference(private, self._folders)
        rules.set([path for path in needed if not rules.at(path)], Access.READ)
        rules.set(agent.read, Access.READ)
        rules.set(agent.write, Access.WRITE)
        return rules

    def is_left_out(self, path: Path) -> bool:
        """Tell whether an entry of the repository is kept out of the agent's copy."""
        places = (path, *path.parents)
        return not self._private.isdisjoint(places) and set(self._settings.agent.read).isdisjoint(places)

    def check_imports(self) -> None:
        """Raise SkerryError if a module has appeared that Python would import in place of another one."""
        for folder, name in self._importable() - self._modules:
            others = [each for each in sys.path if Path(each).resolve() != folder]
            if name in sys.stdlib_module_names or name == "sitecustomize" or PathFinder.find_spec(name, others):
                raise SkerryError(
                    f"The module `{name}` appeared in {folder} while an agent ran, and the evaluator would import it "
                    "in place of the installed one. Remove it, then resume."
                )

    def _closed(self) -> Iterator[Path]:
        """Yield the problem's folders, this run and those beside it, and Skerry's copies of problems."""
        trees = checkouts_around(self._repository)[:1] if self._repository else []
        for folder in (*self._folders, *(tree for tree in trees if not self._is_shared(tree))):
            yield from filter(self._is_work, entries(folder)) if self._is_shared(folder) else [folder]
        yield from (self._run, BUILT_IN_PROBLEMS)
        runs = [*entries(self._run.parent), *entries(Path("runs"))]
        yield from (path for path in runs if os.path.exists(path / DATABASE))
        yield from (path for path in entries(self._temporary) if OWN_TEMPORARY.fullmatch(path.name))
        # Whoever may open a disk can read every file on it.
        yield from (path for path in entries(Path("/dev")) if path.is_block_device() and os.access(path, os.R_OK))

    def _installed(self) -> Iterator[Path | str]:
        """Yield the software that Skerry and its evaluations run, through which an agent could change a score."""
        yield from (*_SYSTEM, sys.prefix, sys.base_prefix, site.getusersitepackages())
        yield from (package := Path(__file__).parents[1], *entries(package))
        yield from filter(os.path.isabs, os.get_exec_path())
        yield from (path for path in real_paths(sys.path) if not is_users_file(path))
        if os.geteuid() == 0:  # Root needs no capability to change the kernel's settings.
            yield "/proc"

    def _read_only(self) -> Iterator[Path]:
        sandbox = self._settings.sandbox
        yield from (*sandbox.read, *self._links, *self._environments())
        # Through these it could lift its own confinement for the next run.
        yield from (*self._scripts, *self._settings.agent.configured_in)
        yield from (self._home / name for name in _SHELL_SETTINGS + _TOOL_SETTINGS)
        yield from (tree for path in (*self._folders, *self._private) for tree in checkouts_around(path)[:1])
        for folder, name in self._modules:
            yield from (folder / name, folder / f"{name}.py", folder / "__pycache__")

    def _environments(self) -> Iterator[Path]:
        """Yield the installed packages that the agent or the repository's commands may run from."""
        python = filter(None, [self._settings.sandbox.python])
        places = [*map(Path, os.get_exec_path()), *scripts_of(self._settings.agent.command or "")]
        yield from real_paths([sys.prefix, sys.base_prefix])
        for place in (*places, *python, *self._links):
            folders = (place, *place.parents)
            yield from real_paths(each for each in folders if is_environment(each) or each.name == "node_modules")

    def _own_scripts(self) -> set[Path]:
        scripts = real_paths(scripts_of(self._settings.agent.command or ""))
        modules = {module for script in scripts for module in modules_beside(script)}
        if root := self._repository:
            inside = [path for path in modules if path.is_relative_to(root)]
            modules -= {path for path in inside if is_ignored(root, path.relative_to(root))}
        return {*scripts, *modules}

    def _importable(self) -> set[tuple[Path, str]]:
        return {(folder, module.name) for folder in self._import_folders for module in iter_modules([str(folder)])}

    def _is_shared(self, folder: Path) -> bool:
        """Tell whether a folder holds too much else to be closed as a whole."""
        return self._home.is_relative_to(folder) or self._temporary.is_relative_to(folder)

    def _is_work(self, path: Path) -> bool:
        """Tell whether an entry of a shared folder may be part of the problem that lies there."""
        is_setting = path.name.startswith(".") and not path.name.startswith(".env")
        is_software = str(path) in _SYSTEM + _SERVICES or any(
            Path(each).is_relative_to(path) for each in os.get_exec_path()
        )
        return not (is_setting or is_software or path.is_symlink() or self._is_shared(path))

    def _is_data(self, path: Path, installed: Rules) -> bool:
        """What is installed stays readable, since the agent may need it as much as the evaluator does."""
        if any(map(path.is_relative_to, _SERVICES)) and not path.is_relative_to("/dev/shm"):
            return False
        return installed.at(path) is Access.WRITE or (
            is_users_file(path) and str(path.parent) not in os.get_exec_path()
        )

    def _check_grants(self, vital: Collection[Path]) -> None:
        agent = self._settings.agent
        for name, paths in (("read", agent.read), ("write", agent.write), ("hide", agent.hide)):
            for path in paths:
                if not path.exists():
                    raise InputError(f"agent.{name} names {path}, which does not exist.")
                if name != "hide" and any(map(path.resolve().is_relative_to, vital)):
                    raise InputError(f"agent.{name} names {path}, but the evaluator and the run's folder stay closed.")
                if name == "hide" and self._is_shared(path.resolve()):
                    raise InputError(f"agent.hide names {path}, which holds the home folder or the temporary one.")


def _folders_of(problem: Problem) -> Iterator[Path]:
    if problem.folder:
        yield problem.folder
    if isinstance(problem, RepositoryProblem):
        yield problem.table.path
    if isinstance(problem, ForeignProblem):
        yield problem.harness.root


def _private_files(problem: Problem, settings: Settings) -> Iterator[Path]:
    yield from (*kind_of(problem).secrets, *settings.agent.hide, *filter(None, [settings.epochs.scorer]))
    if isinstance(problem, RepositoryProblem):
        yield from holdout_files(problem)
        yield from (problem.table.path / name for name in problem.listing.included)


def _links_of(problem: Problem) -> list[Path]:
    """What a copy of the repository only points to."""
    if not isinstance(problem, RepositoryProblem):
        return []
    paths = (problem.table.path / name for name in problem.listing)
    return [path for path in paths if path.is_symlink() or is_environment(path)]
