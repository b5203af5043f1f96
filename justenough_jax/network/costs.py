"""Each way to end the network: its output, its cost, and the sensitivity S = ∂cost/∂n.

Here n is the last layer's pre-activation, y the output, t the target and e = t − y the error.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Integer

from justenough_jax._support import checks
from justenough_jax.information import is_top, log_softmax, paired, softmax, softmax_cross_entropy
from justenough_jax.network.activations import sigmoid, sigmoid_derivative

Outputs = Float[Array, "*batch classes"]


def xe_sensitivity(n: Outputs, t: Outputs) -> Outputs:
    """Softmax with cross-entropy: S = y Σt − t, which is −e when the target sums to 1.

    For a confident network y − t cancels at the top class. The entries of S sum to zero, so that
    one is found as minus the sum of the others.
    """
    t, n = paired(t, n)
    s = softmax(n) * t.sum(axis=-1, keepdims=True) - t
    top = is_top(n)
    return jnp.where(top, -jnp.where(top, 0, s).sum(axis=-1, keepdims=True), s)


def tse(n: Outputs, t: Outputs) -> Float[Array, "*batch"]:
    """Sigmoid with total squared error: Σ e²."""
    return jnp.sum(_sigmoid_error(n, t) ** 2, axis=-1)


def tse_sensitivity(n: Outputs, t: Outputs) -> Outputs:
    """S = −2 A e, where A = diag σ′(n). A saturated unit learns slowly, however wrong it is."""
    return -2 * sigmoid_derivative(n) * _sigmoid_error(n, t)


def _sigmoid_error(n: Outputs, t: Outputs) -> Outputs:
    """e = t − σ(n), written so that it does not cancel when t = 1 and σ(n) is close to it."""
    t, n = paired(t, n)
    return t * sigmoid(-n) - (1 - t) * sigmoid(n)


class Cost(NamedTuple):
    """y from n. From (n, t): each example's cost, its slope S in n, and its slope in t."""

    output: Callable[[Array], Array]
    value: Callable[[Array, Array], Array]
    sensitivity: Callable[[Array, Array], Array]
    target_slope: Callable[[Array, Array], Array]


COSTS = {
    "xe": Cost(softmax, softmax_cross_entropy, xe_sensitivity, lambda n, t: -log_softmax(n)),
    "tse": Cost(sigmoid, tse, tse_sensitivity, lambda n, t: 2 * _sigmoid_error(n, t)),
}


def one_hot(
    labels: Integer[ArrayLike, "*batch"], classes: int, smoothing: ArrayLike = 0.0
) -> Outputs:
    """Targets from labels. `smoothing` is the share of each target spread over all classes."""
    valid = checks.labels(labels, classes) * checks.within("Label smoothing", smoothing, 0, 1)
    certain = jax.nn.one_hot(jnp.asarray(labels, int), classes)
    return checks.masked(valid[..., None], (1 - smoothing) * certain + smoothing / classes)
