"""The settings of the methods that plan, do research, or rewrite their own selection."""

import shlex
from typing import Annotated

from pydantic import BeforeValidator, Field

from skerry.evolve.config.fields import (
    Amount,
    Count,
    Part,
    Paths,
    Positive,
    Section,
    Share,
    StoredByName,
    Weight,
    one_of,
)

Words = Annotated[tuple[str, ...], BeforeValidator(lambda line: shlex.split(line) if isinstance(line, str) else line)]


class Plans(Section):
    """The operator that keeps a tree of written plans, and tries each several times."""

    share: Share = 0
    """Its share of the models' samples."""
    patience: Positive = 5
    """A plan ends after this many tries without a better program, or with only programs that trail its parent."""
    difficulty: Annotated[int, Field(ge=1, le=5)] = 4
    """Plans that the model rates as harder than this, from 1 to 5, wait until no other is open."""
    additions: Positive = 3
    """The most plans that one revision of the tree may add."""


class Research(Section):
    """The operator that looks things up, writes an idea, and then codes it."""

    share: Share = 0
    """Its share of the models' samples."""
    documents: Paths = ()
    """Text files, or folders of them, in which the model's queries are looked up."""
    command: Words = ()
    """A command that reads a query on its standard input and prints what it finds. No shell runs it."""
    function: Annotated[Part, one_of((), functions=True), StoredByName] | None = None
    """A function from a query to a text or a list of texts, as `module:function`."""
    queries: Positive = 5
    """The most queries in one round of research."""
    reflections: Count = 1
    """Times that the model may review its idea and ask for another round."""
    seconds: Amount = 60
    """Time that the command or the function has for one query."""


class Selector(Section):
    """A selection rule that the model rewrites when the search stalls. It runs in the sandbox."""

    enabled: bool = False
    """Let the model rewrite the rule."""
    window: Positive | None = None
    """Samples over which a rule is judged. Default: a tenth of `samples`, and at least 8."""
    gain: Weight = 0.01
    """The search has stalled if a window improves the best score by no more than this share of it."""
    tries: Positive = 3
    """Times that the model is asked for a rule that passes validation, in one rewrite."""
    seconds: Amount = 5
    """Time that a rule has for one batch of draws."""
