"""Let compiled code on a CPU read a large NumPy matrix in place.

JAX does that only if the memory starts at a multiple of 64 bytes, which NumPy's seldom does, and
otherwise copies it. So a window starts a few numbers early, at an address that is one.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Shaped
from scipy import sparse

ALIGNMENT = 64


class Window(NamedTuple):
    """Some rows of a matrix, flattened, and beginning `skip` numbers into `numbers`."""

    numbers: Shaped[Any, " numbers"]
    skip: Int[ArrayLike, ""]

    @classmethod
    def of(cls, x: Any, start: int, rows: int) -> "Window":
        """Rows past the end are zero. The matrix must not change while this is in use."""
        width, itemsize = x.shape[1], x.dtype.itemsize
        length, wanted = rows * width + ALIGNMENT // itemsize, x[start : start + rows]
        if sparse.issparse(x):
            wanted = wanted.toarray()
        elif x.flags.c_contiguous:
            skip = wanted.ctypes.data % ALIGNMENT // itemsize
            first = start * width - skip
            if 0 <= first <= x.size - length:
                return cls(x.reshape(-1)[first : first + length], np.int32(skip))
        memory = np.zeros(length + ALIGNMENT // itemsize, x.dtype)
        aligned = memory[-memory.ctypes.data % ALIGNMENT // itemsize :][:length]
        aligned[: wanted.size].reshape(wanted.shape)[:] = wanted
        return cls(aligned, np.int32(0))

    @property
    def size(self) -> int:
        """How many numbers the rows hold."""
        return self.numbers.size - ALIGNMENT // self.numbers.dtype.itemsize

    def read(self, first: Any, count: int) -> Shaped[Array, " count"]:
        """In compiled code: `count` of the rows' numbers."""
        start = self.skip + first
        return jax.lax.dynamic_slice_in_dim(
            self.numbers, start, count, allow_negative_indices=False
        )
