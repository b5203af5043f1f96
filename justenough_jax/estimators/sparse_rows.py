"""A network's first layer, tuned for sparse rows: it reads only the entries that they hold.

An entry v at row r and column c adds v W[c] to n[r], as an embedding would, and v S[r] to ∂W[c].
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int32

from justenough_jax.estimators.kernels.chunks import Matrix
from justenough_jax.network.layers.dense import Layer

DENSEST = 0.01  # with more entries, a plain product is quicker

Entries = Int32[Any, "rows places 3"]  # each one's row, its column, and the bits of its value


class SparseLayer(NamedTuple):
    """A dense `Layer`, whose input is `packed`."""

    weights: Float[Array, "fan_in fan_out"]
    bias: Float[Array, " fan_out"]

    def forward(self, a: Entries) -> Float[Array, "rows fan_out"]:
        rows, columns, values = _unpacked(a)
        return jax.ops.segment_sum(values * self.weights[columns], rows, len(a)) + self.bias[None]

    def backward(self, a: Entries, s: Float[Array, "rows fan_out"]) -> tuple["SparseLayer", None]:
        rows, columns, values = _unpacked(a)
        in_weights = jax.ops.segment_sum(values * s[rows], columns, len(self.weights))
        return SparseLayer(in_weights, s.sum(axis=0)), None


def pays(x: Matrix) -> bool:
    return hasattr(x, "nnz") and x.nnz < DENSEST * x.shape[0] * x.shape[1]


def packed(x: Matrix, batch_size: int, scale: float, fewest_places: int) -> Entries:
    """Each batch's entries, spread over that batch's rows, so that one long row widens no other.

    The rows must be whole batches. There are as many places as before, if that is enough.
    """
    starts, rows = x.indptr[::batch_size], np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
    needed = -(-int(np.diff(starts).max()) // batch_size)
    places = fewest_places if needed <= fewest_places else _rounded_up(needed)
    entries = np.zeros((len(starts) - 1, batch_size * places, 3), np.int32)
    batches, values = rows // batch_size, np.float32(scale) * x.data.astype(np.float32)
    own = np.stack([rows, x.indices, values.view(np.int32)], axis=1)
    entries[batches, np.arange(len(rows)) - starts[batches]] = own
    return entries.reshape(x.shape[0], places, 3)


def reading(x: Array, tree: Any) -> Any:
    """The tree, with each network in it given the first layer that reads this x."""
    return with_first(SparseLayer, tree) if x.ndim == 3 else tree


def with_first(kind: type, tree: Any) -> Any:
    """The tree, with the first layer of each network in it made one of this kind."""

    def is_network(node: Any) -> bool:
        return type(node) is tuple and bool(node) and isinstance(node[0], Layer | SparseLayer)

    def changed(node: Any) -> Any:
        return (kind(*node[0]), *node[1:]) if is_network(node) else node

    return jax.tree.map(changed, tree, is_leaf=is_network)


def _unpacked(a: Entries) -> tuple[Array, Array, Array]:
    """The rows are numbered through all the batches, and `a` may be one batch or all."""
    rows, columns, bits = a.reshape(-1, 3).T
    return rows % len(a), columns, jax.lax.bitcast_convert_type(bits, jnp.float32)[:, None]


def _rounded_up(places: int) -> int:
    """To 4, 6, 8, 12, 16, 24 …, so that few shapes are compiled."""
    step = 1 << max(places.bit_length() - 2, 1)
    return -(-places // step) * step
