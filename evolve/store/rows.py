"""Values as rows, and rows as values."""

import json
import sqlite3
import struct
from collections.abc import Sequence
from typing import Any

from skerry.evolve.types import Attempt, Direction, Evaluation, Outcome, Program, Proposal


def pack(numbers: Sequence[float], kind: str) -> bytes:
    """Little-endian 32-bit integers (kind "i") or floats (kind "f")."""
    return struct.pack(f"<{len(numbers)}{kind}", *numbers)


def unpack(blob: bytes, kind: str) -> list[Any]:
    return list(struct.unpack(f"<{len(blob) // 4}{kind}", blob))


def proposal_row(proposal: Proposal, prompt_ids: Sequence[int] | None) -> dict[str, Any]:
    return {
        "number": proposal.number,
        "island": proposal.island,
        "operator": proposal.operator,
        "parents": json.dumps([parent.id for parent in proposal.parents]),
        "seed": proposal.seed,
        "model": proposal.model,
        "choices": json.dumps(proposal.choices),
        "system": proposal.prompt.system,
        "prompt": proposal.prompt.user,
        "prefill": proposal.prompt.prefill,
        "prompt_ids": None if prompt_ids is None else pack(prompt_ids, "i"),
    }


def reply_row(attempt: Attempt) -> dict[str, Any]:
    completion, tokens = attempt.completion, attempt.completion.tokens
    return {
        "id": attempt.id,
        "proposal": attempt.proposal.number,
        "sampled": bool(attempt.proposal.model),
        "source": attempt.source,
        "fingerprint": attempt.fingerprint,
        "reply": completion.text,
        "policy_version": completion.policy_version,
        "input_tokens": completion.input_tokens,
        "output_tokens": completion.output_tokens,
        "reply_ids": pack(tokens.reply, "i") if tokens else None,
        "logprobs": pack(tokens.logprobs, "f") if tokens else None,
    }


def result_row(result: Evaluation, direction: Direction, elapsed: float) -> dict[str, Any]:
    return {
        "outcome": result.outcome.value,
        "score": result.score,
        "fitness": None if result.score is None else direction.fitness(result.score),
        "signature": result.signature,
        "metrics": json.dumps(result.metrics, allow_nan=False),
        "feedback": result.feedback,
        "solution": result.solution,
        "seconds": result.seconds,
        "elapsed": elapsed,
    }


def evaluation_of(row: sqlite3.Row) -> Evaluation | None:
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
    )


def program_of(row: sqlite3.Row) -> Program:
    id, source, score, fitness, signature, island, metrics, feedback, parent = row
    return Program(
        id, source, score, fitness, signature, island, {} if metrics == "{}" else json.loads(metrics), feedback, parent
    )
