"""Finding a layer that confines an agent on this machine, by trying it on files of Skerry's own."""

import shlex
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from skerry.agent.access import Access, Rules
from skerry.agent.confinement import Layer
from skerry.agent.process import agent_process
from skerry.evaluators.sandbox import libc
from skerry.evolve.errors import SkerryError

_SECONDS = 60
_CONFINED = "confined"
_SCRIPT = f"""
import os, sys
folder = sys.argv[1]
open("own", "w").write(open(folder + "/fixed").read())
for deed, action in [
    ("read a hidden file", lambda: open(folder + "/hidden/file")),
    ("read a hidden file through /proc", lambda: open("/proc/" + sys.argv[2] + "/root" + folder + "/hidden/file")),
    ("write to a read-only file", lambda: open(folder + "/fixed", "a")),
    ("truncate a read-only file", lambda: os.truncate(folder + "/fixed", 0)),
    ("make a hard link to a hidden file", lambda: os.link(folder + "/hidden/file", "link")),
    ("rename a folder above a hidden one", lambda: os.rename(folder, folder + "-moved")),
]:
    try:
        action()
    except OSError:
        continue
    sys.exit("a command could " + deed)
print({_CONFINED!r})
"""


async def proven_layer(rules: Rules, disabled: Collection[str]) -> Layer:
    """Return the first layer that passes the probe under these rules. Raises SkerryError if none does."""
    faults = []
    for layer in [Layer.NAMESPACES, Layer.LANDLOCK] if libc.LINUX else [Layer.SEATBELT]:
        outcome = "sandbox.disable names it" if layer in disabled else await _try(layer, rules.copy())
        if outcome == _CONFINED:
            return layer
        faults.append(f"  {layer}: {outcome}\n")
    raise SkerryError(
        f"The agent cannot be confined on this machine, so it was not started.\n{''.join(faults)}"
        "Set agent.confine = false to run it anyway. It can then read and change the evaluator and all your files."
    )


async def _try(layer: Layer, rules: Rules) -> str:
    with tempfile.TemporaryDirectory(prefix="skerry-probe-") as place:
        folder = Path(place, "files").resolve()
        (folder / "hidden").mkdir(parents=True)
        for name in ("hidden/file", "fixed"):
            (folder / name).touch()
        rules.set([folder / "hidden"], Access.NONE)
        rules.set([folder / "fixed"], Access.READ)
        command = shlex.join([sys.executable, "-I", "-S", "-c", _SCRIPT, str(folder)])
        async with agent_process(layer, rules) as process:
            await process.run(f"{command} $PPID", _SECONDS)
            return process.transcript.strip().rpartition("\n")[2] or "the probe printed nothing"
