from collections import Counter
from fractions import Fraction
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from justenough_jax import InputError, anonymity, sampling
from justenough_jax.anonymity import crowds
from justenough_jax.anonymity.tuned import chain

KEY = jax.random.key(0)


@pytest.mark.parametrize(("n", "d"), list(product([1, 2, 3, 5], [1, 2, 3, 6])))
def test_every_law_against_enumeration(n, d):
    counts = np.array([np.bincount(throw, minlength=d) for throw in product(range(d), repeat=n)])
    mine = np.array([throw.count(throw[0]) for throw in product(range(d), repeat=n)])
    loners, close = (counts == 1).sum(axis=1), {"rtol": 1e-5, "atol": 1e-6}
    assert_allclose(anonymity.loner_probability(n, d), np.mean(mine == 1), **close)
    assert_allclose(anonymity.loners_mean(n, d), loners.mean(), **close)
    assert_allclose(anonymity.loners_variance(n, d), loners.var(), **close)
    assert_allclose(anonymity.group_at_most(n, d, 2), np.mean(mine <= 2), **close)
    assert_allclose(anonymity.guess_probability(n, d), np.mean(1 / mine), **close)
    holding = [(counts == k).sum(axis=1).mean() for k in range(4)]
    assert_allclose(anonymity.buckets_holding(n, d, 3), holding, **close)
    if d in (2, 6):
        at_most = [np.mean(loners <= k) for k in range(n + 1)]
        assert_allclose(anonymity.loners_at_most(n, d), at_most, **close)


def test_national_scale_in_float32():
    assert_allclose(anonymity.loner_probability(10**6, 10**8), 0.9900498436, rtol=1e-6)
    assert_allclose(anonymity.loners_variance(3 * 10**8, 10**12), 179_878.54, rtol=1e-6)


def test_the_laws_under_jit_vmap_and_grad():
    slope = jax.jit(jax.vmap(jax.grad(anonymity.loner_probability), (0, None)))
    wanted = [0.99**n * np.log(0.99) for n in (9, 19)]
    assert_allclose(slope(jnp.array([10.0, 20.0]), 100.0), wanted, rtol=1e-5)


@pytest.mark.parametrize(("n", "d"), [(20, 30), (100, 9000)])
def test_simulated_loners_have_the_exact_distribution(n, d):
    loners = np.asarray(anonymity.simulate_loners(KEY, n, d, 20_000))
    expected = np.diff(np.float64(anonymity.loners_at_most(n, d)), prepend=0) * len(loners)
    observed, common = np.bincount(loners, minlength=n + 1), expected > 10
    assert stats.chisquare(observed[common], expected[common], sum_check=False).pvalue > 1e-4
    holding = anonymity.simulate_buckets_holding(KEY, n, d, 2000, up_to=2)
    gap = holding.mean - anonymity.buckets_holding(n, d, 2)
    assert np.all(np.abs(gap) < 4 * holding.standard_error)


def test_more_buckets_than_32_bits_can_number():
    n, d, trials = 200_000, 10**10, 3
    lost = n - np.asarray(anonymity.simulate_loners(KEY, n, d, trials))
    assert abs(lost.mean() - n * n / d) < 4 * np.sqrt(anonymity.loners_variance(n, d) / trials)


@pytest.mark.parametrize("d", [3 * 2**31, 2**64])
def test_a_stratum_wider_than_a_word(d):
    n, trials = 2000, 40_000
    lost = n - np.asarray(anonymity.simulate_loners(KEY, n, d, trials))
    assert abs(lost.mean() - n * n / d) < 4 * np.sqrt(2 * n * n / d / trials)


def test_many_strata_are_the_same_under_jit_and_in_a_longer_run():
    run = partial(anonymity.simulate_loners, people=9000, buckets=20_011)
    assert_array_equal(jax.jit(partial(run, trials=3))(KEY), run(KEY, trials=900)[:3])
    assert anonymity.simulate_loners(KEY, 10**8, 365, 2).tolist() == [0, 0]


