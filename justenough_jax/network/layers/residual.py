"""A residual block (He and others, 2016): n = a + F(a), where F is a network of its own.

S reaches a by both paths: unchanged along the shortcut, and through F by SAWS.
"""

from dataclasses import dataclass, field, replace

import jax

from justenough_jax._support.errors import InputError
from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import pull_back
from justenough_jax.network.forward import forward_pass
from justenough_jax.network.layers import Batch, Layers


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Residual:
    """n = a + F(a), where F is these `layers` with this `activation` (He and others, 2016)."""

    layers: Layers
    activation: Activations = field(default="relu", metadata={"static": True})

    def forward(self, a: Batch) -> Batch:
        change = forward_pass(self.layers, a, activation=self.activation).n[-1]
        if change.shape != a.shape:
            raise InputError(
                f"A residual block must keep its input's shape, {a.shape}, not give {change.shape}."
            )
        return a + change

    def backward(self, a: Batch, s: Batch) -> tuple["Residual", Batch]:
        inner = pull_back(self.layers, a, s, self.activation)
        return replace(self, layers=inner.gradients), s + inner.input_gradient
