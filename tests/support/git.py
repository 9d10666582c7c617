"""Git repositories in temporary folders."""

import os
import subprocess

from support.tools import write_files


def git(folder, *words):
    """Run git without the settings of this machine's user."""
    environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    command = ["git", *author, *map(str, words)]
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    ).stdout.strip()


def committed(folder, files):
    """Write files, and commit all that the folder then holds."""
    git(write_files(folder, files), "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "A commit")
    return folder


def state_of(folder):
    """Every entry under a folder, .git included, with its time and contents."""
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}
