"""Starting a command under one of the layers that can enforce an agent's rules."""

import os
import subprocess
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from skerry.agent import mounts, seatbelt
from skerry.agent.access import Access, Rules
from skerry.agent.command import logs_of
from skerry.agent.stand_in import StandIn
from skerry.evaluators.sandbox import libc

WORK = "work"  # This is the agent's folder within the session's.
_CANNOT_RUN = 126


class Layer(StrEnum):
    """A means of confinement. One is enough."""

    NAMESPACES = "namespaces"
    LANDLOCK = "landlock"
    SEATBELT = "seatbelt"


class Launcher:
    """Starts one command in a session's folder, which lies in the temporary folder. Without a layer it is free."""

    def __init__(self, session: Path, layer: Layer | None, rules: Rules) -> None:
        self._session, self._layer, self._rules = session, layer, rules
        self._stand_ins: list[StandIn] = []
        self._variables = dict(os.environ)
        self._blank = session / "blank"
        rules.set([session], Access.NONE)
        rules.set([session / WORK], Access.WRITE)

    def start(self, command: str) -> subprocess.Popen[bytes]:
        """Run the command with the shell. Its output goes to this process's standard error."""
        words, temporary = ["/bin/sh", "-c", command], self._session.parent
        if self._layer is Layer.NAMESPACES:
            self._blank.touch(0)
            self._stand_in(temporary, "tmp").add_mount_points()
        elif self._layer is Layer.LANDLOCK:
            self._create_logs(command)
            self._replace_folders()
        elif self._layer is Layer.SEATBELT:
            words = seatbelt.agent_profile(self._rules, temporary).command(words)
        return subprocess.Popen(
            words,
            env=self._variables,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
            preexec_fn=self._enter,
        )

    def finish(self) -> None:
        """Keep what the command has added to the user's folders. None of its processes may be left."""
        for stand_in in self._stand_ins:
            stand_in.keep_additions()

    def _stand_in(self, real: Path, name: str) -> StandIn:
        self._stand_ins.append(stand_in := StandIn(real, self._session / name, self._rules))
        return stand_in

    def _create_logs(self, command: str) -> None:
        """Landlock would let the command append to a file beside a closed path, but not create it."""
        for path in (Path(os.path.realpath(log)) for log in logs_of(command)):
            if self._rules.at(path) is Access.WRITE and path.parent in self._rules.divided():
                with suppress(OSError):
                    path.touch(exist_ok=False)

    def _replace_folders(self) -> None:
        """Landlock lets nothing new into the temporary folder, nor into a home folder that holds a closed path."""
        folders = {"TMPDIR": self._session / "tmp"}
        folders["TMPDIR"].mkdir()
        if (home := Path(os.path.expanduser("~")).resolve()) in self._rules.divided():
            (stand_in := self._stand_in(home, "home")).add_links()
            folders["HOME"] = stand_in.folder
        self._rules.set(folders.values(), Access.WRITE)
        self._variables |= {name: str(folder) for name, folder in folders.items()}

    def _enter(self) -> None:
        try:
            if self._layer is Layer.NAMESPACES:
                mounts.apply(self._rules, self._stand_ins[0], self._blank)
            elif self._layer is Layer.LANDLOCK:
                from skerry.agent import landlock  # Its library exists only on Linux.

                landlock.apply(self._rules, self._session.parent)
            libc.die_with_parent()
            os.chdir(self._session / WORK)  # This comes last, since `..` would lead behind the mounts.
        except Exception as error:
            os.write(2, f"The command was not started: {error}".encode(errors="replace"))
            os._exit(_CANNOT_RUN)
