"""Runs a command, and ends it with all its children when standard input closes.

That happens however the run ends, `kill -9` included. Start this in a session of its own.
"""

import os
import signal
import subprocess
import sys
import threading


def _end_group() -> None:
    os.killpg(0, signal.SIGKILL)


def _end_with_input() -> None:
    sys.stdin.read()
    _end_group()


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    try:
        print(f"The server ended with status {subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL)}.", flush=True)
    except OSError as error:
        print(f"Cannot start {sys.argv[1]}: {error.strerror}.", flush=True)
    _end_group()
