"""Where the text that later prompts will repeat ends."""

from collections.abc import Collection, Iterator, Mapping
from string import Template

from skerry.evolve.types import Prompt


def question_prompt(system: str, stable: str, varying: str) -> Prompt:
    """A question whose first part is the same whenever it is asked."""
    user = "\n\n".join(filter(None, [stable, varying]))
    return Prompt(system, user, breakpoints=(len(stable),) if stable.strip() and varying else ())


def breakpoints_of(
    template: Template, fields: Mapping[str, str], varying: Collection[str], parent: str
) -> tuple[int, ...]:
    """The offsets in the filled template after the task, after all that is the same all run, and after the parent.

    `parent` is the start of `$parent` that other prompts will show too, if any will.
    """
    length = len(template.safe_substitute(fields).strip())
    ends = {len(prefix.strip()) for prefix in _stable_prefixes(template, fields, varying, parent)}
    return tuple(sorted(end for end in ends if 0 < end < length))[-3:]


def _stable_prefixes(
    template: Template, fields: Mapping[str, str], varying: Collection[str], parent: str
) -> Iterator[str]:
    for match in template.pattern.finditer(template.template):
        name = match["named"] or match["braced"]
        before = Template(template.template[: match.start()])
        if name == "task":
            yield before.safe_substitute(fields) + fields[name]
        elif name in varying:
            yield (stable := before.safe_substitute(fields))
            if name == "parent":
                yield stable + parent
            return
