"""What an evaluator is handed: the candidate's functions, and commands in its sandbox."""

from collections.abc import Callable, Sequence
from os import PathLike, fspath
from subprocess import CompletedProcess
from typing import Any

from skerry.evaluators.sandbox.session import ProgramError, Session


class MissingName(ProgramError, AttributeError):
    """The evaluator asked for a name that the candidate does not define. `hasattr` treats it as absent."""


class ProgramProxy:
    """A proxy for the candidate's module in the sandbox. Arguments and results are copied, as plain data."""

    def __init__(self, session: Session, functions: Any) -> None:
        self.__session = session
        self.__functions = functions if isinstance(functions, list) else []

    def __getattr__(self, name: str) -> Any:
        if any(isinstance(function, str) and function == name for function in self.__functions):
            setattr(self, name, function := self.__function(name))
            return function
        match self.__session.request("get", name):
            case [value]:
                return value
        raise MissingName(f"The program does not define `{name}`.")

    def __function(self, name: str) -> Callable[..., Any]:
        request = self.__session.request

        def call(*arguments: Any, **keywords: Any) -> Any:
            return request("call", name, list(arguments), keywords)

        return call


class SandboxHandle:
    """An evaluator's access to the candidate's files and scratch folder, for programs in any language."""

    def __init__(self, session: Session, files: dict[str, str], result_limit: int) -> None:
        self.files = files
        self._session, self._output_limit = session, result_limit // 3

    def write(self, name: str, content: str | bytes) -> None:
        """Put a file beside the candidate's. The candidate can read it."""
        self._session.request("write", name, _bytes(content))

    def run(
        self, command: Sequence[str | PathLike[str]], *, input: str | bytes = "", check: bool = True
    ) -> CompletedProcess[str]:
        """Run a command in the scratch folder. With `check`, its failure is the candidate's error."""
        if isinstance(command, str):
            raise TypeError('sandbox.run takes a list, such as ["cc", "program.c"]')
        words = [fspath(word) for word in command]
        match self._session.request("run", words, _bytes(input), self._output_limit):
            case [int(status), bytes(output), bytes(errors)]:
                done = CompletedProcess(words, status, _text(output), _text(errors))
            case _:
                raise ProgramError("The program interfered with a command.")
        if check and done.returncode:
            raise ProgramError(f"{words[0]} ended with status {done.returncode}.\n{done.stderr[:1500]}".strip())
        return done


def _bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
