"""Make probabilities mean what they say: P(c | x) = softmax(scores / T + offsets).

The fit is a handful of numbers on held-out scores, so it is done on the host, in float64.
"""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from justenough_jax.information import log_softmax
from justenough_jax.kernels import chunks
from justenough_jax.kernels.chunks import Scores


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
        return chunks.over_scores(partial(_calibrated, self), scores)


@jax.jit
def _calibrated(calibration: Calibration, scores: Array) -> Array:
    return log_softmax(scores.astype(float) / calibration.temperature + calibration.offsets[None])


def fit(scores: Scores, labels: Int[np.ndarray, " rows"], offsets: bool) -> Calibration:
    """Minimise the held-out cross-entropy.

    If every held-out row is right, that would drive T to zero. So, as Platt did, we suppose one
    more mistake than was seen, in favour of the runner-up. The offsets have a standard normal
    prior.
    """
    from scipy.optimize import minimize

    rows, classes = scores.shape
    scores = np.asarray(scores, np.float64) - scores.max(axis=1, keepdims=True)
    scores = np.maximum(scores, 2 * scores[np.isfinite(scores)].min() - 1)
    spread = float(np.median(-np.sort(scores, axis=1)[:, -2])) or 1.0
    truth = np.eye(classes)[labels]
    runner_up = np.eye(classes)[np.where(truth, -np.inf, scores).argmax(axis=1)]
    targets = truth + (runner_up - truth) / (rows + 2)

    def unpacked(theta: np.ndarray) -> Calibration:
        return Calibration(spread * float(np.exp(-theta[0])), theta[1:] * offsets)

    def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
        guess = unpacked(theta)
        log_y = guess.log_probabilities(scores)
        s = (np.exp(log_y) - targets) / rows
        slope = np.r_[
            np.sum(s * scores) / guess.temperature, (s.sum(axis=0) + guess.offsets / rows) * offsets
        ]
        return (guess.offsets @ guess.offsets / 2 - np.sum(targets * log_y)) / rows, slope

    bounds = [(-5, 8)] + [(None, None)] * classes
    return unpacked(minimize(cost, np.zeros(1 + classes), jac=True, bounds=bounds).x)
