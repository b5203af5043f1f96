"""Each example's own gradient, measured and clipped without being formed.

For one example a dense layer's gradient is (a Sᵀ, S), so its squared norm is (‖a‖² + 1)‖S‖², and
the backward pass already holds every a and S (Goodfellow, 2015). Every gradient is linear in S, so
to scale an example's gradient it is enough to scale its S. Any other layer is measured by `vmap`
of its own `backward`.

Clipping is one part of differentially private training. Nothing here adds noise or keeps an
account, so nothing here gives a privacy guarantee.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Float

from justenough_jax._support import checks
from justenough_jax.devices import as_real
from justenough_jax.geometry.distance import norm
from justenough_jax.network import rows
from justenough_jax.network.activations import Activations, hashable
from justenough_jax.network.backprop import Backward, both_passes, saws_from
from justenough_jax.network.costs import Cost, by_row
from justenough_jax.network.forward import (
    Inputs,
    Targets,
    as_batch,
    check_labels,
    check_tokens,
    compiled,
    unbatched,
)
from justenough_jax.network.layers import AnyLayer, Batch, Layers, checked, in_tree_of, zero_filled
from justenough_jax.network.layers.dense import Layer
from justenough_jax.network.layers.residual import Residual

MOST_ENTRIES = 2**22  # of examples' gradients, held at one time


@compiled(check_labels, "activation", "cost")
def sensitivities(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> tuple[Any, ...]:
    """Returns each layer's S = ∂cost/∂n, first to last, by Sᵢ₋₁ = Aᵢ₋₁WᵢSᵢ (Shaw).

    A row holds the S of that example's own cost. A residual block has a tuple, for its own layers,
    which ends in the block's S. The `params`, `x`, `t`, `activation` and `cost` are as for `loss`.
    """
    batch, t = as_batch(x, jnp.asarray(t))
    _, backward = both_passes(params, batch, t, activation, cost, mean=False)
    return unbatched(x, each_layer(lambda layer, a, s: s, params, backward))


@compiled(check_tokens, "activation")
def pull_back(
    params: Layers, x: Inputs, s: Inputs, *, activation: Activations = "relu"
) -> Backward:
    """Returns the backward pass from a last S of your choosing: that of the cost Σ `s` · logits.

    It holds the `gradients` of the `params`, each layer's input `a` and its `s`, and the
    `input_gradient`. A residual block's a and s are tuples. `x` and the `activation` are as for
    `loss`.
    """
    batch, last = as_batch(x, as_real(s))
    backward = saws_from(params, batch, last, activation)
    inputs = each_layer(lambda layer, a, s: a, params, backward)
    each_s = each_layer(lambda layer, a, s: s, params, backward)
    rest = unbatched(x, (inputs, each_s, backward.input_gradient))
    return Backward(zero_filled(params, backward.gradients), *rest)


def each_layer(
    rule: Callable[[Any, Batch, Batch], Any], layers: Layers, backward: Backward
) -> tuple:
    """`rule(layer, a, s)` for each layer. A residual block gives a tuple, for the layers inside."""
    return tuple(
        each_layer(rule, layer.layers, layer.backward_inside(a, s))
        if type(layer) is Residual
        else rule(layer, a, s)
        for layer, a, s in zip(layers, backward.a, backward.s, strict=True)
    )


def check_examples(
    params: Layers,
    x: Inputs,
    t: Targets,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
    **_: Any,
) -> None:
    """Refuse what gives the examples no gradients of their own, while the values are known."""
    check_labels(params, x, t, cost)
    rows.check_apart(params, x, activation)


@compiled(check_examples, "activation", "cost")
def per_example_norms(
    params: Layers,
    x: Inputs,
    t: Targets,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Float[Array, "*batch"]:
    """Returns the norm of each example's own gradient: ‖∂‖² = Σ (‖a‖² + 1)‖S‖² (Goodfellow, 2015).

    The sum is over the layers. `params`, `x`, `t`, `activation` and `cost` are as for `loss`.
    """
    params, x, t = _widened((params, x, t))
    return unbatched(x, _norms(params, own_passes(params, x, t, activation, cost)))


def clipped_gradient(
    params: Layers,
    x: Inputs,
    t: Targets,
    max_norm: ArrayLike,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Any:
    """Returns the mean of the examples' gradients g, each times min(1, `max_norm` / ‖g‖).

    That is the clipping of Abadi and others (2016), with no noise. The `params`, `x`, `t`,
    `activation` and `cost` are as for `loss`.
    """
    check_examples(params, x, t, activation, cost)
    valid = checks.within("The largest norm", max_norm, 0)
    return _clipped(params, x, t, valid * max_norm, hashable(activation), cost)


@partial(jax.jit, static_argnames=("activation", "cost"))
def _clipped(
    params: Layers,
    x: Inputs,
    t: Targets,
    max_norm: ArrayLike,
    activation: Activations,
    cost: str | Cost,
) -> Any:
    given, (params, x, t) = params, _widened((params, x, t))
    backward = own_passes(params, x, t, activation, cost)
    norms = _norms(params, backward)
    is_short = norms <= max_norm
    factors = jnp.where(is_short, 1, max_norm / jnp.where(is_short, 1, norms)) / len(norms)
    gradients = [
        layer.backward(a, by_row(factors.astype(s.dtype), s.ndim) * s)[0]
        for layer, a, s in zip(checked(params), backward.a, backward.s, strict=True)
    ]
    return jax.tree.map(
        lambda x, like: x.astype(like.dtype) if like.dtype == jnp.float16 else x,
        zero_filled(params, in_tree_of(params, tuple(gradients))),
        given,
    )


def _widened(arrays: Any) -> Any:
    """float16 can hold neither a long gradient's norm, nor the small factor that clips it."""
    return jax.tree.map(lambda x: x.astype(jnp.float32) if x.dtype == jnp.float16 else x, arrays)


