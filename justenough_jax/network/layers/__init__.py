"""A layer is any pytree with two methods. Its arrays are its parameters.

The first axis of a, n and S runs over the batch. Where `backward` gives None for a leaf, that leaf
is frozen. A layer with state has two more methods, which `network.state` describes.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Real

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError

Batch = Real[Array, "_batch ..."]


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
    inside: dict[str, tuple]  # a residual block's dropout masks, by keyword

    def forward(self, a: Batch) -> Batch:
        n = self.layer.forward(a, **self.inside)
        if n.shape[:1] != a.shape[:1]:
            raise InputError(
                f"{type(self.layer).__name__}.forward must keep the batch as the first axis, but "
                f"it turned shape {a.shape} into {n.shape}."
            )
        return n

    def backward(self, a: Batch, s: Batch) -> tuple[Any, Batch]:
        returned: Any = self.layer.backward(a, s, **self.inside)
        if type(returned) is tuple and len(returned) == 2:
            gradient, back = returned
            back = jnp.zeros(a.shape, s.dtype) if back is None and checks.is_whole(a) else back
            with suppress(ValueError):
                gradient = in_tree_of(self.layer, gradient)
                if _shapes((zero_filled(self.layer, gradient), back)) == _shapes((self.layer, a)):
                    return gradient, back
        raise InputError(
            f"{type(self.layer).__name__}.backward must return a pair: a gradient like the "
            f"layer, summed over the batch, and one like its input. Those have the shapes "
            f"{_shapes((self.layer, a))}, but it gave {_shapes(returned)}."
        )


def checked(layers: Layers, masks: Sequence[Any] = ()) -> Layers:
    """The same layers, held to the contract above. This costs nothing once compiled."""
    if not isinstance(layers, tuple | list) or hasattr(layers, "forward") or not layers:
        raise InputError("A network is a tuple of one or more layers.")
    for i, layer in enumerate(layers):
        if not hasattr(layer, "forward") or not hasattr(layer, "backward"):
            raise InputError(
                f"Layer {i}, a {type(layer).__name__}, needs the methods forward(a) and "
                "backward(a, s). A dense layer is network.Layer(weights, bias)."
            )
    return tuple(
        _Checked(layer, {"masks": mask} if isinstance(mask, tuple) else {})
        for layer, mask in zip_longest(layers, masks)
    )


def is_network(params: Any) -> bool:
    """Whether these are layers, and not some other model's parameters."""
    return isinstance(params, tuple | list) and all(isinstance(x, AnyLayer) for x in params)


def in_tree_of(params: Any, gradient: Any) -> Any:
    """The gradient in the parameters' own containers, as optax needs it. Frozen leaves are None."""
    own, tree = jax.tree.flatten(params, _is_none)
    if len(jax.tree.leaves(gradient, _is_none)) != len(own):  # one None may freeze a whole part
        gradient = jax.tree.broadcast(gradient, params, _is_none)
    return jax.tree.unflatten(tree, jax.tree.leaves(gradient, _is_none))


def zero_filled(params: Any, gradient: Any) -> Any:
    """That gradient with zeros for the frozen leaves, so that it is a tree like the parameters."""
    return jax.tree.map(
        lambda leaf, given: jnp.zeros_like(leaf) if given is None else given, params, gradient
    )


def _is_none(node: Any) -> bool:
    return node is None


def _shapes(arrays: Any) -> list[tuple[int, ...]]:
    return [jnp.shape(leaf) for leaf in jax.tree.leaves(arrays)]
