import os
import threading

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from justenough_jax import devices, feeding
from justenough_jax.feeding import Window


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.int32, np.float64])
def test_a_window_holds_its_rows_wherever_they_lie_in_memory(float64, dtype):
    memory, read = np.random.default_rng(0).integers(0, 3, 999).astype(dtype), jax.jit(Window.read)
    memory.flags.writeable = False
    for offset in range(0, 70, 3):
        plain = memory[offset : offset + 900].reshape(300, 3)
        for array in (plain, np.asfortranarray(plain), plain[::-1]):
            for start in (0, 1, 100, 260, 299):
                window, wanted = Window.of(array, start, 40), np.zeros((40, 3), dtype)
                wanted[: 300 - start] = array[start : start + 40]
                assert window.numbers.ctypes.data % 64 == 0
                assert_array_equal(read(window), wanted.ravel(), strict=True)
        assert np.shares_memory(Window.of(plain, 100, 40).numbers, memory)


def test_lanes_share_the_work_and_the_callers_precision(float64, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)

    def work(starts):
        return list(starts), jax.numpy.zeros(1).dtype, threading.get_ident()

    with jax.default_device(devices.find("cpu")):
        shares, dtypes, threads = zip(*feeding.in_lanes(work, range(0, 50, 10)), strict=True)
    assert shares == ([0, 30], [10, 40], [20])
    assert set(dtypes) == {np.dtype(np.float64)}
    assert len(set(threads)) > 1
    assert len(feeding.in_lanes(work, range(5), most=0)) == 1
