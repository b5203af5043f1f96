"""Each way to end the network: its output, its cost, and the sensitivity S = ∂cost/∂n.

Here n is the last layer's pre-activation, y the output, t the target and e = t − y the error.
"""

from collections.abc import Callable
from types import MappingProxyType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, Shaped

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.information import (
    label_cross_entropy,
    log_softmax,
    paired,
    plain_softmax_cross_entropy,
    softmax,
    softmax_cross_entropy,
    total_squared_error,
)
from justenough_jax.network.activations import identity, sigmoid, sigmoid_derivative
from justenough_jax.tuned.softmax import is_dominant

Outputs = Float[Array, "*batch classes"]
Labels = Shaped[ArrayLike, "*batch"]
RowWeights = Float[ArrayLike, "*rows"]


def xe(n: Outputs, t: Outputs | Labels) -> Float[Array, "*batch"]:
    """Softmax with cross-entropy: returns −Σ t log y for each row of logits `n` (Shaw).

    `t` holds distributions, or class numbers.
    """
    return label_cross_entropy(n, t) if _are_labels(n, t) else plain_softmax_cross_entropy(n, t)


def xe_sensitivity(n: Outputs, t: Outputs | Labels) -> Outputs:
    """Softmax with cross-entropy: S = y Σt − t, which is −e when the target sums to 1.

    For a confident network y − t cancels at the top class. The entries of S sum to zero, so that
    one is found as minus the sum of the others.
    """
    t, n = paired(one_hot(t, n.shape[-1]).astype(n.dtype) if _are_labels(n, t) else t, n)
    y = softmax(n)
    s, top = y * t.sum(axis=-1, keepdims=True) - t, is_dominant(y)
    return jnp.where(top, -jnp.where(top, 0, s).sum(axis=-1, keepdims=True), s)


def _are_labels(n: Outputs, t: Outputs | Labels) -> bool:
    return jnp.ndim(t) == jnp.ndim(n) - 1 and checks.is_whole(t)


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


def squared(n: Outputs, t: Outputs) -> Float[Array, "*batch"]:
    """A linear output, y = n, with squared error: Σ e². It suits a real-valued target."""
    return total_squared_error(t, n)


def squared_sensitivity(n: Outputs, t: Outputs) -> Outputs:
    """S = −2 e."""
    return -2 * _linear_error(n, t)


def _linear_error(n: Outputs, t: Outputs) -> Outputs:
    t, n = paired(t, n)
    return t - n


class Cost(NamedTuple):
    """A way to end the network. n is the last pre-activation, and t the target.

    Attributes:
        output: `output(n)` is y.
        value: `value(n, t)` is each example's cost.
        sensitivity: `sensitivity(n, t)` is S = ∂cost/∂n.
        target_slope: `target_slope(n, t)` is ∂cost/∂t, which only `custom_vjp.loss` can need.
    """

    output: Callable[[Array], Array]
    value: Callable[[Array, Array], Array]
    sensitivity: Callable[[Array, Array], Array]
    target_slope: Callable[[Array, Array], Array] | None = None


COSTS = MappingProxyType(
    {
        "xe": Cost(softmax, xe, xe_sensitivity, lambda n, t: -log_softmax(n)),
        "tse": Cost(sigmoid, tse, tse_sensitivity, lambda n, t: 2 * _sigmoid_error(n, t)),
        "squared": Cost(
            identity, squared, squared_sensitivity, lambda n, t: 2 * _linear_error(n, t)
        ),
    }
)


def checked(cost: str | Cost, n: Array, t: Array) -> Cost:
    """The cost with this name, or itself, once it is known to fit these outputs and targets.

    Your own cost may take targets of any shape.
    """
    cost = checks.option("cost", cost, Cost, COSTS)
    fits = n.shape == t.shape or (
        cost == COSTS["xe"] and t.shape == n.shape[:-1] and _are_labels(n, t)
    )
    if n.shape[:1] != t.shape[:1] or (cost in COSTS.values() and not fits):
        raise InputError(
            f"Outputs of shape {n.shape} need targets of that shape, not {t.dtype} of shape "
            f'{t.shape}. Class numbers must be integers, and for any cost but "xe" go through '
            "network.one_hot. Make real values a column: t[:, None]."
        )
    if cost == COSTS["xe"] and n.shape[-1] == 1:
        raise InputError(
            'The softmax of one output is always 1, so "xe" could learn nothing. Give two classes '
            'two outputs, or use the cost "tse" or "squared".'
        )
    value, s = (jax.eval_shape(each, n, t).shape for each in (cost.value, cost.sensitivity))
    if s != n.shape or not value or value != n.shape[: len(value)]:
        raise InputError(
            f"From outputs of shape {n.shape} and targets of shape {t.shape}, a cost must give a "
            f"value for each example and a sensitivity for each output, not {value} and {s}."
        )
    return cost


def tuned(cost: Cost, n: Array, t: Array) -> Cost:
    """With its value found by the tuned twin, if it has one. `network.loss` must not use this."""
    has_twin = cost == COSTS["xe"] and n.shape == t.shape
    return cost._replace(value=softmax_cross_entropy) if has_twin else cost


def averaged(cost: Cost, row_weights: RowWeights | None = None) -> Cost:
    """The batch's mean cost. Each example's S is scaled by its weight in that mean."""

    def weights(n: Array, t: Array) -> Array:
        return shares(row_weights, jax.eval_shape(cost.value, n, t).shape, n.dtype)

    return Cost(
        cost.output,
        lambda n, t: jnp.sum(weights(n, t) * cost.value(n, t)),
        lambda n, t: by_row(weights(n, t), n.ndim) * cost.sensitivity(n, t),
    )


def shares(row_weights: RowWeights | None, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """w / Σ w, for costs of this shape."""
    given = jnp.ones(shape) if row_weights is None else jnp.asarray(row_weights)
    if given.shape not in (shape, shape[:1]):
        raise InputError(f"Give a weight for each of {shape[0]} rows, not {given.shape}.")
    each = jnp.broadcast_to(by_row(given, len(shape)), shape)
    each = each.astype(jnp.promote_types(dtype, jnp.float32))  # float16 ends at 65,504
    return (each / jnp.where(each.sum() == 0, 1, each.sum())).astype(dtype)


def by_row(factors: Array, ndim: int) -> Array:
    """With axes added at the end, so that they scale the rows of an array of `ndim` axes."""
    return jnp.expand_dims(factors, range(factors.ndim, ndim))


def one_hot(labels: Labels, classes: int, smoothing: ArrayLike = 0.0) -> Outputs:
    """Returns targets t = (1 − ε) [c = label] + ε / `classes`, for the `labels`.

    ε is the `smoothing`: the share that is spread over all classes (Szegedy and others, 2016).
    """
    valid = checks.labels(labels, classes) * checks.within("Label smoothing", smoothing, 0, 1)
    certain = jax.nn.one_hot(jnp.asarray(labels, int), classes)
    return checks.masked(valid[..., None], (1 - smoothing) * certain + smoothing / classes)
