"""The file that a reply names above a piece of code, in any of the ways that Markdown and git write a name."""

import re
from collections.abc import Collection

_NAME_ALONE = re.compile(
    r"[\W\d]*?(?:(?:file(?: ?name)?|path|updated?|modified|new|in|begin)\b(?![./-]\w)\W*+)*(\w[\w/.-]*\.[^\W\d]\w*+)"
    r"(?::\d++)?\W*+(?:(?:updated?|modified|new|changed)\W*+)?",
    re.IGNORECASE,
)
_EMPHASIS = re.compile(r"(?<![\w/])(_{1,2})([\w/.-]+?\.[a-zA-Z]+)\1(?!\w)")
_LINK = re.compile(r"\[`?([^][`]++)`?\]\(([^()]*+)\)")
_OCTAL = re.compile(r"(?:\\[0-3][0-7]{2})+")


def files_mentioned(text: str, files: Collection[str]) -> list[str]:
    """The files whose path, or the end of whose path, is in the text. Where several fit, the closest fits count."""
    text, scores = _unescaped(text[-500:]), dict[int, dict[str, tuple[int, bool]]]()
    for name in files:
        *folders, base = name.split("/")
        if name and base in text:
            for match in re.finditer(rf"(?<![\w./-])((?:[\w.-]*+/)*+){re.escape(base)}(?![\w/-]|\.\w)", text):
                given = [part for part in match[1].split("/") if part not in ("", ".")]
                is_whole = text[: match.end()].endswith(name)
                if is_whole or folders[len(folders) - len(given) :] == given:
                    length = len(name) if is_whole else len(match[0])
                    scores.setdefault(match.end(), {})[name] = (length, is_whole)
    best = [name for found in scores.values() for name, score in found.items() if score == max(found.values())]
    return list(dict.fromkeys(best))


def name_alone(line: str, files: Collection[str] = ()) -> str | None:
    """The file name that is all a line says, as in `**util.py**`, `# util.py` or `File: util.py`."""
    if len(line) > 200 or "." not in line:
        return None
    line = _unescaped(line.strip())
    for name in files:  # Only a known name may hold a space or another odd character.
        if name and name in line and (match := _NAME_ALONE.fullmatch(line.replace(name, "x.x"))) and match[1] == "x.x":
            return name
    match = _NAME_ALONE.fullmatch(line)
    return match[1] if match else None


def _unescaped(text: str) -> str:
    text = _OCTAL.sub(lambda match: bytes(int(n, 8) for n in match[0].split("\\")[1:]).decode(errors="replace"), text)
    text = _LINK.sub(lambda match: match[2] if match[2].endswith(match[1]) and "//" not in match[2] else match[1], text)
    return _EMPHASIS.sub(r"\2", re.sub(r"\\([_*.\[\]()-])", r"\1", text).replace("\\", "/"))
