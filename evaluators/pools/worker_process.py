"""The coordinator's handle on one worker and its fork server."""

import asyncio
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from skerry.evaluators.kinds import WorkerSetup
from skerry.evaluators.pools.grants import sandbox_of
from skerry.evaluators.reply import EVALUATOR_TIMEOUT, PROGRAM_TIMEOUT, SUSPENDED, Reply, evaluator_failure, interrupted
from skerry.evaluators.requests import Draw, Verify, WorkerRequest
from skerry.evaluators.sandbox.clock import ProgramClock, Stopwatch
from skerry.evaluators.sandbox.environment import thread_variables
from skerry.evaluators.sandbox.hints import with_hint
from skerry.evaluators.sandbox.isolation import Isolation
from skerry.evaluators.sandbox.launch import start_fork_server
from skerry.evaluators.sandbox.spec import OUTSIDE_SIGNALS, PROBE_SUFFIX
from skerry.evaluators.worker.llm import Judge, JudgeFailure, Questions
from skerry.evaluators.worker.others import ServersWanted
from skerry.evolve.problem import Problem
from skerry.evolve.system.link import Link
from skerry.evolve.types import Completion, Evaluation, Outcome, Owner

_GRACE_SECONDS = 2  # This leaves time for the sandbox's own report of a timeout, which says more than ours.
_TICK_SECONDS = 0.1


