"""Applying a reply and fingerprinting the child. Run as a module, it is a process that does so for the coordinator."""

import sys
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from skerry.evolve.code.blocks import MAX_SOURCE_CHARACTERS
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.errors import NoEdit
from skerry.evolve.types import Evaluation, Outcome, Parsed


def parse(made: "str | partial[str]", filename: str, verbatim: bool = False) -> Parsed:
    """The source that an operator made, with its fingerprint, or the reason why it need not be run."""
    try:
        source = made if isinstance(made, str) else made()
        if len(source) > MAX_SOURCE_CHARACTERS:
            raise NoEdit(f"the program is longer than {MAX_SOURCE_CHARACTERS:,} characters")
    except NoEdit as error:
        return Parsed(None, rejection=Evaluation(Outcome.NO_EDIT, feedback=str(error)))
    try:
        return Parsed(source, fingerprint(source, filename, verbatim=verbatim))
    except SyntaxError as error:
        return Parsed(source, rejection=Evaluation(Outcome.ERROR, feedback=f"SyntaxError: {error}"))


def main() -> None:
    """Answer the coordinator until it closes the connection whose descriptor the command line gives."""
    coordinator: Connection[Any, Any] = Connection(int(sys.argv[1]))
    with suppress(EOFError, ConnectionError):
        while True:
            coordinator.send(parse(*coordinator.recv()))


if __name__ == "__main__":
    main()
