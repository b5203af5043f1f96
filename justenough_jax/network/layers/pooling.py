"""Max pooling: the largest entry of each window, channel by channel.

A small change to any other entry changes nothing, so a window's S goes back to its winner alone.
Entries that tie share it equally.
"""

from dataclasses import dataclass
from functools import reduce

import jax
import jax.numpy as jnp

from justenough_jax.network.layers import windows
from justenough_jax.network.layers.windows import Images, Pair, Tiles


@jax.tree_util.register_static
@dataclass(frozen=True)
class MaxPool:
    """Each window's largest entry. Pixels past the last whole window are left out.

    The `stride` is by default the `size`, so that the windows do not overlap.
    """

    size: int | Pair = 2
    stride: int | Pair | None = None

    def forward(self, a: Images) -> Images:
        return windows.tile(a, *self._window()).max(axis=(2, 4))

    def backward(self, a: Images, s: Images) -> tuple["MaxPool", Images]:
        wins = windows.tile(a, *self._window()) == _to_each_entry(self.forward(a))
        back = jnp.where(wins, _to_each_entry(s / _count(wins.astype(s.dtype))), 0)
        return self, windows.untile(back, *self._window(), a.shape[1:3])

    def _window(self) -> tuple[Pair, Pair]:
        size = windows.pair("A pool's size", self.size)
        return size, size if self.stride is None else windows.pair("The stride", self.stride)


def _to_each_entry(pooled: Images) -> Tiles:
    return pooled[:, :, None, :, None]


def _count(wins: Tiles) -> Images:
    """`wins.sum(axis=(2, 4))`, as additions that XLA fuses with their neighbours."""
    return reduce(jnp.add, jnp.unstack(reduce(jnp.add, jnp.unstack(wins, axis=4)), axis=2))
