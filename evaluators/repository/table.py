"""The `[repository]` table of problem.toml."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from skerry.evolve.config.fields import Section, listed_if_one

Names = Annotated[tuple[str, ...], BeforeValidator(listed_if_one)]


class Repository(Section):
    """A repository, what may change in it, and the shell commands that judge a change."""

    path: Path
    edit: Annotated[Names, Field(min_length=1)]
    build: str = ""
    test: str = ""
    benchmark: str = ""
    holdout: str = ""
    metric: str = ""
    show: Names = ()
    exclude: Names = ()
    include: Names = ()

    @property
    def is_timed(self) -> bool:
        """Whether the score is the benchmark's speed."""
        return bool(self.benchmark and not self.metric)

    @field_validator("metric")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            if re.compile(pattern).groups > 1:
                raise ValueError("it may have one group in parentheses, which holds the score")
        except re.error as error:
            raise ValueError(f"it is not a regular expression ({error})") from None
        return pattern

    @model_validator(mode="after")
    def _has_something_to_read(self) -> Self:
        if self.metric and not self.benchmark:
            raise ValueError("`metric` is read from the output of `benchmark`, which is missing")
        if self.holdout and not self.benchmark:
            raise ValueError("`holdout` is a second workload for `benchmark`, which is missing")
        return self
