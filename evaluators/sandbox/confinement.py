"""The layers of isolation that this host allows, prepared once and applied to each candidate."""

import os
import resource
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from skerry.evaluators.sandbox import libc
from skerry.evaluators.sandbox.namespaces import SHARED_MEMORY
from skerry.evaluators.sandbox.seatbelt import Profile, candidate_profile
from skerry.evaluators.sandbox.seccomp import Gaps, Seccomp
from skerry.evaluators.sandbox.spec import MEGABYTE, Spec

if TYPE_CHECKING:
    from skerry.evaluators.sandbox.landlock import Landlock

_OPEN_FILES = 256
# Thread stacks and BLAS buffers count as data while barely touched. The supervisor holds the exact limit.
_RESERVED_MB = 256


class Confinement:
    """Resource limits, with Landlock and seccomp or else with Seatbelt. A layer that the kernel refuses is left out."""

    def __init__(self, spec: Spec, *, namespaces: bool) -> None:
        self.spec, self.namespaces = spec, namespaces
        self.writable = [spec.scratch, SHARED_MEMORY] if namespaces else [spec.scratch]
        self.landlock: Landlock | None = None
        self.seccomp: Seccomp | None = None
        self.seatbelt: Profile | None = None
        if libc.LINUX and "landlock" not in spec.disable:
            with suppress(OSError, ImportError):
                self.landlock = self._make_landlock()
        if libc.LINUX and "seccomp" not in spec.disable:
            with suppress(OSError):
                self.seccomp = self._make_seccomp()
        if libc.MACOS and "seatbelt" not in spec.disable:
            with suppress(OSError):
                self.seatbelt = self._make_seatbelt()
        memory = psutil.Process().memory_info()
        self.inherited_memory: int = memory.rss
        limits = {
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_NOFILE: _OPEN_FILES,
            resource.RLIMIT_FSIZE: spec.scratch_mb * MEGABYTE,
        }
        if libc.LINUX and not spec.gpu:  # A GPU driver reserves far more than it uses.
            limits[resource.RLIMIT_DATA] = memory.data + (spec.memory_mb + _RESERVED_MB) * MEGABYTE
        self._limits = {kind: _within_hard_limit(kind, value) for kind, value in limits.items()}

    def protections(self) -> dict[str, bool]:
        """Map the name of each layer of isolation to whether it is active on this host."""
        if libc.MACOS:
            return {"limits": True, "seatbelt": self.seatbelt is not None}
        return {
            "limits": True,
            "landlock": self.landlock is not None,
            "seccomp": self.seccomp is not None,
            "namespaces": self.namespaces,
        }

    def apply(self) -> int | None:
        """Confine this process for good. Return seccomp's listener, which the caller must hand over and close."""
        os.setsid()
        libc.die_with_parent()
        for kind, value in self._limits.items():
            resource.setrlimit(kind, (value, value))
        libc.drop_privileges()
        if self.landlock:
            self.landlock.apply()
        if self.seatbelt:
            self.seatbelt.apply()
        return self.seccomp.apply() if self.seccomp else None

    def _make_landlock(self) -> "Landlock":
        from skerry.evaluators.sandbox.landlock import Landlock

        # The host's /proc would show other processes' command lines.
        readable = [*self.spec.readable, *(["/proc"] if self.namespaces or self.spec.gpu else [])]
        landlock = Landlock(self.spec, [*self.writable, *filter(None, [self.spec.workspace])], readable)
        _try_out(landlock.apply)
        return landlock

    def _make_seccomp(self) -> Seccomp:
        landlock = self.landlock
        gaps = Gaps(
            metadata=not self.namespaces,
            truncation=not self.namespaces and not (landlock and landlock.guards_truncation),
            signals=not self.namespaces and not (landlock and landlock.guards_signals),
            unix_sockets=not (landlock and landlock.guards_unix_sockets),
        )
        seccomp = Seccomp(gaps, network=self.spec.network, gpu=self.spec.gpu)
        _try_out(seccomp.apply)
        return seccomp

    def _make_seatbelt(self) -> Profile:
        profile = candidate_profile(self.spec, [*self.writable, *filter(None, [self.spec.workspace])])
        _try_out(profile.apply)
        return profile


def _within_hard_limit(kind: int, value: int) -> int:
    _, hard = resource.getrlimit(kind)
    return value if hard == resource.RLIM_INFINITY else min(value, hard)


def _try_out(apply: Callable[[], object]) -> None:
    """Apply a layer in a throwaway process, and raise OSError if the kernel refuses it."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            libc.drop_privileges()
            apply()
            status = 0
        finally:
            os._exit(status)
    if os.waitpid(child, 0)[1]:
        raise OSError("the kernel refused the layer")
