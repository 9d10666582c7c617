"""Where research looks things up: the user's documents, command and function."""

import asyncio
import os
import shutil
import signal
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from skerry.evolve.config.method_settings import Research
from skerry.evolve.config.plugins import load_plugin
from skerry.evolve.errors import InputError, SkerryError, Stop
from skerry.evolve.prompting.passages import most_relevant, read_notes, shares_a_word
from skerry.evolve.system.calls import call_off_loop
from skerry.evolve.system.files import storable

MAX_RESULT_CHARACTERS = 8000
_PASSAGES = 3


class Sources:
    """Puts a query to each source that the settings name. Mistakes in those settings raise InputError at once."""

    def __init__(self, settings: Research) -> None:
        self._seconds = settings.seconds
        self._sources: dict[str, Callable[[str], Awaitable[object]]] = {}
        if settings.documents:
            if not (passages := read_notes(settings.documents, "research.documents")):
                raise InputError("research.documents holds no text. In a folder, the .txt and .md files are read.")
            self._sources["research.documents"] = partial(_passages_on, passages)
        if settings.command:
            if not shutil.which(settings.command[0]):
                raise InputError(f"research.command starts with {settings.command[0]}, which is not a program here.")
            self._sources["research.command"] = partial(_output_of, settings.command)
        if settings.function:
            self._sources["research.function"] = partial(call_off_loop, load_plugin(settings.function))

    def __bool__(self) -> bool:
        return bool(self._sources)

    async def look_up(self, query: str, say_once: Callable[[str, str], None]) -> str:
        """What the sources find. One that fails finds nothing, and the user is told the first time."""
        texts = []
        for name, source in self._sources.items():
            try:
                found = await asyncio.wait_for(source(query), self._seconds)
            except Stop:
                raise
            except Exception as error:
                cause = "it passed research.seconds" if isinstance(error, TimeoutError) else str(error) or repr(error)
                say_once(name, f"The search goes on without the queries on which {name} fails. The first time: {cause}")
                continue
            text = "\n\n".join(map(str, found)) if isinstance(found, list | tuple) else str(found or "")
            texts.append(storable(text[: MAX_RESULT_CHARACTERS // len(self._sources)]).strip())
        return "\n\n".join(filter(None, texts))


async def _passages_on(passages: list[str], query: str) -> list[str]:
    return [passage for passage in most_relevant(passages, query, _PASSAGES) if shares_a_word(passage, query)]


async def _output_of(command: tuple[str, ...], query: str) -> str:
    """The query is the command's input, so nothing that a model writes can become a word of a command line."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        given.write(f"{query}\n".encode())
        given.seek(0)
        process = await asyncio.create_subprocess_exec(
            *command, stdin=given, stdout=output, stderr=errors, start_new_session=True
        )
        try:
            status = await process.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        (file := errors if status else output).seek(0)
        text = file.read(MAX_RESULT_CHARACTERS).decode("utf-8-sig", errors="replace")
    if status:
        raise SkerryError(f"it exited with status {status}. {text[-500:]}".strip())
    return text
