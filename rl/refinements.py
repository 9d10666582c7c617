"""Terms that correct a sum where it already has one: more or less of that term, or another shape for it."""

from collections.abc import Iterable

from skerry.evolve.operators.completion.functions import adds_term, closed, functions_of
from skerry.evolve.operators.completion.terms import unscaled
from skerry.rl.forms import count_operands, variables_in
from skerry.rl.repertoire import Rewarded

_MAX_OPERANDS = 8


def own_terms(prefill: str) -> list[str]:
    """The short terms of an open sum, as replies. Adding some of one again changes its coefficient."""
    opened = functions_of(closed(prefill)) if adds_term(prefill) else []
    terms = [unscaled(term) for function in opened for term in function.terms[:-1]]  # the last stands for the reply
    return [f" {term}" for term in terms if count_operands(term) <= _MAX_OPERANDS]


def reshaped(terms: Iterable[str], factors: list[str], prefill: str) -> list[Rewarded]:
    """Each term times each factor that brings no new variable. A term that helps is often only near the right one."""
    return [
        (1 / count_operands(term) ** 2, f"{term} *{factor}")
        for term in terms
        for factor in factors
        if variables_in(factor, prefill) <= variables_in(term, prefill)
    ]
