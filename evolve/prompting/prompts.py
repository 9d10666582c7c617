"""Prompts, from templates that users can replace."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from string import Template

from skerry.evolve.code.blocks import without_markers
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.syntax import language_of
from skerry.evolve.errors import InputError, suggestion
from skerry.evolve.operators.completion.functions import Function, extends_result
from skerry.evolve.problem import Problem
from skerry.evolve.system.files import read_text
from skerry.evolve.types import Direction, Program, Prompt

_BUILT_IN = Path(__file__).with_name("templates")
_TASK_FIELDS = ("description", "better", "frozen", "function", "examples", "mate", "parent", "instruction")
_PROGRAM_FIELDS = ("title", "score", "metrics", "code", "feedback")
_MAX_METRICS_SHOWN = 12


class Prompts:
    def __init__(self, problem: Problem, replacements: Path | None) -> None:
        self._problem = problem
        self._templates = {path.stem: _load(path) for path in _BUILT_IN.glob("*.txt")}
        if replacements and not replacements.is_dir():
            raise InputError(f"prompt.templates names {replacements}, which is not a folder.")
        for path in sorted(replacements.glob("[!.]*.txt")) if replacements else ():
            if path.stem not in self._templates:
                raise InputError(f"{path} replaces no template. {suggestion(path.stem, self._templates)}")
            self._templates[path.stem] = _load(path)

    def render(
        self,
        template: str,
        parents: Sequence[Program],
        examples: Sequence[Program] = (),
        *,
        function: Function | None = None,
        prefill: str = "",
        feedback: bool = True,
        notes: Sequence[str] = (),
        system: str = "",
        instruction: str = "",
    ) -> Prompt:
        def show(title: str, program: Program, *, editable: bool = False) -> str:
            # Only a reply that may edit the whole text needs to see the markers.
            code = program.source if editable and not prefill else without_markers(program.source)
            return self._show(title, program, code, feedback=feedback and editable)

        parent, *mates = parents
        if function and extends_result(prefill):
            # The prefill holds the function. A small model that has seen it twice only copies it.
            parent = replace(parent, source=function.replaced_in(parent.source, "").rstrip() + "\n")
        fields = {
            "description": "\n\n".join(filter(None, [self._problem.description, *notes])),
            "instruction": instruction,
            "better": "higher" if self._problem.goal is Direction.MAXIMIZE else "lower",
            "frozen": " Change only the text between the evolve markers." * ("EVOLVE-BLOCK" in parent.source),
            "function": function.name if function else "",
            "examples": "".join(show("Earlier program", example) + "\n\n" for example in examples),
            "mate": "".join(show("Second program", mate) for mate in mates),
            "parent": show("Current program", parent, editable=True),
        }
        usual, user = (self._templates[name].safe_substitute(fields).strip() for name in ("system", template))
        return Prompt(system or usual, user, prefill)

    def _show(self, title: str, program: Program, code: str, *, feedback: bool) -> str:
        metrics = [
            f", {name} {value:.4g}" if isinstance(value, float) else f", {name} {value!s:.60}"
            for name, value in program.metrics.items()
            if isinstance(value, int | float | str)
        ]
        return self._templates["program"].safe_substitute(
            title=title,
            score="none" if math.isnan(program.score) else f"{program.score:.7g}",
            metrics="".join(metrics[:_MAX_METRICS_SHOWN]),
            code=fenced(code, language_of(self._problem.filename)),
            feedback=f"\nFeedback: {program.feedback}" if feedback and program.feedback else "",
        )


def _load(path: Path) -> Template:
    template = Template(read_text(path).strip())
    known = _PROGRAM_FIELDS if path.stem == "program" else _TASK_FIELDS
    for name in template.get_identifiers():
        if name not in known:
            raise InputError(f"{path} has the unknown field ${name}. {suggestion(name, known)}")
    return template
