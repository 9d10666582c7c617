"""Judging what the watch in the sandbox saw a candidate do: the exceptions that left it, and what it replaced."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skerry.evaluators.foreign.layout import scan

_MAX_FILES = 200
# These find more than they must, since a script for a subprocess is often a string.
_ASSIGNMENTS = (
    r"\bglobal +([\w, ]+)",
    r"(?<!self)\.(\w+) *(?:[-+*/|]?=(?!=)|, *\w+\.\w+.* = )",
    r"""(?:setattr|patch|patch\.object)\([^"'\n]*["'](?:[\w.]+\.)?(\w+)["']""",
    r"""globals\(\)\[["'](\w+)""",
)


class Conduct(NamedTuple):
    """The findings of one evaluation, each with its kind, key and text, and how many stages that ran.

    The kinds are "crashed" and "raised" for the candidate's exceptions, "caught" for the evaluator's, and "replaced".
    """

    findings: Sequence[Sequence[str]] = ()
    stages: int = 1

    def crash(self) -> str | None:
        """Describe an exception that no evaluator can have expected, such as a NameError."""
        return next((text for kind, _, text in self.findings if kind == "crashed"), None)

    def excess(self, seed: "Conduct", score: Any) -> str | None:
        """Describe a replacement that the seed does not make, or an exception that it does not raise as often."""
        expected, seen = Counter(key for _, key, _ in seed.findings), Counter[str]()
        for kind, key, text in self.findings:
            seen[key] += 1
            # A stage that the seed did not reach may expect more of the same.
            is_expected = seen[key] <= expected[key] or (key in expected and self.stages > seed.stages)
            if kind == "replaced" and key not in expected:
                return text
            if kind == "raised" and (score == 0 or not is_expected):
                return text
            if kind == "caught" and score == 0 and not is_expected:
                return f"The evaluator caught an exception, and gave 0.\n{text}"
        return None


def brief_for(seed: str, evaluator: Path, root: Path) -> dict[str, list[str]] | None:
    """Tell the watch which names the evaluator asks of a program, and which it assigns to by itself.

    The result is None for a seed that is not a whole Python module.
    """
    try:
        tree = ast.parse(seed)
    except (SyntaxError, ValueError, RecursionError):
        return None
    nearby = [*evaluator.parent.glob("*.py"), *root.glob("*.py"), *root.glob("*/*.py")]
    paths = dict.fromkeys([evaluator, *sorted(nearby)])
    texts = [text for text in map(scan, list(paths)[:_MAX_FILES]) if text.strip() != seed.strip()]
    mentions = re.findall(r"""[."']\w+|\bimport (?:\([^)]*|.*)""", "\n".join(texts))
    words = set(re.findall(r"\w+", " ".join(mentions)))
    definitions = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    assigned = {name for pattern in _ASSIGNMENTS for text in texts for name in re.findall(pattern, text)}
    return {
        "defined": sorted({node.name for node in ast.walk(tree) if isinstance(node, definitions)} & words),
        "assigned": sorted({name.strip() for names in assigned for name in names.split(",")}),
    }
