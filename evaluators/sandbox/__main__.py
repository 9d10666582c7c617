"""Starts a fork server, inside namespaces where the host allows them.

This process stays outside them, to remove the scratch folder at the end.
"""

import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable

from skerry.evaluators.sandbox import libc, namespaces, scratch
from skerry.evaluators.sandbox.spec import Spec

_REFUSED = 77


def main() -> None:
    """Serve candidates until the control socket closes, without namespaces if the host refuses them."""
    control, spec = socket.socket(fileno=int(sys.argv[1])), Spec(**json.loads(sys.argv[2]))
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def serve(*, isolated: bool) -> int:
        # Imported late: numpy may start threads, and only a single thread can enter a user namespace.
        from skerry.evaluators.sandbox import server

        server.serve(control, spec, namespaces=isolated)
        return 0

    def unshare() -> int:
        return _in_child(mount_and_serve) if _succeeds(namespaces.unshare, spec) else _REFUSED

    def mount_and_serve() -> int:
        return serve(isolated=True) if _succeeds(namespaces.arrange_mounts, spec) else _REFUSED

    try:
        if not libc.LINUX or "namespaces" in spec.disable or _in_child(unshare) == _REFUSED:
            serve(isolated=False)
    finally:
        scratch.empty(spec.scratch)
        os.rmdir(spec.scratch)


def _succeeds(step: Callable[[Spec], None], spec: Spec) -> bool:
    try:
        step(spec)
    except OSError:
        return False
    return True


def _in_child(work: Callable[[], int]) -> int:
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = work()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    main()
    os._exit(0)
