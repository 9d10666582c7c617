"""Writes settings.md from the settings' own definitions: python docs/make_settings.py"""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from skerry.evolve.config.model_settings import Api, ExtraModel
from skerry.evolve.config.settings import Settings

INTRODUCTION = """# Settings

A setting can come from six places. Later ones win:

1. the [`preset`](models.md#presets) for a tiny model or for none;
2. the `strategy`;
3. the problem's `problem.toml`;
4. a TOML file named by `--config`, or a `skerry.Settings` given as `config`;
5. `--set section.key=value`, where the value is TOML or a plain string;
6. a flag such as `--samples`, or a keyword of `skerry.run`.

Paths are relative to the file that holds them. A [resumed run](runs.md#resuming) keeps every setting
that is not given again, and an empty value such as `--set stop.cost=` goes back to the default.

`python docs/make_settings.py` writes this page.
"""


def row(name: str, field: FieldInfo) -> str:
    default = "required" if field.is_required() else "" if field.default is None else f"`{json.dumps(field.default)}`"
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    if get_origin(field.annotation) is tuple and get_origin(item := get_args(field.annotation)[0]) is Literal:
        choices = get_args(item)
    listed = f" Choices: {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
    return f"| `{name}` | {default} | {field.description}{listed} |"


def table(title: str, fields: dict[str, FieldInfo]) -> str:
    rows = [row(name, field) for name, field in fields.items() if not isinstance(field.default, BaseModel)]
    return "\n".join([f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""])


def section_table(title: str, section: type[BaseModel]) -> str:
    if section is Api or not issubclass(section, Api):
        return table(title, section.model_fields)
    own = {name: field for name, field in section.model_fields.items() if name not in Api.model_fields}
    return table(title, own) + "\nIt also takes every key of `[api]`.\n"


def page() -> str:
    sections = {
        name: field.default for name, field in Settings.model_fields.items() if isinstance(field.default, BaseModel)
    }
    tables = [section_table(f"[{name}]", type(section)) for name, section in sections.items()]
    extra = section_table("[[models]]", ExtraModel)
    return "\n".join([INTRODUCTION, table("Top level", Settings.model_fields), *tables, extra])


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
