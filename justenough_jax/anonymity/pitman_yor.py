"""The Pitman–Yor model of how people fall into groups, fitted to the groups' sizes alone.

With k groups among n people, the next opens a new group with chance (θ + kα) / (θ + n).
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.optimize import minimize
from scipy.special import betaln, expit, gammaln


class PitmanYor(NamedTuple):
    """The discount α is from 0 to 1, and the concentration θ is above −α."""

    alpha: float
    theta: float

    def uniqueness(self, people: float) -> float:
        """Γ(θ+α+N−1) Γ(θ+1) / [Γ(θ+α) Γ(θ+N)]: exact, where the usual limit can exceed 1."""
        alpha, theta = self
        return float(
            np.exp(betaln(theta + alpha + people - 1, 1 - alpha) - betaln(theta + alpha, 1 - alpha))
        )

    def log_likelihood(
        self, sizes: Int[np.ndarray, " kinds"], times: Int[np.ndarray, " kinds"]
    ) -> float:
        """Of one partition, which has `times[i]` groups of size `sizes[i]`."""
        (alpha, theta), k, n = self, int(times.sum()), int(sizes @ times)
        opening = (k - 1) * np.log(alpha) + _log_rising(theta / alpha + 1, k - 1)
        joining = times @ (gammaln(sizes - alpha) - gammaln(1 - alpha))
        return float(opening + joining - _log_rising(theta + 1, n - 1))


def fit(group_sizes: Int[np.ndarray, " groups"]) -> PitmanYor:
    """Returns the process (Pitman and Yor, 1997) under which these `group_sizes` are likeliest."""
    counted = np.unique(group_sizes, return_counts=True)

    def model(free: np.ndarray) -> PitmanYor:
        return PitmanYor(float(expit(free[0])), float(np.exp(free[1]) - expit(free[0])))

    def cost(free: np.ndarray) -> float:
        return -model(free).log_likelihood(*counted)

    start, bounds = [0, np.log(len(group_sizes))], [(-8, 8), (-8, 30)]
    simplex = np.add(start, [[0, 0], [1, 0], [0, 1]])
    options = {"xatol": 1e-3, "fatol": 1e-4, "initial_simplex": simplex}
    best = minimize(cost, start, method="Nelder-Mead", bounds=bounds, options=options)
    return model(best.x)


def _log_rising(x: float, terms: int) -> float:
    """log [x (x + 1) … ], with no difference of two huge log-gammas."""
    return float(gammaln(terms) - betaln(x, terms)) if terms else 0.0
