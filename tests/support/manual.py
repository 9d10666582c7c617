"""Reads the manual's pages as a user would follow them."""

import re
import shlex

from support.tools import write_files

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.(?:py|toml|c))\n")


def commands_of(page, folder):
    """Yields the words of each shell command. A block that starts with a file's name is written as it is reached."""
    for language, text in BLOCK.findall(page.read_text()):
        if name := FILE_NAME.match(text):
            write_files(folder, {name[1]: text})
        if language == "sh":
            yield from (shlex.split(line, comments=True) for line in text.splitlines())
