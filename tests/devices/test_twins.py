"""What is tuned for an accelerator gives what the CPU's code does. This runs on either."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from justenough_jax import InputError, devices, estimators, sweep
from justenough_jax.geometry import neighbours
from justenough_jax.geometry.tuned import top_k
from justenough_jax.network.layers import convolution
from justenough_jax.network.tuned import native
from justenough_jax.sweep import workers

RNG, KEY = np.random.default_rng(0), jax.random.key(0)


@pytest.fixture
def as_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "platform", lambda: "gpu")


@pytest.mark.parametrize(
    ("size", "stride", "dtype"),
    [((3, 3), (1, 1), "float64"), ((2, 4), (3, 2), "float64"), ((3, 2), (2, 1), "bfloat16")],
)
def test_xlas_convolution_gives_the_three_products(float64, size, stride, dtype):
    real = "float32" if dtype == "bfloat16" else dtype
    a, bias = (jnp.asarray(RNG.normal(size=shape), real) for shape in ((2, 9, 11, 3), (5,)))
    arguments = jnp.asarray(RNG.normal(size=(*size, 3, 5)), dtype), bias, a, stride
    s = convolution.convolve(*arguments)
    found, wanted = (
        (each.convolve(*arguments), *each.convolve_backward(*arguments, s))
        for each in (native, convolution)
    )
    for ours, plain in zip(found, wanted, strict=True):
        assert ours.dtype == plain.dtype
        assert_allclose(ours, plain, atol=1e-12 if dtype == real else 1e-4)
    with pytest.raises(InputError, match="at least that large"):
        native.convolve(*arguments[:2], a[:, :1], stride)


@pytest.mark.parametrize(("columns", "k"), [(40, 40), (3000, 37)])
def test_top_k_in_rounds_is_a_stable_sort(as_a_gpu, columns, k):
    values = np.float32(RNG.choice([-np.inf, -1, 2, *range(columns // 9)], (5, columns)))
    assert_array_equal(
        top_k.places(jnp.asarray(values), k), np.argsort(-values, stable=True)[:, :k]
    )


def test_the_search_with_many_neighbours_and_ties(as_a_gpu):
    points, queries = (np.float32(RNG.integers(9, size=(rows, 3))) for rows in (2503, 7))
    squares = ((queries[:, None] - points[None]) ** 2).sum(axis=2)
    found = neighbours.search(points, queries, 21).indices
    assert_array_equal(found, np.argsort(squares, stable=True)[:, :21])


def test_a_loop_of_known_length_trains_alike(monkeypatch):
    x = np.float32(RNG.normal(size=(101, 3)))

    def fitted(platform):
        monkeypatch.setattr(devices, "platform", lambda: platform)
        model = estimators.MLPClassifier(5, batch_size=13, max_iter=2, random_state=0)
        return model.fit(x, x[:, 0] > 0).predict_proba(x)

    assert_allclose(fitted("gpu"), fitted("cpu"), atol=1e-5)


def test_a_sweep_does_no_spare_runs_and_can_be_added_to(as_a_gpu, monkeypatch, tmp_path):
    def trial(key):
        return {"z": jax.random.normal(key)}

    def recording(inputs, rows, steps, at_once, device):
        widths.append((len(rows), at_once))
        return call(inputs, rows, steps, at_once, device)

    widths, call = [], workers._call
    monkeypatch.setattr(workers, "_call", recording)
    monkeypatch.setattr(devices, "workers", lambda: 1)
    few, more = (sweep.run(trial, KEY, seeds, checkpoint=tmp_path) for seeds in (3, 5))
    assert (widths[1], widths[-1][0]) == ((3, 3), 2)
    assert_array_equal(more.table["z"][:3], few.table["z"])


def test_a_trial_may_call_back(as_a_gpu):
    def trial(key):
        z = jax.random.normal(key)
        return {"z": z, "twice": jax.pure_callback(lambda z: 2 * z, z, z)}

    table = sweep.run(trial, KEY, 6).table
    assert_array_equal(table["twice"], 2 * table["z"])
