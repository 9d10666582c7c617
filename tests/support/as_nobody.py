"""Runs Python as `nobody`: as_nobody.py SPARE_FOLDER ARGUMENTS...

The interpreter or the project may lie inside a folder that only root can enter. In a private mount
namespace, such a folder is covered by one that holds just the path to them. The host sees no change.
"""

import os
import sys
from pathlib import Path

from skerry.evaluators.sandbox import libc

NEW_MOUNTS, BIND, RECURSIVE, PRIVATE, NOBODY = 0x20000, 0x1000, 0x4000, 0x40000, 65534

try:
    libc.call("unshare", NEW_MOUNTS)
    libc.call("mount", None, b"/", None, RECURSIVE | PRIVATE, None)
except OSError:
    sys.exit(77)

needed = {Path(path).resolve(): os.open(path, os.O_PATH) for path in (sys.base_prefix, os.getcwd(), sys.prefix)}
for path, descriptor in needed.items():
    closed = [folder for folder in path.parents if folder.exists() and not folder.stat().st_mode & 0o001]
    if closed:
        libc.call("mount", b"tmpfs", bytes(closed[-1]), b"tmpfs", 0, b"mode=755")
    if not path.exists():
        path.mkdir(parents=True)
        libc.call("mount", f"/proc/self/fd/{descriptor}".encode(), bytes(path), None, BIND | RECURSIVE, None)

os.setgroups([])
os.setgid(NOBODY)
os.setuid(NOBODY)
home = {"HOME": sys.argv[1], "HYPOTHESIS_STORAGE_DIRECTORY": sys.argv[1], "PYTHONDONTWRITEBYTECODE": "1"}
os.execve(sys.executable, [sys.executable, *sys.argv[2:]], os.environ | home)
