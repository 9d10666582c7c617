"""A run's operators, and each one's share of the samples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from skerry.evolve.errors import InputError
from skerry.evolve.operators.constants.operator import ConstantsOperator
from skerry.evolve.operators.expression.operator import ExpressionOperator
from skerry.evolve.operators.mixture import ModelMixture
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.operators.prompted import DIFF, REWRITE
from skerry.evolve.protocols import Operator, Weights

_ROUNDING = 1e-9


@dataclass(frozen=True)
class OperatorMix:
    """What the fixed shares leave goes in equal parts to the models together and to each of the other operators."""

    parts: OperatorParts
    prompted: Mapping[ModelMixture, float]  # the run's tasks, for its models
    models: Weights  # how the models' samples are divided, which adds up to 1
    fixed: Mapping[str, tuple[Operator, float]]  # shares of all samples, by the setting that gives each
    others: Sequence[Operator] = ()

    @classmethod
    def of(cls, parts: OperatorParts) -> Self:
        """The operators of a run before any method has changed them."""
        problem, edits, prompted = parts.problem, parts.settings.edits, parts.prompted(parts.ensemble.models)
        fixed: dict[str, tuple[Operator, float]] = {
            "edits.constants": (ConstantsOperator(problem.filename, problem.goal), edits.constants),
            "edits.expression": (ExpressionOperator(problem.filename, problem.goal), edits.expression),
        }
        return cls(parts, prompted, dict(prompted.items()), fixed)

    def with_share(self, setting: str, operator: Operator, share: float | None) -> Self:
        """Add an operator that has this share of all samples, or with None an equal part of what is left."""
        if share is None:
            return replace(self, others=(*self.others, operator))
        return replace(self, fixed={**self.fixed, setting: (operator, share)})

    def with_steps(self, make: Callable[[OperatorParts, Mapping[ModelMixture, float]], Operator], share: float) -> Self:
        """Add an operator that has the prompted ones write its code, and takes a share of the models' samples."""
        if not self.prompted:
            return self
        stepped = {operator: weight for operator, weight in self.models.items() if operator not in self.prompted}
        if (left := 1 - (sum(stepped.values()) + share)) < -_ROUNDING:
            raise InputError(
                "plans.share and research.share are shares of the models' samples, and add up to more than 1."
            )
        # A plan or an idea is about one program, and is its own instruction.
        coders = {one: weight for one, weight in self.prompted.items() if one.name in (DIFF.name, REWRITE.name)}
        plain: Weights = {one: left * weight for one, weight in self.prompted.items() if left > _ROUNDING}
        return replace(self, models={**plain, **stepped, make(self.parts, coders or self.prompted): share})

    def shares(self) -> dict[Operator, float]:
        """Each operator's share of all samples. One without a share is left out."""
        shares, rest = dict(self.fixed.values()), {**self.models, **dict.fromkeys(self.others, 1.0)}
        left = 1 - sum(shares.values())
        if rest and left < -_ROUNDING:
            named = " and ".join(f"{key} ({share:g})" for key, (_, share) in self.fixed.items() if share)
            raise InputError(f"{named} are shares of the samples, and add up to more than 1.")
        shares |= {operator: left * weight / sum(rest.values()) for operator, weight in rest.items()}
        if not (shares := {operator: share for operator, share in shares.items() if share > 1e-15}):
            raise InputError(
                "No operator has a share. With a model, set prompt.diff, prompt.rewrite or prompt.crossover above 0. "
                "Without one, set edits.constants or edits.expression."
            )
        _number_namesakes(shares)
        return shares


def _number_namesakes(operators: Iterable[Operator]) -> None:
    """Credit goes by name, so two lambdas must not share one."""
    seen: list[str] = []
    for operator in operators:
        seen.append(operator.name)
        if (count := seen.count(operator.name)) > 1:
            operator.name += f"-{count}"
