"""Intervals and verdicts, against SciPy and by how often they are wrong."""

import numpy as np
import pytest
from scipy import stats

from justenough_jax.sweep import statistics
from justenough_jax.sweep.statistics import Sample

TRIALS = 4000
NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.exponential(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(2, shape),
    "accuracy": lambda rng, shape: rng.binomial(100, 0.98, shape) / 100,
    "counts": lambda rng, shape: rng.poisson(1.0, shape),
    "coin": lambda rng, shape: rng.random(shape) < 0.5,
    "nearly always": lambda rng, shape: rng.random(shape) < 0.9,
}
SEEDS = [
    *((range(n), range(n)) for n in (2, 3, 4, 5, 10, 30)),
    (range(3), range(20)),
    *((range(m), range(m, m + n)) for m, n in [(2, 2), (2, 20), (3, 5), (3, 30), (5, 9), (5, 17)]),
]


def sample(values, seeds=None):
    """The trials of a simulation lie along the second axis, as the steps of a curve do."""
    values = np.asarray(values)
    return Sample(np.array(seeds or range(len(values))), values.astype(float), values.dtype == bool)


def alarms(a, b):
    _, low, high = statistics.difference(a, b).interval
    return (low > 0) | (high < 0)


@pytest.mark.parametrize("noise", NOISES)
def test_with_no_true_difference_at_most_seven_in_a_hundred_raise_an_alarm(noise):
    rng = np.random.default_rng(0)
    for pair in SEEDS:
        a, b = (sample(NOISES[noise](rng, (len(seeds), TRIALS)), seeds) for seeds in pair)
        assert alarms(a, b).mean() < 0.07, pair


@pytest.mark.parametrize("scale", [0.1, 10])
def test_nor_if_one_side_is_noisier(scale):
    rng = np.random.default_rng(1)
    for first, second in SEEDS:
        a = sample(scale * rng.normal(size=(len(first), TRIALS)), first)
        rate = alarms(a, sample(rng.normal(size=(len(second), TRIALS)), second)).mean()
        assert rate < 0.07 + 2 * np.sqrt(0.07 / TRIALS), (first, second)


def test_with_normal_noise_it_is_the_paired_t_test_even_if_one_side_has_more_seeds():
    rng = np.random.default_rng(2)
    luck = 30 * rng.normal(size=(8, TRIALS))
    x, y = luck[:5] + rng.normal(size=(5, TRIALS)), luck + 2 + rng.normal(size=luck.shape)
    found = alarms(sample(x), sample(y))
    assert (found == (stats.ttest_rel(y[:5], x).pvalue < 0.05)).all()
    assert found.mean() > 0.6


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_successes_get_the_exact_binomial_interval(hits):
    found = statistics.mean(sample(np.arange(20) < hits))
    assert found == pytest.approx((hits / 20, *stats.binomtest(hits, 20).proportion_ci()))


@pytest.mark.parametrize("is_paired", [True, False])
def test_a_difference_of_successes_is_covered(is_paired):
    rng = np.random.default_rng(3)
    for n, p, q in [(5, 0.2, 0.9), (10, 0.5, 0.95), (40, 0.9, 0.99)]:
        a = sample(rng.random((n, TRIALS)) < p)
        b = sample(rng.random((n, TRIALS)) < q, None if is_paired else range(n, 2 * n))
        _, low, high = statistics.difference(a, b).interval
        assert ((low <= q - p) & (q - p <= high)).mean() > 0.95 - 3 * np.sqrt(0.05 / TRIALS)


@pytest.mark.parametrize(
    ("x", "y", "verdict"),
    [
        ([0.97, 0.96], [0.98, 0.97], statistics.TOO_FEW),
        ([100] * 5, [200] * 5, statistics.TOO_FEW),
        ([100] * 6, [200] * 6, statistics.BEYOND),
        ([0.31, 0.3, 0.35], [1.31, 1.3, 1.35], statistics.BEYOND),
        ([1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6], statistics.WITHIN),
    ],
)
def test_tied_differences_have_an_interval_with_some_width(x, y, verdict):
    found = statistics.difference(sample(x), sample(y))
    assert found.interval.low < found.interval.mean < found.interval.high
    assert found.verdict == verdict


def test_what_cannot_be_judged_says_why():
    assert statistics.difference(sample([1.0]), sample([2.0])).verdict == statistics.ONE_SEED
    lone = statistics.difference(sample([50.0], [9]), sample([1, 2, 4, 3]))
    assert (lone.interval.high < 0, lone.verdict) == (True, statistics.TOO_FEW)
    unshared = statistics.difference(sample([1, 2, 4]), sample([9, 10, 13, np.nan]))
    assert (unshared.verdict, np.isnan(unshared.second)) == (statistics.DIVERGED, True)
    assert np.isnan(statistics.mean(sample([0.975, 0.975])).low)