class WorkerProcess:
    """An evaluator's process and its fork server. Creating one raises OSError if the machine cannot start them."""

    isolation: Isolation  # The pool sets this from the worker's first answer.

    def __init__(self, problem: Problem, setup: WorkerSetup, hidden: Sequence[Path], quiet: bool) -> None:
        settings = setup.settings
        self._limits, self._was_stopped = settings.limits, False
        self._grants, self._scratch = settings.sandbox, _scratch_folder()
        self._sandbox_in = partial(sandbox_of, problem, setup, [*hidden, *setup.hidden])
        self._others: dict[str, subprocess.Popen[bytes]] = {}  # These fork servers go by their scratch folders.
        self._supplied: list[socket.socket] = []  # macOS may shut a socket whose sender closes it on its way.
        spec, self._access = self._sandbox_in(self._scratch)
        self.workspace = f"{self._scratch}-work/copy" if setup.workspace else ""
        if setup.workspace:
            os.mkdir(os.path.dirname(self.workspace), 0o700)
            os.mkdir(self.workspace)
            spec = spec._replace(workspace=self.workspace, workspace_bytes=setup.workspace.size)
        ours, theirs = socket.socketpair()
        control, served = socket.socketpair()
        self._supply, supplied = socket.socketpair()
        self._link = Link(ours)
        with theirs, control, served, supplied, tempfile.TemporaryFile(buffering=0) as clock:
            clock.write(bytes(ProgramClock.SIZE))
            self._clock = ProgramClock(clock.fileno())
            descriptors = [theirs.fileno(), control.fileno(), clock.fileno(), supplied.fileno()]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-B", "-m", "skerry.evaluators.worker", *map(str, descriptors)],
                env={"PYTHONUTF8": "1", **thread_variables(settings.sandbox.threads), **os.environ},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if quiet else 2,  # Standard output is kept for JSON.
                stderr=subprocess.DEVNULL if quiet else 2,
                pass_fds=descriptors,
                start_new_session=True,
            )
            try:
                self._server = start_fork_server(
                    spec, settings.sandbox, control=served.fileno(), clock=clock.fileno(), worker=self._process.pid
                )
            except BaseException:
                self.kill()
                raise

    @property
    def alive(self) -> bool:
        """Whether the worker and its fork servers are all still running."""
        return all(process.poll() is None for process in (self._process, self._server, *self._others.values()))

    @property
    def killed_from_outside(self) -> bool:
        """Whether a worker that has ended got a signal that a crash does not send."""
        return -self._process.returncode in OUTSIDE_SIGNALS

    async def ask(self, message: Any, seconds: float, judge: Judge | None = None) -> Any:
        """Send a message and return the answer, for which the evaluator may use `seconds` of its own time.

        It raises TimeoutError if either clock runs out, and EOFError if the worker ended. ConnectionError means that
        it ended before it had read the message.
        """
        self._stopwatch, self._was_stopped, self._clock.expired = Stopwatch(self._clock), False, False
        loop, self._earlier_sandboxes = asyncio.get_running_loop(), self._clock.sandboxes
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            self._stopwatch.update(_TICK_SECONDS)
            with suppress(psutil.Error):
                self._was_stopped |= psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED
            if self._stopwatch.evaluator > seconds or self._program_is_overdue():
                deadline.reschedule(loop.time() + _TICK_SECONDS)  # An answer that has just arrived is still read.
            else:
                timer = loop.call_later(_TICK_SECONDS, look)

        timer = loop.call_later(_TICK_SECONDS, look)
        try:
            async with asyncio.timeout(None) as deadline:
                while isinstance(answer := await self._link.ask(message), Questions | ServersWanted):
                    message = await _answers(answer, judge) if isinstance(answer, Questions) else self._add(answer)
                return answer
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)  # Its own exit status must not be replaced by that of our signal.
            raise
        finally:
            timer.cancel()

    async def run(self, request: WorkerRequest, judge: Judge | None) -> Reply:
        """Have the worker serve one request. If it hangs or ends, the reply says whose failure that is."""
        try:
            reply: Reply = await self.ask(request, self._limits.evaluator_limit, judge)
        except TimeoutError:
            return self._timed_out()
        except EOFError:
            self.kill()
            if self.killed_from_outside:
                return interrupted("The evaluator's process was killed.")
            status = self._process.returncode
            return Reply(evaluator_failure(f"The evaluator's process crashed or exited ({status=})."), retire=True)
        if not isinstance(request, Verify | Draw) and reply.result.feedback and reply.result.owner is Owner.CANDIDATE:
            feedback = with_hint(reply.result.feedback, self._access)
            reply = reply._replace(result=replace(reply.result, feedback=feedback))
        return reply._replace(interruption=SUSPENDED) if self._was_stopped else reply

    def kill(self) -> None:
        """Kill the evaluator's processes. The fork server then finds its socket closed, and ends its candidate."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._link.close()
        for connection in (self._supply, *self._supplied):
            connection.close()

    def join(self, seconds: float) -> bool:
        """Wait for the fork servers of a killed worker to end, and tell whether they did."""
        servers = [self._server, *self._others.values()]
        for server in servers:
            if server.poll() is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(server.pid, signal.SIGCONT)  # A suspended server could not clean up.
        try:
            for server in servers:
                server.wait(seconds)
        except subprocess.TimeoutExpired:
            return False
        for folder in filter(None, (self._scratch, *self._others, os.path.dirname(self.workspace))):
            shutil.rmtree(folder, ignore_errors=True)  # The server has done this, unless it was killed.
            with suppress(OSError):
                os.unlink(folder + PROBE_SUFFIX)
        return True

    def _add(self, wanted: ServersWanted) -> OSError | None:
        """Start further fork servers and hand them to the worker, or return why they cannot be started."""
        try:
            for _ in range(wanted.number):
                # An opponent idles while others play, and the candidate's server already limits the evaluator.
                spec = self._sandbox_in(_scratch_folder())[0]._replace(evaluator_seconds=math.inf)
                control, served = socket.socketpair()
                self._supplied.append(control)
                with served, tempfile.TemporaryFile(buffering=0) as clock:
                    clock.write(bytes(ProgramClock.SIZE))
                    self._others[spec.scratch] = start_fork_server(
                        spec, self._grants, control=served.fileno(), clock=clock.fileno(), worker=self._process.pid
                    )
                    socket.send_fds(self._supply, [b"."], [control.fileno(), clock.fileno()])
        except OSError as error:
            return error
        return None

    def _program_is_overdue(self) -> bool:
        sandboxes = max(1, self._clock.sandboxes - self._earlier_sandboxes)  # Each of a repository's commands has one.
        seconds, watch = self._limits.seconds, self._stopwatch
        others_limit = len(self._others) * (seconds + _GRACE_SECONDS)
        return watch.program > sandboxes * seconds + _GRACE_SECONDS or watch.others > others_limit

    def _timed_out(self) -> Reply:
        if self._was_stopped:
            return interrupted(SUSPENDED)
        if self._clock.expired and self._program_is_overdue():  # A callback outlasted the program that made it.
            return Reply(Evaluation(Outcome.TIMEOUT, feedback=PROGRAM_TIMEOUT), retire=True)
        if self._program_is_overdue():
            return interrupted("The sandbox stopped responding.")
        return Reply(evaluator_failure(EVALUATOR_TIMEOUT), retire=True)


def _scratch_folder() -> str:
    return os.path.realpath(os.path.join(tempfile.gettempdir(), f"skerry-{uuid.uuid4().hex[:12]}"))


async def _answers(questions: Questions, judge: Judge | None) -> list[Completion]:
    if not judge:
        return [Completion(provider_fault="this command asks no model")]
    try:
        return await judge(questions.prompts)
    except Exception as error:
        raise JudgeFailure(error) from None
