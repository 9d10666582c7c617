"""Values as rows, and rows as values."""

import json
import sqlite3
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from skerry.evolve.cases import Cases
from skerry.evolve.origin import Origin, RepairOf, Role
from skerry.evolve.system.secrets import masked, masked_json
from skerry.evolve.types import (
    Attempt,
    Completion,
    Direction,
    Evaluation,
    Outcome,
    Owner,
    Program,
    Prompt,
    Proposal,
    Tokens,
)

# These may be long, and then hold a key of `texts`.
TEXT_COLUMNS = ("source", "reply", "solution", "cases", "system", "prompt")
# An origin's role and repair have these keys, beside the topics of its picks.
ROLE, _TRIES, _MENDS = "role", "repair", "mends"


def pack(numbers: Sequence[float], kind: str) -> bytes:
    """Little-endian 32-bit integers (kind "i") or floats (kind "f")."""
    return struct.pack(f"<{len(numbers)}{kind}", *numbers)


def unpack(blob: bytes, kind: str) -> list[Any]:
    """The numbers that `pack` was given."""
    return list(struct.unpack(f"<{len(blob) // 4}{kind}", blob))


def origin_text(origin: Origin) -> str:
    """One flat JSON object of texts, which SQL can group by."""
    values: dict[str, str] = {str(topic): option for topic, option in origin.picks.items()}
    if origin.role:
        values[ROLE] = origin.role
    if origin.repair:
        values |= {_TRIES: str(origin.repair.tries), _MENDS: str(origin.repair.attempt)}
    return json.dumps(values)


@lru_cache(1024)  # A replay meets the same few texts again and again.
def origin_from(text: str) -> Origin:
    """The origin that `origin_text` was given."""
    values = json.loads(text)
    role, tries, mends = (values.pop(key, None) for key in (ROLE, _TRIES, _MENDS))
    return Origin(values, Role(role) if role else None, RepairOf(int(mends), int(tries)) if mends else None)


def proposal_row(proposal: Proposal, prompt_ids: Sequence[int] | None) -> dict[str, Any]:
    """A row of `proposals`."""
    return {
        "number": proposal.number,
        "island": proposal.island,
        "operator": proposal.operator,
        "parents": json.dumps([parent.id for parent in proposal.parents]),
        "seed": proposal.seed,
        "model": proposal.model,
        "choices": masked_json(origin_text(proposal.origin)),
        "system": proposal.prompt.system,
        "prompt": proposal.prompt.user,
        "prefill": proposal.prompt.prefill,
        "prompt_ids": None if prompt_ids is None else pack(prompt_ids, "i"),
    }


def reply_row(attempt: Attempt) -> dict[str, Any]:
    """The columns of `attempts` that are known before the evaluation."""
    completion, tokens = attempt.completion, attempt.completion.tokens
    return {
        "id": attempt.id,
        "proposal": attempt.proposal.number,
        "sampled": attempt.proposal.sampled,
        "made_by": attempt.operator,
        "parent": attempt.parents[0].id if attempt.parents else None,
        "source": attempt.source,
        "fingerprint": attempt.fingerprint,
        "reply": completion.text,
        "policy_version": completion.policy_version,
        "input_tokens": completion.input_tokens,
        "output_tokens": completion.output_tokens,
        "cost": completion.cost,
        "model_seconds": completion.seconds,
        "reply_ids": pack(tokens.reply, "i") if tokens else None,
        "logprobs": pack(tokens.logprobs, "f") if tokens else None,
    }


def result_row(result: Evaluation, direction: Direction, elapsed: float) -> dict[str, Any]:
    """The columns of `attempts` that an evaluation fills."""
    return {
        "outcome": result.outcome.value,
        "score": result.score,
        "fitness": None if result.score is None else direction.fitness(result.score),
        "signature": result.signature,
        "metrics": masked_json(json.dumps(result.metrics, allow_nan=False)),
        "cases": json.dumps(result.cases, allow_nan=False) if result.cases else None,
        "feedback": masked(result.feedback),
        "solution": result.solution,
        "seconds": result.seconds,
        "elapsed": elapsed,
        "owner": None if result.owner is Owner.CANDIDATE else result.owner.value,
    }


def attempt_of(row: Mapping[str, Any], parents: Sequence[Program]) -> Attempt:
    """The attempt in a row of `attempts` joined with its proposal."""
    proposal = Proposal(
        row["operator"],
        row["island"],
        tuple(parents),
        Prompt(row["system"], row["prompt"], row["prefill"]),
        row["model"],
        sampled=bool(row["sampled"]),
        number=row["number"],
        seed=row["seed"],
        origin=origin_from(row["choices"]),
    )
    tokens = None
    if row["reply_ids"]:
        tokens = Tokens(unpack(row["prompt_ids"], "i"), unpack(row["reply_ids"], "i"), unpack(row["logprobs"], "f"))
    truncated = row["outcome"] == Outcome.TRUNCATED
    completion = Completion(
        row["reply"], truncated, row["policy_version"], row["input_tokens"], row["output_tokens"], tokens
    )
    return Attempt(row["id"], proposal, completion, row["source"], row["fingerprint"], evaluation_of(row))


def evaluation_of(row: Mapping[str, Any]) -> Evaluation | None:
    """The result in a row of `attempts`, unless it still waits for one."""
    if row["outcome"] is None:
        return None
    return Evaluation(
        Outcome(row["outcome"]),
        row["score"],
        json.loads(row["metrics"]),
        row["feedback"],
        row["signature"],
        row["solution"],
        row["seconds"],
        Owner(row["owner"] or Owner.CANDIDATE),
        json.loads(row["cases"] or "{}"),
    )


def program_of(row: sqlite3.Row) -> Program:
    """The program in a row with exactly its fields."""
    id, source, score, fitness, signature, island, metrics, feedback, parent, cases = row
    metrics, cases = {} if metrics == "{}" else json.loads(metrics), Cases(json.loads(cases)) if cases else {}
    return Program(id, source, score, fitness, signature, island, metrics, feedback, parent, cases)