def test_a_simulation_ignores_its_chunk_size_and_is_traced_once(traces):
    other_key = jax.random.key(1)
    first = anonymity.simulate_loners(KEY, 75, 219, 300)
    assert_array_equal(anonymity.simulate_loners(KEY, 75, 219, 300, chunk_size=7), first)

    def in_many_chunks(key):  # enough to be shared among the cores
        return anonymity.simulate_loners(key, 75, 219, 300, chunk_size=4)

    for found in (
        in_many_chunks(KEY),
        jax.jit(in_many_chunks)(KEY),
        jax.jit(lambda: in_many_chunks(KEY))(),
    ):
        assert_array_equal(found, first)
    traces.clear()
    second = anonymity.simulate_loners(other_key, 99, 2000, 300)
    assert not traces
    assert not np.array_equal(first, second)


@pytest.mark.parametrize(("n", "d"), [(0, 5), (5, 0), (-1, 5), (np.nan, 5)])
def test_impossible_cohorts(n, d):
    with pytest.raises(InputError):
        anonymity.loner_probability(n, d)
    with pytest.raises(InputError):
        anonymity.simulate_loners(KEY, n, d, 10)


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from("ab")), min_size=8, max_size=8))
def test_group_sizes_against_counting(rows):
    columns = map(np.array, zip(*rows, strict=True))
    assert anonymity.group_sizes(*columns).tolist() == [Counter(rows)[row] for row in rows]


@pytest.mark.parametrize("column", [[5, 2**32 + 5], [20010101.0, 20010100.0]])
def test_values_that_32_bits_would_merge(column):
    assert anonymity.group_sizes(np.array(column)).tolist() == [1, 1]


@pytest.mark.parametrize("form", ["bytes", "words", "two words"])
def test_the_chain_is_exact_even_when_many_words_are_rejected(form):
    n, d, trials = 40, 90, 20_000  # of the 256 bytes, 76 are rejected
    keys = sampling.Wide(*jax.random.bits(KEY, (2, trials), jnp.uint32))
    people, last = (np.full(trials, x, np.uint32) for x in (n, d - 1))
    last = sampling.Wide(0 * last, last) if form == "two words" else last
    throw = partial(chain.at_least, up_to=2, word=jnp.uint8 if form == "bytes" else jnp.uint32)
    occupied, crowded = np.int64(jax.jit(throw)(keys, people, last))
    expected = np.diff(np.float64(anonymity.loners_at_most(n, d)), prepend=0) * trials
    observed, common = np.bincount(occupied - crowded, minlength=n + 1), expected > 10
    assert stats.chisquare(observed[common], expected[common], sum_check=False).pvalue > 1e-4


def test_uneven_buckets_against_enumeration():
    chances, n = np.repeat([3, 1, 1], 2) / 10, 4
    throws = np.array(list(product(range(6), repeat=n)))
    weight, mine = chances[throws].prod(axis=1), (throws == throws[:, :1]).sum(axis=1)
    found = crowds.laws(n, crowds.Buckets.of(2, np.array([3.0, 0, 1, 1])))
    assert_allclose(found.group_size, np.bincount(mine, weight, 6)[1:], atol=1e-12)
    assert_allclose(found.guess, weight @ (1 / mine))


@pytest.mark.parametrize(
    ("people", "each", "weights"),
    [(20_000, 30_011, None), (900, 7, np.arange(1.0, 101)), (300, 1, np.arange(1.0, 400))],
)
def test_crowds_cut_into_strata_follow_the_laws(people, each, weights):
    buckets, trials = crowds.Buckets.of(each, weights), 400
    exact, holding = crowds.laws(people, buckets), crowds.simulate(0, people, buckets, trials)
    gaps = holding.mean(axis=0) - people * exact.group_size / np.arange(1, 6)
    assert np.all(np.abs(gaps) < 4 * stats.sem(holding))
    assert holding[:, 0].std() == pytest.approx(exact.sd, rel=4 / np.sqrt(2 * trials))


@pytest.mark.parametrize(("people", "d"), [(2, 2), (2, 10), (3, 4), (4, 5)])
def test_a_risk_that_is_met_exactly_is_allowed(people, d):
    risk = float(Fraction(d - 1, d) ** (people - 1))
    assert crowds.most_buckets(people, crowds.Buckets.of(1), risk) == d
