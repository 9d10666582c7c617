"""The file that a reply names above a piece of code."""

import re
from collections.abc import Collection

_PATH = re.compile(r"[\w./-]++")
_NAME_ALONE = re.compile(r"[\W\d]*?(?:(?:file(?:name)?|updated|new|in)\b\W*+)?(\w[\w/-]*+\.\w++)\W*+", re.IGNORECASE)


def files_mentioned(text: str, files: Collection[str]) -> list[str]:
    """The files whose path, or the end of whose path, is a word of the text."""
    words = {word.rstrip(".").removeprefix("./") for word in _PATH.findall(text[-500:])}
    exact = [name for name in files if name in words]
    return exact or [
        name for name in files if any(name.endswith(f"/{word}") or word.endswith(f"/{name}") for word in words)
    ]


def name_alone(line: str) -> str | None:
    """The file name that is all a line says, as in `**util.py**`, `# util.py` or `File: util.py`."""
    match = _NAME_ALONE.fullmatch(line.strip()) if len(line) < 200 else None
    return match[1] if match else None
