"""Tests and scorers that a model wrote. Only data passes between their sandbox and the program's."""

import builtins
from functools import cache
from pathlib import Path
from typing import Any

from skerry.evaluators.sandbox.session import ProgramError, Reference, Session
from skerry.evaluators.sandbox.wire import WireError
from skerry.evaluators.worker.interface import interface_of
from skerry.evaluators.worker.loading import WorkerSpec
from skerry.evolve.errors import Invalid

_DRIVER = "script_driver.py"


@cache
def driver_files() -> dict[str, str]:
    """The files of a script's sandbox."""
    return {_DRIVER: Path(__file__).with_name(_DRIVER).read_text(encoding="utf-8")}


def run(script: str, result: str, ours: Session, program: Session, spec: WorkerSpec) -> float:
    """Run a script in the session `ours`, and return the value that the expression `result` then has."""
    interface, objects = interface_of(spec.seeds), list[Reference]()
    defined = program.request("load", spec.filename, 0)
    # A program must not supply a name that the script means otherwise, such as `sorted` or a forgotten import.
    expected = interface.classes | interface.others
    names = [name for name in defined if isinstance(name, str)] if isinstance(defined, list) else []
    names = [name for name in names if (name in expected if expected else not hasattr(builtins, name))]

    def relay(number: Any, name: Any, arguments: Any, keywords: Any) -> tuple[str, Any]:
        """The script's words are passed on as data. None of them is looked up in this process."""
        if type(number) is not int or type(name) is not str or not isinstance(arguments, list | None):
            raise ours.error("It sent a malformed call.")
        try:
            if arguments is None:
                return "value", program.request("get", number, name)
            wrap = Reference if number == 0 and interface.is_class(name) else None
            value = program.request("call", number, name, keywords, *arguments, wrap=wrap)
        except ProgramError as error:
            if not error._kind_:  # The program ended or broke the protocol, which no script may take for an answer.
                raise
            return "raised", (error._kind_, str(error))
        if not isinstance(value, Reference):
            return "value", value
        objects.append(value)
        return "object", value._address_.number

    ours.request("load", _DRIVER, 0)
    try:
        verdict = ours.request("call", 0, "run", {}, script, result, names, relay)
    except WireError as error:
        raise program.error(f"The program's result was refused: {error}.") from None
    match verdict:
        case ("score", float(score)):
            return score
        case ("program", str(text)):
            raise program.error(text.partition(": ")[2] or text)
        case ("script", str(text)):
            raise Invalid(text)
    raise ours.error("It gave no verdict.")
