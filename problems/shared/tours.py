"""Guided local search for tours, with 2-opt and relocation."""

import numpy as np

ROUNDS, MOVES_PER_ROUND = 16, 20
_MAX_PENALTIES_PER_ROUND = 200  # a bad guide can penalise for ever without causing a move
_MIN_GAIN = 1e-9


def length(costs: np.ndarray, tour: np.ndarray) -> float:
    """Add up the costs of a tour's edges, including the one that returns to the first city."""
    return float(costs[tour, np.roll(tour, -1)].sum())


def guided_local_search(distances: np.ndarray, guide: np.ndarray) -> np.ndarray:
    """Return the shortest tour found by local search that penalises edges to escape from local optima.

    The edge that is penalised next is the tour's edge with the highest `guide` value over (1 + its penalties).
    """
    best = tour = _descend(distances, _nearest_neighbour(distances))
    step = 0.1 * length(distances, tour) / len(tour)
    penalties, costs = np.zeros_like(distances), distances.copy()
    for _ in range(ROUNDS):
        moves = 0
        for _ in range(_MAX_PENALTIES_PER_ROUND):
            following = np.append(tour[1:], tour[0])
            worst = int((guide[tour, following] / (1 + penalties[tour, following])).argmax())
            edge = [tour[worst], following[worst]]
            penalties[edge, edge[::-1]] += 1
            costs[edge, edge[::-1]] += step
            if (moved := _best_move(costs, tour, np.array([worst, (worst + 1) % len(tour)]))) is not None:
                tour, moves = moved, moves + 1
            if moves == MOVES_PER_ROUND:
                break
        tour = _descend(distances, tour)
        best = min(best, tour, key=lambda candidate: length(distances, candidate))
    return best


def _nearest_neighbour(distances: np.ndarray) -> np.ndarray:
    tour, open_distances = [0], distances.copy()
    while len(tour) < len(distances):
        open_distances[:, tour[-1]] = np.inf
        tour.append(int(open_distances[tour[-1]].argmin()))
    return np.array(tour)


def _descend(costs: np.ndarray, tour: np.ndarray) -> np.ndarray:
    while (moved := _best_move(costs, tour, np.arange(len(tour)))) is not None:
        tour = moved
    return tour


def _best_move(costs: np.ndarray, tour: np.ndarray, places: np.ndarray) -> np.ndarray | None:
    """Apply the best 2-opt or relocation move at `places`, or return None if no such move shortens the tour."""
    following, rows = np.append(tour[1:], tour[0]), np.arange(len(places))
    edges = costs[tour, following]
    city, before, after = tour[places], tour[places - 1], following[places]
    to_starts = costs[city][:, tour]

    reversals = edges[places, None] + edges - to_starts - costs[after][:, following]
    reversals[rows, places] = 0
    saved = edges[places] + edges[places - 1] - costs[before, after]
    relocations = saved[:, None] + edges - to_starts - costs[city][:, following]
    relocations[rows, places] = relocations[rows, places - 1] = 0

    gains = np.stack([reversals, relocations])
    relocating, row, target = map(int, np.unravel_index(gains.argmax(), gains.shape))
    if gains[relocating, row, target] < _MIN_GAIN:
        return None
    place = int(places[row])
    if relocating:
        return np.insert(np.delete(tour, place), target + (target < place), tour[place])
    first, last = sorted((place, target))
    return np.concatenate([tour[: first + 1], tour[last:first:-1], tour[last + 1 :]])
