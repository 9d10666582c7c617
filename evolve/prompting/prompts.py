"""Prompts, from templates that users can replace.

A provider's prompt cache serves only the start of a prompt. So the task comes first, then the parent, which later
prompts show again, and last what is new each time. A score follows its code, whose start a relative may share.
"""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from pathlib import Path
from string import Template

from skerry.evolve.code.blocks import Layout, editable_text, without_markers
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.syntax import language_of
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, suggestion
from skerry.evolve.problem import Problem
from skerry.evolve.prompting.breakpoints import breakpoints_of
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.prompting.differences import short_diff
from skerry.evolve.prompting.history import describe_attempt
from skerry.evolve.prompting.outline import outlined
from skerry.evolve.system.files import read_text
from skerry.evolve.types import Direction, Program, Prompt, ReplyFormat

_BUILT_IN = Path(__file__).with_name("templates")
_TASK_FIELDS = ("description", "better", "objectives", "seconds", "memory", "frozen", "context")
_REQUEST_FIELDS = (*_TASK_FIELDS, "task", "reason", "whole", "language")
_VARYING_FIELDS = ("parent", "history", "others", "examples", "mate", "best", "notes", "instruction", "function")
_PROGRAM_FIELDS = ("title", "score", "metrics", "code", "feedback")
_FIELDS = {"task": _TASK_FIELDS, "program": _PROGRAM_FIELDS, "complete_program": _PROGRAM_FIELDS}
_MAX_METRICS_SHOWN = 12
_WITH_REASON = "First say in two or three sentences what you will change, and why that should improve the score."
_EXCERPT = "Current program, of which only the hot code and what it uses are shown (`...` stands for the rest)"
_ONLY_CHANGES = (
    "only the changes, as blocks of `<<<<<<< SEARCH`, lines copied exactly from the current program, `=======`, "
    "their replacement and `>>>>>>> REPLACE`"
)
_WITHOUT_REASON = "Write no explanation."


