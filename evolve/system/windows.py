"""The refusal on Windows, which has neither fork nor any of the sandbox's layers."""

import sys
from types import TracebackType
from typing import NoReturn


def refuse_import() -> NoReturn:
    """Raise an ImportError. If nothing catches it, as in the `skerry` command, only its message is printed."""
    refusal = ImportError(
        "Skerry does not run on Windows itself. Use WSL 2: run `wsl --install`, and install Skerry inside it."
    )
    usual = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if error is refusal:
            print(f"Error: {error}", file=sys.stderr)
        else:
            usual(kind, error, traceback)

    sys.excepthook = report
    raise refusal
