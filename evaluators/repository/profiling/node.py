"""Profiling every Node process of a benchmark, with V8's own profiler."""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from skerry.evaluators.repository.profiling.base import FOLDER, NoProfile, Subject
from skerry.evaluators.repository.profiling.profile import Frame, Sample

# Node 20 refuses --cpu-prof in NODE_OPTIONS, and `npm run` leaves no other way in.
_HOOK = """\
const session = new (require("inspector").Session)();
const output = `${__dirname}/node-${process.pid}-${require("worker_threads").threadId}`;
session.connect();
session.post("Profiler.enable");
session.post("Profiler.setSamplingInterval", { interval: 500 });
session.post("Profiler.start");
process.on("exit", () => session.post("Profiler.stop", (error, result) => {
  if (!error) require("fs").writeFileSync(output, JSON.stringify(result.profile));
}));
"""


def sample_node(subject: Subject) -> list[Sample]:
    """The garbage collector has no stack, so its time is left out of the whole."""
    options = shlex.quote(f"--require {json.dumps(f'{subject.output}/hook.cjs')}")
    script = f'export NODE_OPTIONS={options}" $NODE_OPTIONS"\n{subject.table.benchmark}'
    done = subject.run(script, {f"{FOLDER}/hook.cjs": _HOOK})
    if done.status:
        raise NoProfile(f"The benchmark failed while Node was profiled.{done.excerpt}")
    stacks: list[tuple[float, list[Frame]]] = []
    for output in subject.outputs("node-"):
        with suppress(ValueError, LookupError, TypeError):  # Its process ended while it wrote.
            stacks += _stacks_in(json.loads(output), subject)
    collecting = sum(seconds for seconds, frames in stacks if frames[0].symbol == "(garbage collector)")
    stacks = [stack for stack in stacks if stack[1][0].symbol not in ("(idle)", "(garbage collector)")]
    whole = max(done.seconds - collecting, sum(seconds for seconds, _ in stacks))
    return [Sample(seconds / whole, frames) for seconds, frames in stacks]


def _stacks_in(profile: Mapping[str, Any], subject: Subject) -> Iterator[tuple[float, list[Frame]]]:
    """V8 knows the lines of the innermost function only, so a caller is placed at its first line, as a whole."""
    nodes = {node["id"]: node for node in profile["nodes"]}
    tick = (profile["endTime"] - profile["startTime"]) / 1e6 / max(1, len(profile["samples"]))
    waiting: list[tuple[Any, list[Frame]]] = [(profile["nodes"][0], [])]
    while waiting:
        node, callers = waiting.pop()
        call = node["callFrame"]
        path = subject.relative(unquote(call["url"].removeprefix("file://"))) or "<native>"
        frame = Frame(path, call["lineNumber"] + 1, call["functionName"], knows_line=False)
        waiting += [(nodes[child], [frame, *callers]) for child in node.get("children", ())]
        left = node.get("hitCount", 0)
        for position in node.get("positionTicks", ()):
            left -= position["ticks"]
            # The line of an inlined function may be given to its caller, whose own frame therefore stays.
            yield tick * position["ticks"], [Frame(path, position["line"], frame.symbol), frame, *callers]
        if left > 0:
            yield tick * left, [frame, *callers]
