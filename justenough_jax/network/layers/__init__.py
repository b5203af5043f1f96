"""A layer is any pytree with two methods. Its arrays are its parameters.

The first axis of a, n and S runs over the batch, and a layer treats each example on its own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax._support.errors import InputError

Batch = Float[Array, "_batch ..."]


@runtime_checkable
class AnyLayer(Protocol):
    """What the network asks of a layer."""

    def forward(self, a: Batch, /) -> Batch:
        """The pre-activation n, from the input a."""

    def backward(self, a: Batch, s: Batch, /) -> tuple[Any, Batch]:
        """From S = ∂cost/∂n: ∂cost/∂self, summed over the batch, and ∂cost/∂a."""


Layers = Sequence[AnyLayer]


class _Checked(NamedTuple):
    """A layer whose slips of shape are named, where broadcasting would have hidden them."""

    layer: AnyLayer

    def forward(self, a: Batch) -> Batch:
        n = self.layer.forward(a)
        if n.shape[:1] != a.shape[:1]:
            raise InputError(
                f"{type(self.layer).__name__}.forward must keep the batch as the first axis, but "
                f"it turned shape {a.shape} into {n.shape}."
            )
        return n

    def backward(self, a: Batch, s: Batch) -> tuple[Any, Batch]:
        returned = self.layer.backward(a, s)
        if type(returned) is not tuple or _shapes(returned) != _shapes((self.layer, a)):
            raise InputError(
                f"{type(self.layer).__name__}.backward must return a pair: a gradient like the "
                f"layer, summed over the batch, and one like its input. Those have the shapes "
                f"{_shapes((self.layer, a))}, but it gave {_shapes(returned)}."
            )
        gradient, back = returned
        return in_tree_of(self.layer, gradient), back


def checked(layers: Layers) -> Layers:
    """The same layers, held to the contract above. This costs nothing once compiled."""
    if not isinstance(layers, tuple | list) or hasattr(layers, "forward") or not layers:
        raise InputError("A network is a tuple of one or more layers.")
    for i, layer in enumerate(layers):
        if not hasattr(layer, "forward") or not hasattr(layer, "backward"):
            raise InputError(
                f"Layer {i}, a {type(layer).__name__}, needs the methods forward(a) and "
                "backward(a, s). A dense layer is network.Layer(weights, bias)."
            )
    return tuple(map(_Checked, layers))


def in_tree_of(params: Any, gradient: Any) -> Any:
    """The gradient's arrays in the parameters' own containers, as optax needs them."""
    return jax.tree.unflatten(jax.tree.structure(params), jax.tree.leaves(gradient))


def _shapes(arrays: Any) -> list[tuple[int, ...]]:
    return [jnp.shape(leaf) for leaf in jax.tree.leaves(arrays)]