def own_passes(
    params: Layers, x: Inputs, t: Targets, activation: Activations, cost: str | Cost
) -> Backward:
    """Both passes, with each row's S that of the `loss` of that example alone."""
    x, t = as_batch(x, jnp.asarray(t))
    _, backward = both_passes(params, x, t, activation, cost)
    factor = len(x) * rows.require_apart(params, x, activation)
    return backward._replace(s=tuple((factor * s).astype(s.dtype) for s in backward.s))


def is_outer_product(layer: AnyLayer, a: Batch) -> bool:
    """Whether one example's gradient is (a Sᵀ, S). Along a sequence it is a sum of those."""
    return type(layer) is Layer and a.ndim == 2


def as_vector(gradient: Any, dtype: Any) -> Float[Array, " parameters"]:
    """All its entries, but for the frozen ones. A zero leads, so that it is never empty."""
    return ravel_pytree((jnp.zeros(1, dtype), gradient))[0]


def each_gradient(
    measure: Callable[[Float[Array, " parameters"]], Array], layer: AnyLayer, a: Batch, s: Batch
) -> Float[Array, " batch"]:
    """A number from each example's gradient in this layer, which is given as one vector."""
    size = sum(jnp.size(leaf) for leaf in jax.tree.leaves(layer))
    if not size:
        return jnp.zeros(len(a), s.dtype)

    def one(example: tuple[Array, Array]) -> Array:
        gradient, _ = checked([layer])[0].backward(example[0][None], example[1][None])
        return measure(as_vector(gradient, s.dtype))

    return jax.lax.map(one, (a, s), batch_size=min(len(a), max(1, MOST_ENTRIES // size)))


def _norms(params: Layers, backward: Backward) -> Float[Array, " batch"]:
    def in_layer(layer: AnyLayer, a: Batch, s: Batch) -> Float[Array, " batch"]:
        if is_outer_product(layer, a):
            return jnp.hypot(norm(a), 1) * norm(s)
        return each_gradient(norm, layer, a, s)

    return norm(jnp.stack(jax.tree.leaves(each_layer(in_layer, params, backward)), axis=-1))
