"""What an evaluator is handed: the candidate's functions, and commands in its sandbox."""

import re
from collections.abc import Sequence
from functools import partial
from os import PathLike, fspath
from subprocess import CompletedProcess
from typing import Any

from skerry.evaluators.sandbox.session import Session
from skerry.evaluators.worker.handles import Access, Handle, MissingName, remote_function
from skerry.evaluators.worker.interface import interface_of
from skerry.evolve.system.secrets import masked

_SHOWN_CHARACTERS = 3600  # This leaves room for the command within the limit on feedback.
_FIRST_ERROR = re.compile(r"\berror(\[\w+\])?:")


class ProgramProxy:
    """A proxy for the candidate's module in the sandbox. Data is copied, and other objects are used through handles.

    `seeds` holds the text of the seeds' files, which show where the evaluator expects an object.
    """

    def __init__(self, session: Session, functions: Any, seeds: tuple[str, ...] = ()) -> None:
        self.__session, self.__interface = session, interface_of(seeds)
        self.__functions = functions if isinstance(functions, list) else []
        session.unexpected_libraries = self.__interface.unused_libraries

    def __getattr__(self, name: str) -> Any:
        session, interface = self.__session, self.__interface
        is_callable = any(isinstance(function, str) and function == name for function in self.__functions)
        is_class = is_callable and interface.is_class(name)
        access = Access.ALL if name in interface.makers else Access.FIELDS
        if is_callable and not is_class:
            value = remote_function(session, interface, None, name, access)
        else:
            match session.request(
                "get", 0, name, wrap=partial(Handle, interface, Access.CLASS if is_class else access)
            ):
                case [Handle() as value] if is_class and value._address_.type_name != "class":
                    value = remote_function(session, interface, None, name, Access.ALL)
                case [value]:
                    pass
                case _:
                    raise session.error(f"The program does not define `{name}`.", MissingName)
        if is_callable:
            setattr(self, name, value)
        return value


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
                raise self._session.error("The program interfered with a command.")
        if check and done.returncode:
            raise self._session.error(f"{words[0]} ended with status {done.returncode}.\n{_shown(done)}".strip())
        return done


def _shown(done: CompletedProcess[str]) -> str:
    """Shorten both outputs to fit in the feedback. A short one leaves its room to the other."""
    output, errors = done.stdout.strip(), done.stderr.strip()
    room = max(_SHOWN_CHARACTERS // 2, _SHOWN_CHARACTERS - min(len(output), len(errors)))
    return "\n".join(shortened(text, room) for text in (output, errors) if text)


def shortened(text: str, room: int) -> str:
    """Keep the start, where a compiler's first error is, and the end, where tests are summed up."""
    if len(text := masked(text)) <= room:
        return text
    head, start = room * 2 // 5, 0
    if (error := _FIRST_ERROR.search(text, 0, len(text) - room)) and error.start() > head // 2:  # Warnings came first.
        start = max(text.rfind("\n", 0, error.start()) + 1, error.start() - head // 2)
    return ("[...]\n" if start else "") + f"{text[start : start + head]}\n[...]\n{text[head - room :]}"


def _bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
