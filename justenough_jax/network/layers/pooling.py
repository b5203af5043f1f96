"""Max pooling: the largest entry of each window, channel by channel.

A small change to any other entry changes nothing, so a window's S goes back to its winner alone.
Entries that tie share it equally.
"""

from dataclasses import dataclass
from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array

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
        tiles = windows.tile(a, *self._window())
        has_nan = _count(jnp.isnan(tiles))  # which XLA's maximum of a large array drops, on a CPU
        return jnp.where(has_nan, jnp.nan, tiles.max(axis=(2, 4)))

    def backward(self, a: Images, s: Images) -> tuple["MaxPool", Images]:
        tiles = windows.tile(a, *self._window())
        wins = (tiles == _to_each_entry(self.forward(a))) | jnp.isnan(tiles)
        back = jnp.where(wins, _to_each_entry(s / _count(wins.astype(s.dtype))), 0)
        return self, windows.untile(back, *self._window(), a.shape[1:3])

    def _window(self) -> tuple[Pair, Pair]:
        size = windows.pair("A pool's size", self.size)
        return size, size if self.stride is None else windows.pair("The stride", self.stride)


def _to_each_entry(pooled: Images) -> Tiles:
    return pooled[:, :, None, :, None]


def _count(wins: Array) -> Array:
    """`wins.sum(axis=(2, 4))`, as additions that XLA fuses with their neighbours."""
    return reduce(jnp.add, jnp.unstack(reduce(jnp.add, jnp.unstack(wins, axis=4)), axis=2))
