"""The forward pass: a₀ = x, then each layer makes n from a, and its activation makes the next a.

`x` is a batch, with one example in each row. A vector is taken as a single example.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real, Shaped

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real
from justenough_jax.network import activations, costs
from justenough_jax.network.activations import Activation, Activations
from justenough_jax.network.costs import Cost, RowWeights
from justenough_jax.network.layers import Batch, Layers, checked
from justenough_jax.network.layers.embedding import Embedding

Inputs = Real[ArrayLike, "_batch ..."]
Targets = Shaped[ArrayLike, "..."]
Masks = tuple[Any, ...]  # for each layer an array, or None; and for a residual block, its own Masks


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
    if masks and len(params) - len(masks) not in (0, 1):
        raise InputError(f"These {len(masks)} masks are not for a network of {len(params)} layers.")
    layers = checked(params, masks)
    sigmas = activations.between(len(layers), activation)
    return layers, tuple(_dropping(*each) for each in zip_longest(sigmas, masks[: len(sigmas)]))


def compiled(check: Callable[..., Any], *static: str) -> Callable[[Callable], Any]:
    """`jax.jit`, after a `check` on the host."""
    on_host = checks.before(check, for_jit)
    return lambda function: on_host(jax.jit(function, static_argnames=static))


def for_jit(given: Any) -> Any:
    """An argument as `jit` can take it. It would wrap integers past 2³¹, so those become floats."""
    is_wide = isinstance(given, np.ndarray) and given.dtype.kind in "iu" and given.itemsize >= 4
    if is_wide and max(map(abs, map(int, checks.extremes(given)))) >= 2**31:
        return given.astype(float)
    return activations.hashable(given)


def check_tokens(params: Layers, x: Inputs, *_: Any, **__: Any) -> None:
    """Refuse token numbers that are out of range, which compiled code could only make NaN."""
    first = params[0] if isinstance(params, tuple | list) and params else None
    if isinstance(first, Embedding) and checks.is_known(x):
        first.check(x)  # type: ignore[arg-type]


def forward_pass(
    params: Layers, x: Inputs, *, activation: Activations = "relu", masks: Masks = ()
) -> Pass:
    """Returns every layer's input a and pre-activation nᵢ = Wᵢᵀaᵢ₋₁ + bᵢ, where aᵢ = σ(nᵢ) (Shaw).

    The `params`, `x`, `activation` and `masks` are as for `loss`.
    """
    batch, masks = as_batch(x, masks)
    return unbatched(x, propagate(*assemble(params, activation, masks), batch))


@compiled(check_tokens, "activation")
def logits(params: Layers, x: Inputs, *, activation: Activations = "relu") -> Batch:
    """Returns the last n of the `forward_pass`, for `params`, `x` and the `activation`."""
    return forward_pass(params, x, activation=activation).n[-1]


@compiled(check_tokens, "activation", "cost")
def forward(
    params: Layers, x: Inputs, *, activation: Activations = "relu", cost: str | Cost = "xe"
) -> Array:
    """Returns the output y that the `cost` makes from the `logits`: for "xe", their softmax (Shaw).

    The `params`, `x` and `activation` are as for `loss`.
    """
    output = checks.option("cost", cost, Cost, costs.COSTS).output
    return unbatched(x, output(logits(params, as_batch(x)[0], activation=activation)))


def check_labels(params: Layers, x: Inputs, t: Targets, cost: str | Cost = "xe", **_: Any) -> None:
    """The same for class numbers too."""
    check_tokens(params, x)
    if cost in ("xe", costs.COSTS["xe"]) and checks.is_known(t) and checks.is_whole(t):
        *batch, classes = logits.__wrapped__.eval_shape(params, x, activation="identity").shape
        if list(np.shape(t)) == batch:
            checks.labels(t, classes)


@compiled(check_labels, "activation", "cost")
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


def _dropping(sigma: Activation, mask: Any) -> Activation:
    """Dropout is a change of activation: the mask multiplies σ, and so it multiplies σ′."""
    if mask is None or isinstance(mask, tuple):
        return sigma
    return Activation(lambda n: mask * sigma.function(n), lambda n: mask * sigma.derivative(n))


def as_inputs(x: Inputs) -> Batch:
    """An array. Whole numbers stay so, for a layer that looks them up, and bytes are widened."""
    array = for_jit(checks.in_place(x))
    if array.dtype.kind not in "iu":
        return as_real(array)
    return jnp.asarray(array, jnp.int32 if array.itemsize < 4 else None)


def as_batch(x: Inputs, *others: Any) -> tuple[Any, ...]:
    """x, and what goes with it, given a batch axis if x is a single example."""
    x = as_inputs(x)
    return (
        jax.tree.map(lambda each: jnp.asarray(each)[None], (x, *others))
        if x.ndim == 1
        else (x, *others)
    )


def unbatched(x: Inputs, results: Any) -> Any:
    """What was found from `as_batch(x)`, without the batch axis if x had none."""
    return jax.tree.map(lambda each: each[0], results) if as_inputs(x).ndim == 1 else results
