"""The forward pass: a₀ = x, then each layer makes n from a, and its activation makes the next a.

`x` is a batch, with one example in each row. A vector is taken as a single example.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real, Shaped

from justenough_jax._support import checks
from justenough_jax.devices import as_real
from justenough_jax.network import activations, costs
from justenough_jax.network.activations import Activation, Activations
from justenough_jax.network.costs import Cost, RowWeights
from justenough_jax.network.layers import Batch, Layers, checked

Inputs = Real[ArrayLike, "_batch ..."]
Targets = Shaped[ArrayLike, "..."]
Masks = tuple[Batch | None, ...]


class Pass(NamedTuple):
    """Layer i took in `a[i]` and made the pre-activation `n[i]`. `n[-1]` is the logits."""

    a: tuple[Batch, ...]
    n: tuple[Batch, ...]


def propagate(layers: Layers, sigmas: Sequence[Activation], x: Batch) -> Pass:
    """The pass itself. `sigmas` has an activation for each layer but the last."""
    a, n = [x], [layers[0].forward(x)]
    for sigma, layer in zip(sigmas, layers[1:], strict=True):
        a.append(sigma.function(n[-1]))
        n.append(layer.forward(a[-1]))
    return Pass(tuple(a), tuple(n))


def assemble(
    params: Layers, activation: Activations, masks: Masks = ()
) -> tuple[Layers, tuple[Activation, ...]]:
    """The layers and the activations between them, as `propagate` and `saws` take them."""
    layers = checked(params)
    sigmas = activations.between(len(layers), activation)
    masked = zip(sigmas, masks or [None] * len(sigmas), strict=True)
    return layers, tuple(
        sigma if mask is None else _dropping(sigma, mask) for sigma, mask in masked
    )


def forward_pass(
    params: Layers, x: Inputs, *, activation: Activations = "relu", masks: Masks = ()
) -> Pass:
    """Returns every layer's input a and pre-activation nᵢ = Wᵢᵀaᵢ₋₁ + bᵢ, where aᵢ = σ(nᵢ) (Shaw).

    The `params`, `x`, `activation` and `masks` are as for `loss`.
    """
    batch, masks = as_batch(x, masks)
    return unbatched(x, propagate(*assemble(params, activation, masks), batch))


@partial(jax.jit, static_argnames="activation")
def logits(params: Layers, x: Inputs, *, activation: Activations = "relu") -> Batch:
    """Returns the last n of the `forward_pass`, for `params`, `x` and the `activation`."""
    return forward_pass(params, x, activation=activation).n[-1]


@partial(jax.jit, static_argnames=("activation", "cost"))
def forward(
    params: Layers, x: Inputs, *, activation: Activations = "relu", cost: str | Cost = "xe"
) -> Array:
    """Returns the output y that the `cost` makes from the `logits`: for "xe", their softmax (Shaw).

    The `params`, `x` and `activation` are as for `loss`.
    """
    output = checks.option("cost", cost, Cost, costs.COSTS).output
    return unbatched(x, output(logits(params, as_batch(x)[0], activation=activation)))


def check_labels(params: Layers, x: Inputs, t: Targets, cost: str | Cost = "xe", **_: Any) -> None:
    """Refuse class numbers that are out of range, which compiled code could only make NaN."""
    if cost in ("xe", costs.COSTS["xe"]) and checks.is_known(t) and checks.is_whole(t):
        *batch, classes = logits.eval_shape(params, x, activation="identity").shape
        if list(np.shape(t)) == batch:
            checks.labels(t, classes)


@checks.before(check_labels)
@partial(jax.jit, static_argnames=("activation", "cost"))
def loss(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
    row_weights: RowWeights | None = None,
    masks: Masks = (),
) -> Float[Array, ""]:
    """Returns the batch's mean cost, F = Σ w cost(n, t) / Σ w. (Shaw's cost is the sum.)

    It holds no derivative rule, so `jax.grad` of it is an independent check of `backprop`.

    Args:
        params: A tuple of layers.
        x: A batch, with an example in each row. A vector is a single example.
        t: Targets in the shape of the outputs. For "xe", integers with one axis fewer are class
            numbers.
        activation: σ, as a name or an `Activation`; or a tuple, for each layer but the last.
        cost: "xe", "tse", "squared" or a `Cost`.
        row_weights: w, for each row or for each position in a sequence. By default all are 1, and
            a row of weight 0 is left out.
        masks: From `dropout_masks`.
    """
    x, t, row_weights, masks = as_batch(x, jnp.asarray(t), row_weights, masks)
    n = forward_pass(params, x, activation=activation, masks=masks).n[-1]
    return costs.averaged(costs.checked(cost, n, t), row_weights).value(n, t)


def _dropping(sigma: Activation, mask: Batch) -> Activation:
    """Dropout is a change of activation: the mask multiplies σ, and so it multiplies σ′."""
    return Activation(lambda n: mask * sigma.function(n), lambda n: mask * sigma.derivative(n))


def as_batch(x: Inputs, *others: Any) -> tuple[Any, ...]:
    """x, and what goes with it, given a batch axis if x is a single example."""
    x = as_real(x)
    return (
        jax.tree.map(lambda each: jnp.asarray(each)[None], (x, *others))
        if x.ndim == 1
        else (x, *others)
    )


def unbatched(x: Inputs, results: Any) -> Any:
    """What was found from `as_batch(x)`, without the batch axis if x had none."""
    return jax.tree.map(lambda each: each[0], results) if as_real(x).ndim == 1 else results
