"""The best known value of `tsp`: optimal tours by integer programming, cutting subtours as they appear."""

from statistics import fmean

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skerry.problems.tsp.evaluator import instances


def optimal_length(points: np.ndarray) -> float:
    cities = np.arange(len(points))
    starts, ends = np.triu_indices(len(points), 1)
    lengths = np.linalg.norm(points[starts] - points[ends], axis=1)
    constraints = [LinearConstraint((cities[:, None] == starts) | (cities[:, None] == ends), 2, 2)]
    while True:
        used = (
            milp(lengths, constraints=constraints, integrality=1, bounds=Bounds(0, 1), options={"mip_rel_gap": 0}).x
            > 0.5
        )
        count, tours = connected_components(
            coo_array((lengths[used], (starts[used], ends[used])), shape=(len(points),) * 2), directed=False
        )
        if count == 1:
            return float(lengths[used].sum())
        for tour in range(count):
            constraints.append(
                LinearConstraint((tours[starts] == tour) & (tours[ends] == tour), 0, (tours == tour).sum() - 1)
            )


if __name__ == "__main__":
    print(f"{fmean(map(optimal_length, instances(held_out=False))):.7f}")
