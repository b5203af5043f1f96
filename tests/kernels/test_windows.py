import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from justenough_jax.kernels.windows import Window


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, np.int32, np.float64])
def test_a_window_holds_its_rows_wherever_they_lie_in_memory(float64, dtype):
    memory = np.random.default_rng(0).integers(0, 3, 999).astype(dtype)
    read = jax.jit(lambda window: window.read(0, window.size))
    memory.flags.writeable = False
    for offset in range(0, 70, 3):
        plain = memory[offset : offset + 900].reshape(300, 3)
        for array in (plain, np.asfortranarray(plain), plain[::-1]):
            for start in (0, 1, 100, 260, 299):
                wanted = np.zeros((40, 3), dtype)
                wanted[: 300 - start] = array[start : start + 40]
                for window in (Window.of(x, start, 40) for x in (array, sparse.csr_array(array))):
                    assert window.numbers.ctypes.data % 64 == 0
                    assert_array_equal(read(window), wanted.ravel(), strict=True)
        assert np.shares_memory(Window.of(plain, 100, 40).numbers, memory)
