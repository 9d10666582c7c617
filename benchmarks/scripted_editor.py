"""A scripted model that edits the program in its prompt, and a score under which its edits gain, lose and fail.

An edit swaps statements of the program for others from Python's standard library. The functions are never called.
"""

import ast
import json
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from random import Random
from typing import NamedTuple

import workloads
from loopback import Loopback

# Each line has an effect of its own, so a child inherits most of its parent's score, and gains get rarer.
_SCORE = """
import random

def score(source):
    if source != SEED and random.Random(source).random() < 0.15:
        raise Invalid(f"case {len(source) % 40} of 40 gave {len(source) * 7}, and {len(source) * 5} was expected")
    return 1000 + sum(random.Random(line).gauss(0, 1) for line in sorted(set(map(str.strip, source.splitlines()))))
"""
_START, _END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
_MAX_STATEMENT_LINES, _MISCOPIED_SHARE, _REASON_CHARACTERS = 10, 0.04, 400


class Workload(NamedTuple):
    name: str
    frozen: int  # characters
    editable: int
    most_blocks: int  # in a diff; a rewrite changes four times as many places

    def seed(self) -> str:
        """Its editable part lies between two equal parts of frozen text."""
        sizes, parts, used = (self.frozen // 2, self.editable, self.frozen // 2), ["", "", ""], set()
        for function in workloads.functions():
            name, size = function.partition("(")[0], len(function)
            place = next((at for at in (1, 0, 2) if len(parts[at]) + size <= sizes[at]), None)
            if place is not None and name not in used and len(list(_statements(function))) > 3:
                parts[place] += function
                used.add(name)
        return f"{parts[0]}{_START}{parts[1]}{_END}{parts[2]}"

    def evaluator(self, entry: str) -> str:
        """An evaluator's file. `entry` defines `Invalid` and `evaluate`, as its engine wants them."""
        return f"SEED = {self.seed()!r}\n{_SCORE}{entry}"


class Editor(Loopback):
    """It answers both engines alike, with a diff or a rewrite as it is asked, and keeps each request's messages."""

    def __init__(self, workload: Workload, seed: int) -> None:
        super().__init__()
        self.requests: list[list[str]] = []
        self._most_blocks, self._rng = workload.most_blocks, Random(seed)

    def answer(self, request: bytes) -> str:
        self.requests.append([message["content"] for message in json.loads(request)["messages"]])
        prompt, blocks = self.requests[-1][-1], self._rng.randint(1, self._most_blocks)
        code, reason = _shown("Current [Pp]rogram(?! Information)", prompt), self._reason()
        if "<<<<<<< SEARCH" in prompt:
            return f"{reason}\n\n{self._diff(code, blocks)}"
        if "Second program" in prompt:
            code = self._crossed(code, _shown("Second program", prompt))
        else:
            blocks *= 4
        for _ in range(blocks):
            code = code.replace(*self._edit(code))
        return f"{reason}\n\n```python\n{code}```"

    def _reason(self) -> str:
        return workloads.prose(self._rng, _REASON_CHARACTERS)

    def _diff(self, code: str, count: int) -> str:
        blocks = []
        for _ in range(count):
            old, new = self._edit(code)
            code = code.replace(old, new)
            blocks.append(f"<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n")
        if self._rng.random() < _MISCOPIED_SHARE:
            return blocks[0].replace("SEARCH\n", "SEARCH\n    remembered = wrongly()\n")
        return "\n".join(blocks)

    def _edit(self, code: str) -> tuple[str, str]:
        """A statement that occurs once, and one of about its size that compiles in its place."""
        statements = [one for one in _statements(code) if code.count(one) == 1]
        while True:
            (old,) = self._rng.choices(statements, list(map(len, statements)))
            new = textwrap.indent(self._rng.choice(_library()), old[: len(old) - len(old.lstrip())])
            if abs(len(new) - len(old)) < len(old) / 4 and new not in code:
                with suppress(SyntaxError):
                    compile(code.replace(old, new), "child", "exec")
                    return old, new

    def _crossed(self, code: str, other: str) -> str:
        pairs = zip(*(re.split(r"(?m)^(?=def )", one) for one in (code, other)), strict=True)
        return "".join(map(self._rng.choice, pairs))


def _shown(title: str, prompt: str) -> str:
    """The editable text of the program that a prompt shows under the title."""
    code = re.search(rf"(?ms)^(?:# )?{title}[^\n]*\n+```python\n(.*?)^```$", prompt)[1]
    return code.partition(_START)[2].partition(_END)[0] if _START in code else code


def _statements(code: str) -> Iterator[str]:
    """The short statements inside functions, as whole lines. Docstrings are left alone."""
    lines = code.splitlines(keepends=True)
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.stmt) and node.col_offset and node.end_lineno - node.lineno < _MAX_STATEMENT_LINES:
            text = "".join(lines[node.lineno - 1 : node.end_lineno])
            if not text[: node.col_offset].strip() and not re.search("\"\"\"|'''|^ *elif ", text):
                yield text


@cache
def _library() -> list[str]:
    return [textwrap.dedent(one) for function in workloads.functions() for one in _statements(function)]
