"""Writes api.md from the docstrings of the public names: python docs/make_api.py"""

import doctest
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docstring_parser
from docstring_parser import Docstring, DocstringStyle

import skerry
from skerry.ask_tell import Request

INTRODUCTION = """# Python API reference

This page describes each public name, and the Request that a Search gives. [Skerry from Python](python.md) shows them
at work, and [Settings](settings.md) lists every setting.

`python docs/make_api.py` writes this page from the docstrings."""
FIRST = ["run", "arun", "Problem", "Settings", "Run", "Search", "Request", "Program", "Attempt"]
WITH_METHODS = ("Run", "Search")


def signature(name: str, function: Any) -> str:
    """The call as a user writes it, without annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    call = ("await " if inspect.iscoroutinefunction(function) else "") + f"{name}{inspect.Signature(parameters)}"
    # The only defaults that dataclasses make with a factory here are empty dicts.
    return code(textwrap.fill(call.replace("<factory>", "{}"), 110, subsequent_indent="    "))


def code(text: str) -> str:
    return f"```python\n{text.strip()}\n```"


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def table(docstring: Docstring) -> str:
    heading = "Attribute" if docstring.params[0].args[0] == "attribute" else "Argument"
    rows = [f"| `{parameter.arg_name}` | {one_line(parameter.description)} |" for parameter in docstring.params]
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *rows])


def example(text: str) -> str:
    steps = doctest.DocTestParser().get_examples(text)
    lines = [
        re.sub(r" *# doctest:.*", "", step.source).rstrip() + (f"  # {step.want}" if step.want else "")
        for step in steps
    ]
    return code("\n".join(lines))


def paragraphs(name: str, value: Any) -> Iterator[str]:
    docstring = docstring_parser.parse(inspect.getdoc(value) or "", DocstringStyle.GOOGLE)
    takes_arguments = any(parameter.args[0] == "param" for parameter in docstring.params)
    if inspect.isroutine(value) or takes_arguments:
        yield signature(name, value)
    yield from filter(None, [docstring.short_description, docstring.long_description])
    if docstring.params:
        yield table(docstring)
    if docstring.returns:
        yield f"**Returns:** {one_line(docstring.returns.description)}"
    for error in docstring.raises:
        yield f"**Raises** `{error.type_name}`: {one_line(error.description)}"
    for shown in docstring.examples:
        yield example(shown.description or "")


def section(name: str) -> Iterator[str]:
    value = Request if name == "Request" else getattr(skerry, name)
    yield f"## {name}"
    yield from paragraphs(f"skerry.{name}", value)
    if name in WITH_METHODS:
        for method, member in vars(value).items():
            if not method.startswith("_"):
                owner = f"skerry.{name}" if isinstance(member, classmethod) else name.lower()
                yield f"### {name}.{method}"
                yield from paragraphs(f"{owner}.{method}", getattr(value, method))


def page() -> str:
    names = dict.fromkeys([*FIRST, *skerry.__all__])
    return "\n\n".join([INTRODUCTION, *(paragraph for name in names for paragraph in section(name))]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
