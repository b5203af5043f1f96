"""Feed large host arrays to compiled code: on a CPU, without copying them, and on every core."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Shaped

from justenough_jax import devices

T = TypeVar("T")

ALIGNMENT, MOST_LANES = 64, 8


class Window(NamedTuple):
    """Some rows of an array, flattened, and beginning `skip` numbers into `numbers`.

    JAX on a CPU reads NumPy's memory in place only if it starts at a multiple of 64 bytes, which
    NumPy's arrays seldom do. So a window starts a few numbers early, at an address that does.
    """

    numbers: Shaped[ArrayLike, " numbers"]
    skip: Int[ArrayLike, ""]

    @classmethod
    def of(cls, array: np.ndarray, start: int, rows: int) -> "Window":
        """Rows past the array's end are zero. The array must not change while this is in use."""
        width, slack = math.prod(array.shape[1:]), ALIGNMENT // array.itemsize
        length = rows * width + slack
        if array.flags.c_contiguous:
            skip = array[start:].ctypes.data % ALIGNMENT // array.itemsize
            first = start * width - skip
            if 0 <= first <= array.size - length:
                return cls(array.reshape(-1)[first : first + length], np.int32(skip))
        room, wanted = np.empty(length + slack, array.dtype), array[start : start + rows]
        numbers = room[-room.ctypes.data % ALIGNMENT // array.itemsize :][:length]
        numbers[: wanted.size].reshape(wanted.shape)[:] = wanted
        numbers[wanted.size :] = 0
        return cls(numbers, np.int32(0))

    @property
    def size(self) -> int:
        """How many numbers the rows hold."""
        numbers: Any = self.numbers
        return numbers.size - ALIGNMENT // numbers.dtype.itemsize

    def read(self, first: Any = 0, count: int | None = None) -> Shaped[Array, " count"]:
        """In compiled code: the rows' numbers, or `count` of them."""
        numbers: Any = self.numbers
        return jax.lax.dynamic_slice_in_dim(
            numbers, self.skip + first, count or self.size, allow_negative_indices=False
        )


def in_lanes(work: Callable[[range], T], starts: range, most: int = MOST_LANES) -> list[T]:
    """Deal the chunks' `starts` among a CPU's cores, and give what `work` made of each share.

    A compiled loop runs on one core. Other devices, and several at once, need only one lane.
    """
    lanes = min(len(starts), most, MOST_LANES, os.cpu_count() or 1)
    if lanes <= 1 or not devices.is_lone_cpu():
        return [work(starts)]
    config: Any = jax.config
    device, x64 = config.jax_default_device, config.jax_enable_x64

    def lane(first: int) -> T:
        with jax.default_device(device), jax.enable_x64(x64):  # these belong to a thread
            return work(starts[first::lanes])

    with ThreadPoolExecutor(lanes - 1) as pool:
        others = pool.map(lane, range(1, lanes))
        return [lane(0), *others]
