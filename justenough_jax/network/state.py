"""What a network keeps that no gradient moves: frozen leaves, and state such as running means.

A leaf is frozen if `backward` gives None for it. State is such a leaf, which the layer moves:

    layer.updated(a)       the layer after it has seen the batch a
    layer.in_training()    the layer that a step differentiates, if that is another

So there is no mode to set. A network is always the function that its leaves describe.
"""

from dataclasses import replace
from typing import Any

import jax

from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import saws_from
from justenough_jax.network.forward import Inputs, Masks, as_batch, forward_pass
from justenough_jax.network.layers import Batch, Layers, in_tree_of
from justenough_jax.network.layers.residual import Residual


def in_training(params: Any) -> Any:
    """Returns the `params` as a step of training takes them: `BatchNorm` then uses the batch."""

    def changes(node: Any) -> bool:
        return hasattr(node, "in_training")

    return jax.tree.map(lambda x: x.in_training() if changes(x) else x, params, is_leaf=changes)


def updated(
    params: Layers, x: Inputs, *, activation: Activations = "relu", masks: Masks = ()
) -> Any:
    """Returns the `params` with each layer's state after the batch `x`. Training does this for you.

    The `activation` and `masks` are as for `loss`.
    """
    x, masks = as_batch(x, masks)
    seen = forward_pass(in_training(params), x, activation=activation, masks=masks)

    def after(layer: Any, a: Batch, masks: Any) -> Any:
        if isinstance(layer, Residual):
            inside = updated(layer.layers, a, activation=layer.activation, masks=masks or ())
            return replace(layer, layers=inside)
        return layer.updated(a) if hasattr(layer, "updated") else layer

    own_masks = [each if isinstance(each, tuple) else () for each in (*masks, *[()] * len(params))]
    return in_tree_of(params, tuple(map(after, params, seen.a, own_masks)))


def frozen(params: Layers, x: Batch) -> Any:
    """A tree like the parameters, with True at each frozen leaf. It computes nothing."""

    def gradients(params: Layers, x: Batch) -> Any:
        n = forward_pass(params, x, activation="identity").n[-1]
        return saws_from(params, x, n, "identity").gradients

    return jax.tree.map(
        lambda _, given: given is None, params, jax.eval_shape(gradients, params, x)
    )