class Prompts:
    """Puts contexts into words, for one problem."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem, self._settings = problem, settings
        self._templates = _load_templates(settings.prompt.templates)
        self._language = language_of(problem.filename)
        self._seeds = {layout.frame: layout for layout in map(Layout.of, problem.seeds)}
        self._outlined = lru_cache(16)(partial(outlined, filename=problem.filename))

    def render(
        self, name: str, context: PromptContext, *, instruction: str = "", function: str = "", reason: bool = True
    ) -> Prompt:
        """The prompt of a template. `function` is the one that a prefill opens, in completion mode."""
        excerpt = "" if function else context.excerpt
        if excerpt and name in ("rewrite", "crossover"):  # No reply could hold the whole program.
            name = "diff"
        template, layout = self._templates[name], Layout.of(context.current.source)
        uses = template.get_identifiers()
        fields = self._task_fields(layout, context)
        fields |= {
            "task": self._templates["task"].safe_substitute(fields),
            "reason": _WITH_REASON if reason else _WITHOUT_REASON,
            "whole": _ONLY_CHANGES if excerpt else _what_to_rewrite(layout),
            "language": self._language or "text",
            "function": function,
            "instruction": instruction,
        }
        # A template without the task's frozen text shows it around the parent, and one without notes adds them on top.
        code = excerpt or editable_text(context.current.source)
        is_bare = excerpt or {"task", "context"}.intersection(uses) or not context.frozen_text
        shown = code if is_bare else self._in_frame(layout)
        if "notes" not in uses:
            fields["description"] = "\n\n".join(
                filter(None, [self._problem.description, self._rules, *_notes_of(context)])
            )
        form = self._templates["complete_program" if function else "program"]
        fenced_code = fenced(without_markers(shown) if function else shown, self._language)
        parent = _described(
            form, _EXCERPT if excerpt else "Current program", context.current, fenced_code, feedback=context.feedback
        )
        fields |= {
            "parent": parent + _weak_cases(context) + _paragraph(context.profile),
            **self._varying_fields(context, form, uses),
        }
        system, user = (one.safe_substitute(fields).strip() for one in (self._templates["system"], template))
        failed = _latest_failed_program(context)
        mates = () if excerpt else context.parents[1:]
        longest = max([code, failed, *(editable_text(mate.source) for mate in mates)], key=len)
        has_notes_on_top = "notes" not in uses and _notes_of(context)
        varying = (*_VARYING_FIELDS, "description") if has_notes_on_top else _VARYING_FIELDS
        # A failed program is not shown again, so a provider would charge in vain for caching it.
        breakpoints = breakpoints_of(template, fields, varying, "" if context.broken else parent)
        return Prompt(context.system or system, user, reply_format=ReplyFormat(longest), breakpoints=breakpoints)

    @property
    def _rules(self) -> str:
        return self._problem.rules(self._settings.checks)

    def _task_fields(self, layout: Layout, context: PromptContext) -> dict[str, str]:
        problem, limits = self._problem, self._settings.limits
        objectives = ", ".join(f"{_better(Direction(aim))} {name}" for name, aim in problem.objectives.items())
        has_frozen_text = bool(without_markers("".join(layout.frame)).strip()) and not context.excerpt
        frozen = (
            self._frozen_section(layout, is_short=bool(context.reference))
            if has_frozen_text and context.frozen_text
            else ""
        )
        has_markers = "EVOLVE-BLOCK" in context.current.source
        return {
            "description": "\n\n".join(
                filter(None, [problem.description or "Improve the program below.", self._rules])
            ),
            "better": _better(problem.goal),
            "objectives": f" It is also judged on these: {objectives}." if objectives else "",
            "seconds": f"{limits.seconds:g}",
            "memory": f"{limits.memory_mb:,}",
            "frozen": " Change only the text between the evolve markers." if has_markers else "",
            "context": frozen + _paragraph(context.reference),
        }

    def _frozen_section(self, layout: Layout, *, is_short: bool) -> str:
        frame = self._frame_of(layout, is_short=is_short)
        # A file without markers is editable as a whole, and has no place to mark.
        if "EVOLVE-BLOCK" not in (text := Layout(frame, ()).filled(_placeholders(len(layout.blocks)))):
            return ""
        gaps = " It is long, so `...` stands for lines that are left out." if frame != layout.frame else ""
        return (
            f"\n\n# Frozen text\n\nThe text around the evolve markers cannot change.{gaps} "
            f"Put any new import or helper in the editable part. "
            f"Every program below is shown without the frozen text.\n\n{fenced(text, self._language)}"
        )

    def _in_frame(self, layout: Layout) -> str:
        return Layout(self._frame_of(layout), ()).filled(layout.blocks)

    def _frame_of(self, layout: Layout, *, is_short: bool = False) -> tuple[str, ...]:
        """The outline follows the seed's code and not the parent's, so that it is the same in every prompt."""
        budget = self._settings.prompt.frozen_characters
        if is_short and sum(map(len, layout.frame)) > budget:  # The reference has the definitions that matter.
            budget //= 5
        return self._outlined(self._seeds.get(layout.frame, layout), budget).frame

    def _varying_fields(self, context: PromptContext, form: Template, uses: Collection[str]) -> dict[str, str]:
        def whole(title: str, program: Program) -> str:
            return _described(form, title, program, fenced(editable_text(program.source), self._language))

        def shortest(program: Program) -> str:
            if diff := short_diff(editable_text(parent.source), editable_text(program.source)):
                return _described(
                    form,
                    "Earlier program, as the diff that would turn the current one into it",
                    program,
                    fenced(diff, "diff"),
                )
            return "" if context.excerpt else whole("Earlier program", program)

        parent, mates = context.current, () if context.broken else context.parents[1:]
        tried = [describe_attempt(attempt, parent, self._problem.goal) for attempt in context.history]
        if failed := _latest_failed_program(context):
            tried.append(f"The latest program that failed:\n{fenced(failed, self._language)}")
        second = [shortest(mate) if context.excerpt else whole("Second program", mate) for mate in mates]
        earlier = list(map(shortest, context.examples)) if "others" in uses else []
        return {
            "history": _section("Already tried on this program" if parent.source else "Already tried", tried),
            "others": _section("Other programs, for ideas", list(filter(None, [*earlier, *second]))),
            "examples": "".join(f"{whole('Earlier program', example)}\n\n" for example in context.examples),
            "mate": "".join(second),
            "best": _best_score(context),
            "notes": "".join(f"{note}\n\n" for note in _notes_of(context) if note),
        }


def _described(form: Template, title: str, program: Program, code: str, *, feedback: bool = False) -> str:
    metrics = [
        f", {name} {value:.4g}" if isinstance(value, float) else f", {name} {value!s:.60}"
        for name, value in program.metrics.items()
        if isinstance(value, int | float | str)
    ]
    return form.safe_substitute(
        title=title,
        score="none" if math.isnan(program.score) else f"{program.score:.12g}",
        metrics="".join(metrics[:_MAX_METRICS_SHOWN]),
        code=code,
        feedback=f"\nFeedback: {program.feedback}" if feedback and program.feedback else "",
    )


def _section(heading: str, paragraphs: Sequence[str]) -> str:
    return "\n\n".join([f"# {heading}", *paragraphs, ""]) if paragraphs else ""


def _paragraph(text: str) -> str:
    return f"\n\n{text}" if text else ""


def _placeholders(count: int) -> list[str]:
    if count == 1:
        return ["(the editable part goes here)\n"]
    return [f"(editable part {number} of {count} goes here)\n" for number in range(1, count + 1)]


def _better(direction: Direction) -> str:
    return "higher" if direction is Direction.MAXIMIZE else "lower"


def _notes_of(context: PromptContext) -> list[str]:
    return [*context.notes, *(f"A hint from the user: {hint}" for hint in context.hints), *filter(None, [context.plan])]


def _latest_failed_program(context: PromptContext) -> str:
    """A first program is easier to mend than to write again, so the latest is shown whole while there is room."""
    shown = context.history if not context.parents and context.frozen_text else ()
    return next((attempt.source for attempt in reversed(shown) if attempt.source), "")


def _weak_cases(context: PromptContext) -> str:
    lines = [
        f"\n- {' '.join(name.split())}: {'no score' if score is None else format(score, '.12g')}"
        + ("" if best is None else f" (another program reached {best:.12g})")
        for name, score, best in context.weak_cases
    ]
    return "".join(["\nIts weakest cases:", *lines]) if lines else ""


def _best_score(context: PromptContext) -> str:
    if not context.best:
        return ""
    whose = ", which is the current program's" if context.best.score == context.current.score else ""
    return f"The best score so far is {context.best.score:.12g}{whose}. "


def _what_to_rewrite(layout: Layout) -> str:
    if len(layout.blocks) > 1:
        files = " and under its FILE line" if layout.frame[0].startswith("### FILE: ") else ""
        return f"every editable part, changed or not, each between its marker lines{files}"
    return "the whole new text of the editable part, and no frozen text" if any(layout.frame) else "the whole program"


def _load_templates(replacements: Path | None) -> dict[str, Template]:
    templates = {path.stem: _load(path) for path in _BUILT_IN.glob("*.txt")}
    if replacements and not replacements.is_dir():
        raise InputError(f"prompt.templates names {replacements}, which is not a folder.")
    if replacements:
        for path in sorted(replacements.glob("[!.]*.txt")):
            if path.stem not in templates:
                raise InputError(f"{path} replaces no template. {suggestion(path.stem, templates)}")
            templates[path.stem] = _load(path)
            # Completion mode has a form of its own, which the user's one form replaces too.
            if path.stem == "program" and not path.with_stem("complete_program").exists():
                templates["complete_program"] = templates["program"]
    return templates


def _load(path: Path) -> Template:
    template = Template(read_text(path).strip())
    known = _FIELDS.get(path.stem, (*_REQUEST_FIELDS, *_VARYING_FIELDS))
    for name in template.get_identifiers():
        if name not in known:
            raise InputError(f"{path} has the unknown field ${name}. {suggestion(name, known)}")
    return template
