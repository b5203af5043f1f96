import os
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from justenough_jax import devices


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    with jax.default_device(devices.find("cpu")):
        yield


def test_cores_share_the_work_and_the_callers_precision(float64):
    together = threading.Barrier(3, timeout=60)

    def work(item):
        together.wait()
        return item, jnp.zeros(1).dtype

    assert devices.map_on_cores(work, range(6)) == [(i, np.float64) for i in range(6)]


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, jax.jacobian])
def test_under_a_trace_there_are_no_threads_even_for_constants(transform):
    threads = set()

    def function(x):
        threads.update(devices.map_on_cores(lambda _: threading.get_ident(), range(6)))
        return x

    transform(function)(jnp.ones(2))
    assert threads == {threading.get_ident()}
