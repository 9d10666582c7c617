"""Programs and replies of realistic sizes.

Their text is read from Python's standard library, so it is as hard to parse and to compress as real code and prose.
"""

import ast
import re
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from random import Random

VALUE = re.compile(r"def value\(\):\n    return [\d.e-]+\n")


@cache
def _modules() -> list[str]:
    return [path.read_text(errors="replace") for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-p]*.py"))]


def functions() -> Iterator[str]:
    """Short functions that can be defined without the rest of their module."""
    for module in _modules():
        lines = module.splitlines(keepends=True)
        for node in ast.parse(module).body:
            if isinstance(node, ast.FunctionDef) and _stands_alone(node):
                yield "".join(lines[node.lineno - 1 : node.end_lineno]) + "\n\n"


@cache
def program(size: int) -> str:
    """About `size` characters of functions, all editable, and then the one that is scored."""
    text, more = "", functions()
    while len(text) < size:
        text += next(more)
    return f"# EVOLVE-BLOCK-START\n{text}def value():\n    return 0\n# EVOLVE-BLOCK-END\n"


def _stands_alone(function: ast.FunctionDef) -> bool:
    defaults = [*function.args.defaults, *filter(None, function.args.kw_defaults)]
    plain = all(isinstance(default, ast.Constant) for default in defaults) and not function.returns
    return plain and "```" not in ast.unparse(function) and (function.end_lineno or 0) - function.lineno < 40


@cache
def _sentences() -> list[str]:
    comments = " ".join(re.findall(r"^ *# ([A-Za-z][\w ,.']+)$", "\n".join(_modules()), re.MULTILINE))
    return [f"{sentence}. " for sentence in comments.split(". ")]


def prose(rng: Random, size: int) -> str:
    return "".join(rng.choices(_sentences(), k=size // 40))[:size] if size > 0 else ""


def reply(rng: Random, program_size: int, reply_size: int) -> str:
    """Reasoning, and then the whole program with another number. Both engines can apply that to any parent."""
    code = VALUE.sub(f"def value():\n    return {rng.random()}\n", program(program_size))
    return f"{prose(rng, reply_size - len(code))}\n\n```python\n{code}```"
