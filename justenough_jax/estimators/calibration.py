"""Make probabilities mean what they say: P(c | x) = softmax(scores / T + offsets).

The fit is a handful of numbers on held-out scores, so it is done on the host, in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from justenough_jax.estimators.kernels import chunks, tables
from justenough_jax.estimators.kernels.chunks import Scores
from justenough_jax.tuned.softmax import log_normalised


class Calibration(NamedTuple):
    """One temperature, and an offset for each class.

    Both are linear, so sums of evidence survive.
    """

    temperature: float
    offsets: Float[np.ndarray, " classes"]

    @classmethod
    def none(cls, classes: int) -> "Calibration":
        return cls(1.0, np.zeros(classes))

    def log_probabilities(self, scores: Scores) -> Scores:
        return tables.over_scores(
            lambda rows: log_normalised(rows / self.temperature + self.offsets), scores
        )


def fit(scores: Scores, labels: Int[np.ndarray, " rows"], offsets: bool) -> Calibration:
    """Minimise the held-out cross-entropy.

    If every held-out row is right, that would drive T to zero. So, as Platt did, we suppose one
    more mistake than was seen, in favour of the runner-up. The offsets have a standard normal
    prior.
    """
    from scipy.optimize import minimize

    (rows, classes), each = scores.shape, np.arange(len(scores))
    scores = np.array(scores.T, float, order="C")  # a row for each class
    scores -= scores.max(axis=0)
    scores.clip(2 * scores.min(where=np.isfinite(scores), initial=0) - 1, out=scores)
    of_truth = scores[labels, each]
    scores[labels, each] = -np.inf
    runner_up, of_runner_up = scores.argmax(axis=0), scores.max(axis=0)
    scores[labels, each] = of_truth
    second_best = np.partition(scores, -2, axis=0)[-2]
    spread, mistaken = float(np.median(-second_best)) or 1.0, 1 / (rows + 2)
    wanted_score = (1 - mistaken) * of_truth.sum() + mistaken * of_runner_up.sum()
    wanted = (1 - mistaken) * np.bincount(labels, None, classes)
    wanted += mistaken * np.bincount(runner_up, None, classes)
    unit = np.sqrt(rows / (1 + wanted)) / 2  # in which each offset's cost curves about alike
    size = max(256, chunks.NUMBERS_IN_CACHE // 2 // classes)

    def unpacked(theta: np.ndarray) -> Calibration:
        return Calibration(spread * float(np.exp(-theta[0])), theta[1:] * unit * offsets)

    def sums(guess: Calibration, start: int) -> np.ndarray:
        """Over some rows: log Σ exp n, the expected score, and each class's probability."""
        own = scores[:, start : start + size]
        n = own / guess.temperature
        n += guess.offsets[:, None]
        largest = n.max(axis=0)
        n -= largest
        e = np.exp(n.clip(-60, out=n), out=n)  # NumPy is slow where this underflows
        share = 1 / e.sum(axis=0)
        expected = np.einsum("cr,cr->r", e, own) @ share
        return np.r_[(largest - np.log(share)).sum(), expected, e @ share]

    def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
        temperature, shifts = guess = unpacked(theta)
        result: Any = sum(chunks.on_cores(lambda start: sums(guess, start), range(0, rows, size)))
        value = result[0] - wanted_score / temperature + shifts @ (shifts / 2 - wanted)
        in_offsets = (result[2:] - wanted + shifts) * unit * offsets
        return value / rows, np.r_[(result[1] - wanted_score) / temperature, in_offsets] / rows

    bounds = [(-5, 8)] + [(None, None)] * classes
    result = minimize(cost, np.zeros(1 + classes), jac=True, bounds=bounds, tol=1e-7)
    return unpacked(result.x)
