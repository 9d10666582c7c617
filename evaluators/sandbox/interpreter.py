"""The Python interpreter in which candidates run, which is Skerry's own unless `sandbox.python` names another."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import msgpack

from skerry.evolve.errors import InputError

STARTUP = Path(__file__).resolve().with_name("startup")
_MSGPACK = os.path.dirname(msgpack.__file__)
GUEST_FOLDERS = (str(STARTUP.parent), _MSGPACK)
_PROBE_SECONDS = 60
# Every version of Python can parse this, so an old one gets as far as saying what it is.
_PROBE = """import sys
if sys.version_info < (3, 10): sys.exit("It is Python %d.%d." % sys.version_info[:2])
del sys.path[0]
exec(open(sys.argv[1], "rb").read())"""


class Interpreter(NamedTuple):
    """Where an interpreter and its packages lie."""

    executable: str
    prefixes: list[str]
    libraries: list[str]
    user_base: str
    editable: list[str]  # These are the folders and modules of editable installs.
    searched: list[str]  # These folders are on its path because a .pth file names them.

    def guest_command(self, channel: int) -> list[str]:
        """Return the command that serves one candidate on the descriptor `channel`."""
        return [self.executable, str(STARTUP.with_name("guest_main.py")), str(channel), _MSGPACK]


def find_interpreter(python: Path | None) -> Interpreter:
    """Ask an interpreter, or that of an environment's folder, to describe itself. None stands for Skerry's own."""
    executable = python.resolve() / "bin" / "python" if python and python.is_dir() else python or Path(sys.executable)
    try:
        done = subprocess.run(
            [executable, "-B", "-c", _PROBE, STARTUP.with_name("interpreter_probe.py")],
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS if python else None,
        )
        return Interpreter(**json.loads(done.stdout.rstrip().rpartition(b"\n")[2]))
    except OSError as error:
        reason = f"{executable} cannot be run: {error.strerror}."
    except subprocess.TimeoutExpired:
        reason = "It did not answer."
    except (ValueError, TypeError):
        reason = done.stderr.decode(errors="replace").strip()[-500:] or "It is another program."
    if not python:
        raise OSError(reason)
    raise InputError(
        f"sandbox.python must name Python 3.10 or later, or a virtual environment of it, and names {python}. {reason}"
    )
