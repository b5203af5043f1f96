"""A residual block (He and others, 2016): n = a + F(a), where F is a network of its own.

S reaches a by both paths: unchanged along the shortcut, and through F by SAWS.
"""

from dataclasses import dataclass, field, replace

import jax

from justenough_jax._support.errors import InputError
from justenough_jax.network.activations import Activations, hashable
from justenough_jax.network.backprop import Backward, saws_from
from justenough_jax.network.forward import Masks, Pass, forward_pass
from justenough_jax.network.layers import Batch, Layers


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Residual:
    """n = a + F(a), where F is these `layers` with this `activation` (He and others, 2016)."""

    layers: Layers
    activation: Activations = field(default="relu", metadata={"static": True})

    def __post_init__(self) -> None:
        object.__setattr__(self, "activation", hashable(self.activation))

    def forward(self, a: Batch, masks: Masks = ()) -> Batch:
        change = self.forward_inside(a, masks).n[-1]
        if change.shape != a.shape:
            raise InputError(
                f"A residual block must keep its input's shape, {a.shape}, not give {change.shape}."
            )
        return a + _dropped(change, masks)

    def backward(self, a: Batch, s: Batch, masks: Masks = ()) -> tuple["Residual", Batch]:
        inner = self.backward_inside(a, s, masks)
        return replace(self, layers=inner.gradients), s + inner.input_gradient

    def forward_inside(self, a: Batch, masks: Masks = ()) -> Pass:
        """F's own pass. It has a mask for each layer, the last included."""
        return forward_pass(self.layers, a, activation=self.activation, masks=masks)

    def backward_inside(self, a: Batch, s: Batch, masks: Masks = ()) -> Backward:
        """F's own backward pass, whose last S is the block's."""
        return saws_from(self.layers, a, _dropped(s, masks), self.activation, masks)


def _dropped(last: Batch, masks: Masks) -> Batch:
    """F's last layer has no activation to carry its mask."""
    return last * masks[-1] if masks and hasattr(masks[-1], "shape") else last
