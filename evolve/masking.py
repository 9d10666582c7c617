"""Children and results with their secrets masked, so that what is scored, stored and shown is one text."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from skerry.evolve.system.secrets import masked, masked_json, masked_pieces
from skerry.evolve.types import Child, Evaluation


def masked_child(child: Child) -> Child:
    """Mask a child before it is parsed, since a message may quote a part of its reply."""
    made, completion = child
    if isinstance(made, Evaluation):
        made = masked_result(made)
    elif isinstance(made, str):
        made = masked(made)
    else:
        made = partial(made.func, *map(masked, made.args), **made.keywords)
    if (text := masked(completion.text)) != completion.text:
        completion = replace(completion, text=text)
    return Child(made, completion)


def masked_result(result: Evaluation) -> Evaluation:
    """Mask every text that an evaluator or a program had a hand in."""
    if not (result.feedback or result.metrics or result.cases or result.solution):
        return result
    return replace(
        result,
        feedback=masked_pieces(result.feedback),
        metrics=_masked_table(result.metrics),
        cases=_masked_table(result.cases),
        solution=result.solution and masked_json(result.solution),
    )


def _masked_table(table: Mapping[str, Any]) -> Mapping[str, Any]:
    if not table or masked(text := json.dumps(dict(table))) == text:
        return table
    return dict(json.loads(masked_json(text)))
