"""Settings for runs that the defaults do not serve: those with a very small model, with none, or with few samples."""

from collections.abc import Mapping
from typing import Any

TINY_MODEL, NO_MODEL_PRESET = "tiny-model", "no-model"
# Instruction-tuned models of 1B parameters and more follow a chat prompt and write a diff. Smaller ones rarely do.
MIN_CHAT_PARAMETERS = 1e9

PRESETS: dict[str, dict[str, Any]] = {
    TINY_MODEL: {
        "sampling": {"group_size": 16},
        # At a higher rate, without sharing or without the KL, a small model soon fills whole groups with one reply.
        "rl": {"learning_rate": 3e-4, "momentum": 0.3, "sharing": 1, "kl": 0.2},
        "edits": {"constants": 0.15, "expression": 0.35},
    },
    # Edits are cheap and each gains little, so the search keeps to the best program and holds its length down.
    NO_MODEL_PRESET: {
        "edits": {"constants": 0.25, "expression": 0.75},
        "islands": {"count": 1, "temperature": 0.05, "patience": 128, "parsimony": 0.5},
    },
}

ANNOUNCEMENTS = {
    TINY_MODEL: (
        "for a model too small to follow a chat prompt. It uses completion mode, large groups and a high learning "
        "rate, and gives half of the samples to operators that need no model. `--set preset=none` turns it off."
    ),
    NO_MODEL_PRESET: "which gives the samples to the operators that need no model, on one greedy island.",
}

# A build and a test suite need more than one function does.
REPOSITORY_LIMITS = {"seconds": 300, "memory_mb": 4096, "processes": 256, "scratch_mb": 2048}

# A timed run of few samples cannot afford to go back. Combining does a crossover's work, and the earlier attempts
# on the best program tell a strong model more than a second program would.
SHORT_RUN_SAMPLES = 128
SHORT_TIMED_RUN: dict[str, dict[str, Any]] = {
    "islands": {"count": 1, "record_share": 1},
    "prompt": {"crossover": 0, "examples": 0},
}


def for_timed_run(layer: Mapping[str, Any], samples: int) -> dict[str, Any]:
    """The defaults of a short run with the default strategy. A section is left alone if the layer steers it."""
    if samples > SHORT_RUN_SAMPLES or layer.get("strategy", "islands") != "islands":
        return {}
    steered = {"islands": layer.get("islands") or layer.get("adapt")}
    steered["prompt"] = {"diff", "rewrite", "examples_from"}.intersection(layer.get("prompt") or ())
    return {section: values for section, values in SHORT_TIMED_RUN.items() if not steered[section]}
