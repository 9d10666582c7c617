"""Reads the manual's pages as a user would follow them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

import skerry
from skerry.cli import app
from support.tools import write_files

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.(?:py|toml|c))\n")
INSTALLING = {"source", "pip", "make"}


def blocks_of(page, folder):
    """Yields each block's language and text. A block that starts with a file's name is written as it is reached."""
    for language, text in BLOCK.findall(page.read_text()):
        if name := FILE_NAME.match(text):
            write_files(folder, {name[1]: text})
        yield language, text


def commands_of(page, folder):
    """Yields the words of each shell command."""
    for language, text in blocks_of(page, folder):
        if language == "sh":
            yield from (shlex.split(line, comments=True) for line in text.splitlines())


def missing_line(shown, printed):
    """The first line that is not printed in its turn. `...` is any text, and the width of a column does not count."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        if line.strip() not in ("", "...") and not any(re.fullmatch(pattern, one) for one in lines):
            return line
    return None


def follow_page(page, more, monkeypatch):
    """Runs a page here, with the flags that `more(words)` adds, and returns what each of Skerry's commands printed."""
    printed, latest = [], ""
    for language, text in blocks_of(page, Path.cwd()):
        if language == "output":
            assert missing_line(text, latest) is None, latest
        elif language == "sh":
            latest = ""
            for line in text.splitlines():
                program, *words = shlex.split(line, comments=True)
                if program == "skerry":
                    status = re.search(r"# exits with (\d)", line)
                    printed.append(_skerry([*words, *map(str, more(words))], int(status[1]) if status else 0))
                    latest += printed[-1]
                elif program == "export":
                    monkeypatch.setenv(*words[0].split("="))
                elif program not in INSTALLING:
                    command = [sys.executable if program == "python" else program, *words]
                    latest += subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return printed


def _skerry(words, status):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == status, (words, result.output)
    if words[0] in ("run", "resume") and "--dry-run" not in words:
        _check_the_closing_message(result.output)
    return result.output


def _check_the_closing_message(printed):
    """What a search says at its end must be what it stored and exported."""
    best = Path(re.search(r"^program +(.+)$", printed, re.MULTILINE)[1])
    ended = skerry.Run.open(best.parents[1]).status()
    assert best.exists() and ended["samples"] > 0
    shown = f"samples {ended['samples']:,} of ...\nbest {ended['best']['score']:.10g}..."
    assert missing_line(shown, printed) is None, printed
