"""The search methods. Each is only a layer of settings, which lies beneath the user's own."""

from typing import Any

_REWRITES = {"diff": 0, "rewrite": 1, "crossover": 0}
_DIFFS = {"diff": 1, "rewrite": 0, "crossover": 0}

STRATEGIES: dict[str, dict[str, Any]] = {
    "islands": {},
    "best-of-n": {
        "islands": {"count": 1, "selection": "seeds", "elite_share": 0},
        "prompt": _REWRITES | {"examples": 0, "history": 0},
    },
    "funsearch": {
        "islands": {
            "count": 10,
            "selection": "softmax",
            "temperature": 0.1,
            "elite_share": 0,
            "migration_interval": 0,
            "refound": "survivor",
        },
        "prompt": _REWRITES | {"examples": 1, "examples_from": "best-shot"},
    },
    "alphaevolve": {
        "islands": {
            "count": 5,
            "niches": "grid",
            "selection": "uniform",
            "archive": 100,
            "elite_share": 0.7,
            "topology": "two-way-ring",
            "migration_interval": 50,
            "migrants": 2,
            "reset_interval": 0,
        },
        "prompt": _DIFFS | {"examples": 3, "examples_from": "elites"},
    },
    "thetaevolve": {
        "islands": {
            "count": 10,
            "population": 10_000,
            "niches": "none",
            "selection": "uniform",
            "archive": 1000,
            "elite_share": 0.6,
            "batch": 32,
            "topology": "two-way-ring",
            "migration_interval": 50,
            "migrants": 1,
            "reset_interval": 0,
        },
        "prompt": _DIFFS | {"examples": 0, "variants": ["", "Try a new approach.", "Refine the current approach."]},
        "rl": {"learner": "grpo", "reward": "ladder", "average": "replies", "momentum": 0.9, "imitation": 0, "kl": 0},
    },
    "evotune": {
        "islands": {
            "count": 6,
            "niches": "score",
            "selection": "top-softmax",
            "temperature": 0.4,
            "elite_share": 0,
            "migration_interval": 0,
            "reset_interval": 0,
        },
        "prompt": _REWRITES | {"examples": 1, "examples_from": "best-shot"},
        "rl": {"learner": "dpo", "epochs": 2, "learning_rate": 1e-4, "momentum": 0.9},
    },
    "shinka": {
        "islands": {
            "count": 2,
            "selection": "weighted",
            "archive": 40,
            "elite_share": 0,
            "similarity": 0.99,
            "migration_interval": 5,
            "migrants": 1,
            "reset_interval": 0,
        },
        "prompt": {"diff": 0.6, "rewrite": 0.3, "crossover": 0.1, "examples": 2, "examples_from": "elites"},
        "adapt": ["model"],
        "advice": {"lessons_interval": 128},
    },
    "codeevolve": {
        "islands": {
            "count": 5,
            "population": 200,
            "niches": "none",
            "selection": "power-law",
            "exploration": 0.3,
            "elite_share": 0,
            "topology": "two-way-ring",
            "migration_interval": 20,
            "migrants": 4,
            "reset_interval": 0,
        },
        "prompt": {"diff": 0.6, "rewrite": 0, "crossover": 0.4, "examples": 3, "examples_from": "ancestors"},
        "advice": {"prompts_interval": 128},
    },
    "puct": {
        "islands": {"count": 1, "selection": "puct", "temperature": 1, "elite_share": 0, "reset_interval": 0},
        "prompt": {"examples": 1, "examples_from": "branches"},
        "rl": {"learner": "entropic"},
    },
    "coral": {
        "islands": {"count": 1, "reset_interval": 0},
        "agent": {"share": 1, "evaluations": 30, "attempts": 32, "reflect": True, "tidy_interval": 10, "patience": 5},
    },
    "red-queen": {
        "epochs": {"objective": "opponents", "survivors": 0},
        "islands": {"count": 1, "niches": "grid", "bins": 6, "selection": "uniform", "elite_share": 0},
        "prompt": _REWRITES | {"examples": 0},
    },
    "cocoevo": {
        "epochs": {"objective": "tests", "samples": 16, "survivors": 10},
        "islands": {"count": 1, "niches": "none", "selection": "power-law", "elite_share": 0},
        "prompt": {"diff": 0, "rewrite": 0.5, "crossover": 0.5, "examples": 0},
    },
    "hase": {"epochs": {"objective": "scorer", "samples": 32}, "islands": {"count": 1, "niches": "none"}},
    "gepa": {
        "islands": {"count": 1, "selection": "cases", "elite_share": 0, "reset_interval": 0},
        "prompt": {"diff": 0, "rewrite": 0.8, "crossover": 0.2, "examples": 0},
    },
    "k-search": {
        "islands": {"count": 1, "reset_interval": 0},
        "prompt": _REWRITES | {"examples": 0},
        "plans": {"share": 1},
    },
    "deepevolve": {
        "islands": {"count": 5, "population": 25, "archive": 10, "reset_interval": 0},
        "prompt": _DIFFS | {"examples": 5, "examples_from": "elites"},
        "advice": {"repairs": 5},
        "research": {"share": 1},
    },
    "evolattice": {
        "islands": {"count": 1, "reset_interval": 0},
        "prompt": {"crossover": 0, "examples": 0},
        "edits": {"blocks": 0.4},
    },
    "evox": {
        "islands": {"count": 1, "niches": "none", "selection": "uniform", "elite_share": 0, "reset_interval": 0},
        "prompt": {"crossover": 0, "examples": 3},
        "selector": {"enabled": True},
    },
    "sao": {
        "sampling": {"group_size": 1},
        "rl": {"learner": "sao", "baseline": "running", "groups_per_update": 32, "imitation": 0, "kl": 0},
    },
    "coba": {"sampling": {"group_size": 16}, "rl": {"share_rollouts": True}},
    "adaptive": {"adapt": ["selection", "operator", "island"], "advice": {"stagnation": 128}},
}
