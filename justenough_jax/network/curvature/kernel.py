"""The empirical neural tangent kernel: the dot products of the logits' gradients."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax.devices import matmul
from justenough_jax.network import per_example, rows
from justenough_jax.network.activations import Activations
from justenough_jax.network.costs import Cost
from justenough_jax.network.curvature import _passes
from justenough_jax.network.curvature._passes import Seen
from justenough_jax.network.forward import Inputs, as_batch, check_tokens, compiled, forward_pass
from justenough_jax.network.layers import Batch, Layers

Kernel = Float[Array, "_first _second _outputs _outputs"]


def _check(params: Layers, *inputs: Inputs, activation: Activations = "relu", **named: Any) -> None:
    for x in (*inputs, *(named[name] for name in ("x1", "x2") if name in named)):
        check_tokens(params, x)
        rows.check_apart(params, x, activation)


@compiled(_check, "activation", "cost")
def ntk(
    params: Layers,
    x1: Inputs,
    x2: Inputs,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Kernel:
    """Returns J(`x1`) J(`x2`)ᵀ: for dense layers, Σ (a·a′ + 1)(S·S′) (Jacot and others, 2018).

    Its axes are a row of each, and then a logit of each. A sequence's logits are taken in one row.
    The `params` and `activation` are as for `loss`. No `cost` changes it.
    """

    def from_each_logit(x: Batch) -> list[Seen]:
        n = forward_pass(params, x, activation=activation).n[-1]
        each = jnp.eye(n[0].size, dtype=n.dtype).reshape(-1, 1, *n.shape[1:])
        valid = rows.require_apart(params, x, activation)
        return _passes.passes(params, x, valid * jnp.repeat(each, len(x), axis=1), activation)

    first, *rest = map(_of_layer, *(from_each_logit(*as_batch(x)) for x in (x1, x2)))
    return sum(rest, first).transpose(0, 2, 1, 3)


def _of_layer(left: Seen, right: Seen) -> Float[Array, "first outputs second outputs"]:
    """One layer's term. The sum over pairs of places is used if it takes fewer products."""
    if left.is_dense():
        (a, s), (b, r) = left.as_dense(), right.as_dense()
        pairs, fan_in, (passes, *_, fan_out) = a.shape[1] * b.shape[1], a.shape[2], s.shape
        if pairs * (fan_in + passes**2 * fan_out) <= passes**2 * fan_in * fan_out:

            def of_row(own: tuple[Array, Array]) -> Array:
                inputs, outputs = _dots(own[0], b), _dots(own[1], r.swapaxes(0, 1))
                return (inputs[None, :, :, None] * outputs).sum(axis=(1, 4))

            size = max(1, _passes.room() // (pairs * passes**2 * len(b)))
            return jax.lax.map(of_row, (a, s.swapaxes(0, 1)), batch_size=min(size, len(a)))

    def for_each_row(seen: Seen, use: Any) -> Array:
        def one(own: tuple[Array, Array]) -> Array:
            as_vector = jax.vmap(lambda s: per_example.as_vector(seen.gradient(own[0], s), s.dtype))
            return use(as_vector(own[1]))

        return jax.lax.map(one, (seen.a, seen.s.swapaxes(0, 1)), batch_size=seen.rows_at_once())

    return for_each_row(left, lambda g: for_each_row(right, lambda h: _dots(g, h)).swapaxes(0, 1))


def _dots(a: Array, b: Array) -> Array:
    """Of each vector in a with each in b."""
    rows = matmul(a.reshape(-1, a.shape[-1]), b.reshape(-1, b.shape[-1]).T)
    return rows.reshape(*a.shape[:-1], *b.shape[:-1])
