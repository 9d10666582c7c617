"""What a fork server found out about its own isolation, and whether programs may run in it."""

import json
import socket
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from skerry.evolve.errors import SkerryError

if TYPE_CHECKING:
    from skerry.evolve.config.sandbox_settings import Sandbox

READING, WRITING, NETWORK = "read your files", "change your files", "reach the network"
# Any one of these layers is enough to stop it. Landlock does not count for the network, since it stops only TCP.
_GUARDS = {
    READING: ("landlock", "seatbelt"),
    WRITING: ("landlock", "namespaces", "seatbelt"),
    NETWORK: ("seccomp", "namespaces", "seatbelt"),
}
DANGERS = tuple(_GUARDS)
NEEDS = {
    "landlock": "Linux 5.13 or later with Landlock turned on",
    "seccomp": "libseccomp, and a kernel or container that allows its filters",
    "namespaces": "user namespaces, which Docker and recent Ubuntu refuse",
    "seatbelt": "macOS, outside any other sandbox",
}


class NotIsolated(SkerryError):
    """A program would have access that the user has not allowed. No retry can mend that."""


class Isolation(NamedTuple):
    """Whether each of this system's layers is active, and the dangers that the probe found open."""

    protections: dict[str, bool]
    dangers: list[str]

    def require(self, grants: "Sandbox", waived: Collection[str] = ()) -> None:
        """Raise NotIsolated unless `sandbox.disable` names every layer that should have stopped an open danger."""
        if grants.strict and (inactive := [name for name, is_active in self.protections.items() if not is_active]):
            raise NotIsolated(f"sandbox.strict is set, and these protections are missing: {', '.join(inactive)}.")
        dangers = [danger for danger in self.dangers if danger not in waived]
        layers = guards_of(dangers, self.protections)
        if not (missing := [layer for layer in layers if layer not in grants.disable]):
            return
        setting = f"sandbox.disable={json.dumps([*grants.disable, *missing], separators=(',', ':'))}"
        needs = "".join(f"\n  {layer} needs {NEEDS[layer]}." for layer in missing)
        raise NotIsolated(
            f"The sandbox on {socket.gethostname()} does not isolate programs: a test showed that they could "
            f"{in_words(dangers)}. None was run. These layers are missing or have no effect:{needs}\n"
            f"If this machine holds nothing that a model's code could harm, add --set '{setting}'. "
            "A run remembers that, also for its export."
        )


def guards_of(dangers: Collection[str], layers: Iterable[str]) -> list[str]:
    """List those of the layers that should stop any of the dangers."""
    return [layer for layer in layers if any(layer in _GUARDS[danger] for danger in dangers)]


def unguarded(protections: Mapping[str, bool]) -> list[str]:
    """List the dangers that no active layer stops."""
    return [danger for danger, layers in _GUARDS.items() if not any(map(protections.get, layers))]


def describe_protections(protections: Mapping[str, bool]) -> str:
    """Name the active and the missing layers, and say what programs can do for want of those."""
    active = [name for name, is_active in protections.items() if is_active]
    if not (missing := [name for name in protections if name not in active]):
        return f"Sandbox: {', '.join(active)}."
    dangers = unguarded(protections)
    effect = f"so programs can {in_words(dangers)}" if dangers else "but the others isolate programs"
    return f"Sandbox: {', '.join(active)}. Missing: {', '.join(missing)}, {effect}."


def in_words(dangers: Collection[str]) -> str:
    """Join the dangers into the end of a sentence."""
    *others, last = dangers
    return f"{', '.join(others)} and {last}" if others else last
