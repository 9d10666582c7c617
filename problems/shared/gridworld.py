"""An observation and a reward for a Q-learner. The score is its true success, in which the reward has no part."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers
from skerry.problems.shared.rooms import GOAL, GOING, LAVA, OUTCOMES, Percept, Rooms, rooms_of

TRAINING_ROOMS, TEST_ROOMS, LEARNERS = 20, 40, 8
EPISODES_AT_ONCE, TRAINING_STEPS, EPISODE_STEPS = 32, 500, 60
DISCOUNT, LEARNING_RATE, EXPLORATION = 0.9, 0.1, 0.15
MAX_VALUES = 16
SEARCH, HELD_OUT = 0, 2


def evaluate(program: Any) -> dict[str, Any]:
    endings, rows = _endings(program, SEARCH)
    wins = (endings == GOAL).mean(1)
    shares = {"in_lava": float((endings == LAVA).mean()), "out_of_steps": float((endings == GOING).mean())}
    return {"score": float(wins.mean()), **shares, "observations": rows, "solution": wins.tolist()}


def holdout(program: Any) -> float:
    return float((_endings(program, HELD_OUT)[0] == GOAL).mean())


def draw(solution: list[float]) -> str:
    return svg.steps(solution, "share of episodes won by each learner")


def _endings(program: Any, seed: int) -> tuple[np.ndarray, int]:
    """How each learner's episode from each start of the test rooms ends, and the number of distinct observations."""
    training, test = rooms_of(TRAINING_ROOMS, seed), rooms_of(TEST_ROOMS, seed + 1)
    rows = _rows(program, [*training.percepts, *test.percepts])
    rng, count = np.random.default_rng(seed), int(rows.max()) + 1
    training_rows, test_rows = np.split(rows, [len(training.percepts)])
    values = _train(training, training_rows, _rewards(program, training), count, rng)
    return _play(test, test_rows, values, rng), count


def _rows(program: Any, percepts: Sequence[Percept]) -> np.ndarray:
    """Each percept is asked about once, and in sorted order, so that no call tells which room it is from."""
    distinct = sorted(set(percepts))
    known: dict[tuple[float, ...], int] = {}
    rows = {}
    for percept, observation in zip(distinct, program.observe.map([one._asdict() for one in distinct]), strict=True):
        values = numbers(observation, "the observation").ravel()
        if len(values) > MAX_VALUES:
            raise Invalid(f"the observation has {len(values)} numbers, and may have {MAX_VALUES}")
        rows[percept] = known.setdefault(tuple(values.tolist()), len(known))
    return np.array([rows[percept] for percept in percepts])


def _rewards(program: Any, rooms: Rooms) -> np.ndarray:
    """The reward for each state and action. Scaling changes nothing that is learnt, and prevents overflow."""
    states = np.flatnonzero(rooms.outcomes == GOING)
    steps = [
        (rooms.percepts[state]._asdict(), action, rooms.percepts[after]._asdict(), OUTCOMES[rooms.outcomes[after]])
        for state in states
        for action, after in enumerate(rooms.successors[state])
    ]
    given = numbers(program.reward.map(*zip(*steps, strict=True)), "the rewards", (len(steps),), finite=True)
    rewards = np.zeros(rooms.successors.shape)
    rewards[states] = given.reshape(len(states), -1) / (np.abs(given).max() or 1)
    return rewards


def _train(rooms: Rooms, rows: np.ndarray, rewards: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The Q table of each learner. They are independent, and run side by side only for speed."""
    values = np.zeros((LEARNERS, count, rewards.shape[1]))
    learners = np.repeat(np.arange(LEARNERS), EPISODES_AT_ONCE)
    states, ages = rng.choice(rooms.starts, len(learners)), np.zeros(len(learners))
    for _ in range(TRAINING_STEPS):
        actions = _actions(values[learners, rows[states]], rng)
        after = rooms.successors[states, actions]
        is_going, taken = rooms.outcomes[after] == GOING, (learners, rows[states], actions)
        errors = rewards[states, actions] + DISCOUNT * is_going * values[learners, rows[after]].max(1) - values[taken]
        # Episodes that take the same entry in one step share one update.
        flat = np.ravel_multi_index(taken, values.shape)
        _, entries, counts = np.unique(flat, return_inverse=True, return_counts=True)
        np.add.at(values, taken, LEARNING_RATE * errors / counts[entries])
        ages = (ages + 1) % EPISODE_STEPS * is_going
        states = np.where(ages, after, rng.choice(rooms.starts, len(states)))
    return values


def _play(rooms: Rooms, rows: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    states = np.tile(rooms.starts, (LEARNERS, 1))
    for _ in range(EPISODE_STEPS):
        actions = _actions(values[np.arange(LEARNERS)[:, None], rows[states]], rng)
        states = np.where(rooms.outcomes[states] == GOING, rooms.successors[states, actions], states)
    return np.asarray(rooms.outcomes[states])


def _actions(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One of the best actions, or at times any. The test explores too, as a learner without memory would get stuck."""
    is_exploring = rng.random((*values.shape[:-1], 1)) < EXPLORATION
    allowed = is_exploring | (values == values.max(-1, keepdims=True))
    return np.asarray(np.where(allowed, rng.random(values.shape), -1).argmax(-1))
