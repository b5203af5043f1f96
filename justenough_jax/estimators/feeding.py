"""Rows on their way to the device: all at once if they fit there, and otherwise in parts."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real

from justenough_jax import devices
from justenough_jax.data import splits
from justenough_jax.estimators import sparse_rows
from justenough_jax.estimators.kernels import chunks
from justenough_jax.estimators.kernels.chunks import Matrix

MOST_DENSIFIED = 2**27  # bytes of a sparse matrix's rows
MOST_PACKED = 2**18  # entries of a sparse matrix, in one part
MOST_RESENT = 2**14  # numbers, which `jit` copies in less time than it takes to keep them
MOST_PADDED = 2**22  # numbers; with more, training takes far longer than compiling


def copies(x: Matrix) -> Int[np.ndarray, " rows"] | None:
    """`splits.copies`. Rows on a device are fetched for that only if some of them may be equal."""
    if not isinstance(x, jax.Array):
        return splits.copies(x)
    are_distinct = len(np.unique(jax.device_get(_hashes(x)), axis=0)) == len(x)
    return None if are_distinct else splits.copies(jax.device_get(x))


@jax.jit
def _hashes(x: Real[Array, "rows inputs"]) -> Int[Array, "rows 2"]:
    """Two random sums of each row's bits. Whole numbers add up alike in any order."""
    bits = jax.lax.bitcast_convert_type(x.astype(jnp.float32), jnp.uint32)
    factors = np.random.default_rng(0).integers(2**32, size=(x.shape[1], 2), dtype=np.uint32)
    return ((bits ^ (bits >> 16))[:, :, None] * factors[None]).sum(axis=1)


class Part(NamedTuple):
    """Rows as they are stored, and a factor for each one's cost.

    Each member takes its `order`, or the first `used` of that, if the rest only round up the shape.
    """

    x: Real[Array, "rows ..."]
    labels: Int[Array, " rows"]
    importance: Float[Array, " rows"] | None
    order: Int[Array, "members chosen"]
    used: Int[Array, ""] | None

    @property
    def taken(self) -> Any:
        return self.order.shape[1] if self.used is None else self.used


class Feed:
    """`bags` lists each member's rows. A part is a whole number of batches.

    Given their `scale`, sparse rows may be packed, and otherwise they are made dense.
    """

    def __init__(
        self,
        x: Matrix,
        labels: Int[np.ndarray, " rows"],
        importance: Float[np.ndarray, " rows"] | None,
        bags: Int[np.ndarray, "members chosen"],
        batch_size: int,
        scale: float | None = None,
    ) -> None:
        self.rows, self.bags, self.send = (x, labels, importance), bags, chunks.sender(x)
        budget = min(devices.memory_budget(), MOST_DENSIFIED if hasattr(x, "nnz") else np.inf)
        fitting = budget / (x.shape[1] * x.dtype.itemsize)
        # One program for many lengths saves compiling. But each step then checks for the end, which
        # costs more than a step on one row, and on an accelerator waits for the host.
        self.whole, self.is_exact = None, batch_size == 1 or devices.platform() != "cpu"
        self.batch_size, self.places = min(batch_size, bags.shape[1]), 1
        self.scale = scale if sparse_rows.pays(x) else None
        if self.scale is not None:
            most = min(bags.shape[1], MOST_PACKED * x.shape[0] // (len(bags) * max(x.nnz, 1)))
            self.size = max(1, -(-most // self.batch_size)) * self.batch_size
        elif x.shape[0] <= fitting or isinstance(x, jax.Array):
            size = chunks.padded_size(x.shape[0])
            is_padded = size * x.shape[1] <= MOST_PADDED and size <= fitting
            self.size = size if is_padded and not isinstance(x, jax.Array) else x.shape[0]
            put = partial(devices.put, place=devices.place_of(x))
            is_tiny = size * x.shape[1] <= MOST_RESENT
            self.whole = (self.send if is_tiny else put)(_filled(self.rows, self.size))
        else:
            self.size = int(max(fitting // len(bags) // batch_size, 1) * batch_size)

    def parts(self, rng: np.random.Generator | None) -> Iterator[Part]:
        """One pass over the rows, shuffled if there is a generator."""
        order = self.bags if rng is None else rng.permuted(self.bags, axis=1)
        if self.whole is not None:
            yield Part._make([*self.whole, *self._listed(order)])
            return
        for start in range(0, order.shape[1], self.size):
            rows = order[:, start : start + self.size]
            if self.scale is not None:
                yield self._packed(rows, self.scale)
                continue
            own = [None if each is None else each[rows.ravel()] for each in self.rows]
            places = np.arange(rows.size).reshape(rows.shape)
            yield Part._make(
                [*self.send(_filled(own, len(rows) * self.size)), *self._listed(places)]
            )

    def of(self, rows: Int[np.ndarray, " chosen"]) -> "Feed":
        """Just these rows, to be measured."""
        x, labels, importance = (
            None if each is None else chunks.take(each, rows) for each in self.rows
        )
        return Feed(x, labels, importance, np.arange(len(rows))[None], chunks.SMALLEST, self.scale)  # type: ignore[arg-type]

    def _packed(self, rows: Int[np.ndarray, "members chosen"], scale: float) -> Part:
        filled = np.stack([np.resize(own, self.size) for own in rows]).ravel()
        x, *rest = (None if each is None else each[filled] for each in self.rows)
        entries = sparse_rows.packed(x, self.batch_size, scale, self.places)
        self.places, order = entries.shape[1], np.arange(len(filled), dtype=np.int32)
        return Part(
            *self.send((entries, *rest, order.reshape(len(rows), -1), np.int32(rows.shape[1])))
        )

    def _listed(self, order: np.ndarray) -> tuple[Array, Array | None]:
        if self.is_exact:
            return self.send(order.astype(np.int32)), None
        count, filled = order.shape[1], np.zeros((len(order), self.size), np.int32)
        filled[:, :count] = order
        return self.send((filled, np.int32(count)))


def _filled(arrays: Any, size: int) -> Any:
    return tuple(None if x is None else chunks.zero_padded(chunks.dense(x), size) for x in arrays)
