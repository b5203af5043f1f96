"""Many backward passes through one forward pass, and what each layer makes of their a and S."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax.network import per_example, rows
from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import saws_from
from justenough_jax.network.costs import COSTS, Cost, shares
from justenough_jax.network.curvature._outputs import spectrum
from justenough_jax.network.forward import Inputs, Targets, as_batch, forward_pass
from justenough_jax.network.layers import Batch, Layers, checked
from justenough_jax.network.layers.convolution import Convolution
from justenough_jax.network.layers.dense import Layer
from justenough_jax.network.tuned import in_parts

ENTRIES_AT_ONCE = 2**20  # of the S of all layers and passes, or of examples' gradients
FEWEST_ROWS = 32

Weights = Float[Array, "passes rows"]


class Seen(NamedTuple):
    """A layer that is no block, its input, and its S in each pass: that is s's first axis."""

    layer: Any
    a: Batch
    s: Array

    def as_dense(
        self,
    ) -> tuple[Float[Array, "rows places in"], Float[Array, "passes rows places out"]]:
        """For a dense layer or a convolution: the a and S at each place where its weights are used.

        a ends in a 1, so that the bias is one more row of weights.
        """
        a = devices.as_real(
            self.layer.windows(self.a) if type(self.layer) is Convolution else self.a
        )
        a = a.reshape(len(a), -1, a.shape[-1])
        a = jnp.pad(a, [(0, 0), (0, 0), (0, 1)], constant_values=1)
        return a, self.s.reshape(*self.s.shape[:2], -1, self.s.shape[-1])

    def is_dense(self) -> bool:
        return type(self.layer) in (Layer, Convolution)

    def gradient(self, a: Array, s: Array) -> Any:
        """Of one example in one pass, by the layer's own rule."""
        return checked([self.layer])[0].backward(a[None], s[None])[0]

    def rows_at_once(self) -> int:
        """How many examples' gradients fit in the room for them."""
        return max(1, min(len(self.a), room() // max(1, len(self.s) * optax.tree.size(self.layer))))


def room() -> int:
    return ENTRIES_AT_ONCE * devices.chunk_scale()


def as_matrix(layer: Any) -> Float[Array, "in out"]:
    """A dense layer's or a convolution's weights, with the bias as their last row."""
    return jnp.vstack([layer.weights.reshape(-1, len(layer.bias)), layer.bias])


def from_matrix(layer: Any, matrix: Float[Array, "in out"]) -> Any:
    parts = matrix[:-1].reshape(layer.weights.shape), matrix[-1]
    return jax.tree.unflatten(jax.tree.structure(layer), parts)


def passes(params: Layers, x: Batch, last: Array, activation: Activations) -> list[Seen]:
    """From each of the `last` S. Only S is mapped over them, so the forward pass is made once."""

    def one(s: Batch) -> tuple:
        nested = per_example.each_layer(Seen, params, saws_from(params, x, s, activation))
        return tuple(zip(*jax.tree.leaves(nested, lambda node: type(node) is Seen), strict=True))

    return list(map(Seen, *jax.vmap(one, out_axes=(None, None, 0))(last)))


def over_examples(
    rule: Callable[[Seen, Weights, Array], Any],
    params: Layers,
    x: Inputs,
    t: Targets,
    activation: Activations,
    cost: str | Cost,
    key: PRNGKeyArray | None,
    samples: int,
) -> list:
    """Each layer's `rule(seen, weights, the rows' shares)`, over passes whose weighted outer
    products add up to G. There is one for each output, or with a key, for each of the samples."""
    x, t = as_batch(x, jnp.asarray(t))
    n = jax.eval_shape(lambda: forward_pass(params, x, activation=activation)).n[-1]
    outputs = n.size // len(x)
    count = outputs if key is None else checks.whole_number("The number of samples", samples)
    each_row = max(1, in_parts.entries(params, x) // len(x))
    at_once = max(1, min(count, room() // each_row // min(len(x), FEWEST_ROWS)))
    keys = None if key is None else jax.random.split(key, len(x))

    def of_rows(arrays: tuple, row_weights: Array | None) -> list:
        x, t, keys = arrays
        values, combined = spectrum(cost, forward_pass(params, x, activation=activation).n[-1], t)

        def of_passes(chosen: Array, pass_weights: Array | None) -> list:
            z, weights = _coefficients(values, chosen, keys, is_convex(cost))
            weights *= jnp.resize(shares(pass_weights, chosen.shape, z.dtype), (len(z),))[:, None]
            own = shares(row_weights, (len(x),), z.dtype)
            seen = passes(params, x, jax.vmap(combined)(z), activation)
            return [rule(each, weights * own[None], own) for each in seen]

        return in_parts.mean(of_passes, -(-count // at_once), jnp.arange(count))

    parts = min(len(x), -(-len(x) * each_row * at_once // room()))
    valid = rows.require_apart(params, x, activation)
    found = in_parts.mean(of_rows, parts, (x, t, keys))
    return jax.tree.map(lambda each: (valid * each).astype(each.dtype), found)


def is_convex(cost: str | Cost) -> bool:
    """Whether no λ can be negative."""
    return cost in ("xe", "squared", COSTS["xe"], COSTS["squared"])


def _coefficients(
    values: Array, chosen: Array, keys: Any, is_convex: bool
) -> tuple[Array, Weights]:
    """z and w for the chosen passes, such that the mean over all passes of w z zᵀ is diag λ.

    Exactly, z is one-hot. Sampled, z = ±√λ with random signs, whose cross terms average to 0.
    """
    rows, outputs = values.shape
    if keys is None:
        z = jax.nn.one_hot(chosen, outputs, dtype=values.dtype)
        return jnp.broadcast_to(z[:, None], (len(z), rows, outputs)), outputs * values.T[chosen]

    def signs(key: PRNGKeyArray, i: Array) -> Array:
        return jax.random.rademacher(jax.random.fold_in(key, i), (outputs,), values.dtype)

    drawn = jax.vmap(jax.vmap(signs, (0, None)), (None, 0))(keys, chosen)
    sides = (1,) if is_convex else (1, -1)  # a negative λ takes a pass of its own
    z = jnp.concatenate([drawn * _root(side * values)[None] for side in sides])
    return z, jnp.concatenate([jnp.full(drawn.shape[:2], side, z.dtype) for side in sides])


def _root(values: Array) -> Array:
    """Of those that are positive, and otherwise 0, with a slope of 0."""
    return jnp.where(values <= 0, 0, jnp.sqrt(jnp.where(values <= 0, 1, values)))
