"""Seatbelt, the sandbox of macOS. Paths are passed as parameters, so no name can become part of a profile."""

import ctypes
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from skerry.evaluators.sandbox.spec import Spec

READ, WRITE = "file-read* file-map-executable process-exec", "file-write*"

# Other processes' environments can be read through process-info, which `deny default` leaves open, and through sysctl.
# The loader aborts unless it can list the root folder.
_CANDIDATE_RULES = """(deny default)
(deny process-info*)
(allow process-info* signal (target same-sandbox))
(allow process-fork)
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (subpath "/dev/fd"))
(allow file-read* file-write* (literal "/dev/null") (literal "/dev/zero"))
(allow file-write* (subpath "/dev/fd"))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
    (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.ngroups" "kern.secure_kernel"
        "kern.sysv.semmns" "kern.usrstack64" "kern.version" "sysctl.proc_cputype" "sysctl.proc_translated"
        "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow ipc-posix-sem)
(allow ipc-posix-shm* (ipc-posix-name-prefix "/psm_") (ipc-posix-name-prefix "/__KMP_REGISTERED_LIB_"))"""
_NETWORK_RULES = """(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.SystemConfiguration.configd"
    "com.apple.dnssd.service" "com.apple.trustd.agent"))"""


class Profile:
    """Rules in Seatbelt's language. Of those that name the same operation and match a path, the last one decides."""

    def __init__(self, *rules: str) -> None:
        self._rules = ["(version 1)", *rules]
        self.parameters: dict[str, str] = {}

    @property
    def text(self) -> str:
        return "\n".join(self._rules)

    def allow(self, operations: str, paths: Iterable[str | Path], match: str = "subpath") -> None:
        """Allow operations, such as READ or WRITE, on the paths and all below them, or with "literal" on them alone."""
        self._add(f"allow {operations}", paths, match)

    def deny(self, operations: str, paths: Iterable[str | Path]) -> None:
        """Deny operations on the paths and all below them."""
        self._add(f"deny {operations}", paths, "subpath")

    def pin(self, paths: Iterable[str | Path]) -> None:
        """Keep the paths and the folders above them from being moved or removed, since a rule goes by their names."""
        places = {place for path in map(Path, map(os.path.realpath, paths)) for place in (path, *path.parents)}
        self._add("deny file-write-unlink", sorted(places), "literal")

    def command(self, command: Sequence[str]) -> list[str]:
        """Return a command line that runs `command` under this profile."""
        definitions = [word for name, path in self.parameters.items() for word in ("-D", f"{name}={path}")]
        return ["/usr/bin/sandbox-exec", "-p", self.text, *definitions, "--", *command]

    def apply(self) -> None:
        """Confine this process and its future children for good, or raise OSError."""
        try:
            confine = ctypes.CDLL(None).sandbox_init_with_parameters
        except AttributeError:
            raise OSError("this system has no Seatbelt") from None
        words = [os.fsencode(word) for pair in self.parameters.items() for word in pair]
        parameters, error = (ctypes.c_char_p * (len(words) + 1))(*words, None), ctypes.c_char_p()
        if confine(self.text.encode(), ctypes.c_uint64(0), parameters, ctypes.byref(error)):
            raise OSError(f"Seatbelt refused the profile: {os.fsdecode(error.value or b'')}")

    def _add(self, action: str, paths: Iterable[str | Path], match: str) -> None:
        # Seatbelt sees a path with its links resolved, so /tmp is /private/tmp to it.
        for path in dict.fromkeys(map(os.path.realpath, paths)):
            self.parameters[name := f"PATH_{len(self.parameters)}"] = path
            self._rules.append(f'({action} ({match} (param "{name}")))')


def candidate_profile(spec: Spec, writable: Sequence[str]) -> Profile:
    """Deny everything but reading what the spec lists, writing in the `writable` folders, and any granted network."""
    profile = Profile(_CANDIDATE_RULES, *([_NETWORK_RULES] if spec.network else []))
    # The deeper path decides: a grant may lie in a hidden folder, and a hidden folder in a granted one.
    rules = [(Path(path).resolve(), False) for path in spec.hidden]
    rules += [(Path(path).resolve(), True) for path in spec.readable]
    for path, is_readable in sorted(set(rules)):
        (profile.allow if is_readable else profile.deny)(READ, [path])
    profile.allow("file-read*", spec.listable, "literal")
    profile.allow(f"{READ} {WRITE}", writable)
    profile.pin(writable)  # The fork server empties these folders, so none may be swapped for a link.
    return profile
