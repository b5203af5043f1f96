"""The chunked products and moments against plain NumPy, with chunks made small enough to cross."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

from justenough_jax import devices
from justenough_jax.estimators.kernels import chunks, densities, on_device, products

ROWS = 1003


@pytest.fixture(autouse=True, params=["NumPy", "a device"])
def small_chunks(request, monkeypatch):
    monkeypatch.setattr(devices, "is_lone_cpu", lambda: request.param == "NumPy")
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    monkeypatch.setattr(chunks, "NUMBERS_IN_CACHE", 4096)
    monkeypatch.setattr(on_device, "NUMBERS_AT_ONCE", 4096)
    monkeypatch.setattr(products, "ENTRIES_AT_ONCE", 512)
    monkeypatch.setattr(products, "WORTH_SCIPY", 2000)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_totals_and_products_of_empty_short_and_very_long_rows(form):
    rng = np.random.default_rng(0)
    x = rng.poisson(rng.choice([0, 0.002, 0.1, 9], (ROWS, 1)), (ROWS, 1300))
    labels, weights, table = rng.integers(0, 3, ROWS), rng.random(ROWS), rng.normal(size=(1300, 3))
    members = np.eye(3)[labels].T
    assert_array_equal(products.class_totals(form(x), labels, 3), members @ x)
    assert_allclose(products.class_totals(form(x), labels, 3, weights), members * weights @ x)
    assert_allclose(products.product(form(x), table), x @ table, atol=1e-10)
    assert_array_equal(products.product(form(0 * x), table), np.zeros((ROWS, 3)))


def test_more_classes_than_a_byte_can_number():
    x, labels = np.arange(2.0 * ROWS).reshape(-1, 2), np.arange(ROWS) % 300
    members = np.eye(300)[labels].T
    assert_array_equal(products.class_totals(sparse.csr_array(x), labels, 300), members @ x)
    assert_allclose(
        densities.class_moments(x, labels, 300).mean, members @ x / members.sum(1)[:, None]
    )


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_moments_and_densities_far_from_zero(gaps, dtype):
    rng = np.random.default_rng(0)
    labels, weights = rng.choice(3, ROWS, p=[0.9, 0.09, 0.01]), rng.integers(0, 4, ROWS)
    x = rng.normal(1e6 + labels[:, None], size=(ROWS, 7)).astype(dtype)
    x[rng.random(x.shape) < gaps] = np.nan
    found = densities.class_moments(x, labels, 3, 1.0 * weights)
    for c in range(3):
        rows = np.repeat(x[labels == c], weights[labels == c], axis=0).astype(float)
        assert_array_equal(found.n[c], np.isfinite(rows).sum(axis=0))
        assert_allclose(found.mean[c], np.nanmean(rows, axis=0), rtol=1e-14)
        assert_allclose(found.m2[c] / found.n[c], np.nanvar(rows, axis=0), rtol=1e-9)

    density = densities.Density(found, 0)
    model = density.model
    each = stats.norm.logpdf(x[:, None].astype(float), model.mean, np.sqrt(model.variance))
    scores = density.log_likelihood(x), np.nansum(each, axis=2)
    assert_allclose(*(special.log_softmax(each, axis=1) for each in scores), atol=1e-9)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_codes_are_counted_and_looked_up(dtype):
    rng = np.random.default_rng(0)
    codes, labels = rng.integers(-1, 6, (ROWS, 9)).astype(dtype), rng.integers(0, 3, ROWS)
    if dtype == np.float32:
        codes[::7, 0], codes[::5, 1] = np.nan, 1.5
    matches = codes[..., None] == np.arange(4)
    kinds = np.dstack([matches, np.isnan(codes), ~matches.any(axis=2) & ~np.isnan(codes)])
    wanted = np.einsum("rfk,rc->fkc", kinds, np.eye(3)[labels])
    assert_array_equal(products.code_counts(codes, 4, labels, 3), wanted)
    rows = rng.normal(size=(9, 4, 3))
    table = np.vstack([*rows, np.zeros(3)]), np.arange(9) * 4, np.full(9, 4)
    wanted = np.einsum("rfk,fkc->rc", matches, rows)
    assert_allclose(products.looked_up(codes, *table), wanted, atol=1e-12)
