"""The settings of the agent operator."""

from typing import Annotated

from pydantic import Field, StringConstraints

from skerry.evolve.config.fields import Amount, Count, Paths, Section, Share, Weight


class Agent(Section):
    """A command of your own, such as a coding agent, that makes children. It keeps your keys and network."""

    command: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")] | None = None
    """Run by the shell in a scratch copy of the parent's files, beside a TASK.md. What it leaves is the child."""
    share: Share | None = None
    """Its share of the samples. Default: all that other shares leave, or half of that beside a model."""
    seconds: Amount = 1800
    """Time limit of one session, which includes the evaluations that it waits for."""
    evaluations: Annotated[int, Field(ge=0, le=31)] = 8
    """Evaluations that one session may ask for. Each is a sample."""
    cost: Weight | None = None
    """The most that one session can cost. `stop.cost` needs it, because Skerry cannot see what an agent spends."""
    attempts: Annotated[int, Field(ge=0, le=100)] = 8
    """A session can read this many of the run's best attempts, and as many of its latest."""
    repository_mb: Count = 256
    """A session gets a copy of a repository up to this size. Of a larger one it gets only the editable files."""
    confine: bool = True
    """Keep it from the evaluator, the holdout, the run's folder and your repository. With false it runs as you do."""
    read: Paths = ()
    """Files and folders that it may read although they would be closed, such as a prompt in the problem's folder."""
    write: Paths = ()
    """Files and folders that it may also write to. They must exist."""
    hide: Paths = ()
    """Further files and folders that it cannot read. They are also left out of its copy of a repository."""
    configured_in: Paths = ()
    """Filled in by Skerry: the `--config` file that has this table, which the agent cannot write to."""
    reflect: bool = False
    """Ask the agent for a note after each evaluation."""
    tidy_interval: Count = 0
    """Ask the agent to consolidate the notes after this many attempts of the run. 0 turns that off."""
    patience: Count = 0
    """Ask the agent to change direction after this many evaluations without a new best of its own. 0 turns that off."""
