from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

from justenough_jax import InputError, sampling

KEY, DRAWS = jax.random.key(0), 100_000


def assert_share(hits, p):
    assert abs(np.mean(hits) - p) < 4 * np.sqrt(p * (1 - p) / len(hits))


def test_no_modulo_bias():
    draws = np.asarray(sampling.integers(KEY, (DRAWS,), 3 * 2**29))
    assert draws.max() < 3 * 2**29
    assert_share(draws < 2**30, 2 / 3)


@pytest.mark.parametrize("bound", [3, 3 * 2**31, 3 * 10**11, 3 * 2**62])
def test_wide_integers_are_uniform(bound):
    high, low = (np.asarray(w, np.uint64) for w in sampling.wide_integers(KEY, (DRAWS,), bound))
    draws = high << np.uint64(32) | low
    assert draws.max() < bound
    assert_share(draws < bound // 3, 1 / 3)
    assert_share(draws % 3 == 0, 1 / 3)


def test_every_one_of_many_buckets_can_be_drawn():
    draws = np.asarray(sampling.weighted(KEY, (DRAWS,), sampling.cumulative_table(np.ones(2**24))))
    assert stats.chisquare(np.bincount(draws % 8)).pvalue > 1e-4
    assert_share(draws < 2**22, 1 / 4)


def test_weights_are_followed_and_zero_is_never_drawn():
    weights = np.array([0, 5, 0, 1, 2, 0])
    counts = np.bincount(
        sampling.weighted(KEY, (DRAWS,), sampling.cumulative_table(weights)), None, 6
    )
    assert not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], DRAWS * weights[weights > 0] / 8).pvalue > 1e-4


@pytest.mark.parametrize("weights", [[0, 0], [1, -1], [1, np.nan], [1, np.inf], []])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(InputError, match="weight"):
        sampling.cumulative_table(weights)


def test_seeds_that_differ_in_their_high_bits():
    a, b = (jax.random.uniform(sampling.key_from_seed(seed)) for seed in (7, 2**32 + 7))
    assert a != b
    for seed in (-1, 2**64):
        with pytest.raises(InputError, match="seed"):
            sampling.key_from_seed(seed)


def test_our_threefry_is_jaxs():
    key, counters = np.uint32([7, 2**32 - 1]), np.arange(10, dtype=np.uint32) * 400_000_001
    ours = jax.jit(sampling.threefry)(key, counters[:5], counters[5:])
    np.testing.assert_array_equal(np.concatenate(ours), threefry_2x32(key, counters))


def test_draws_do_not_depend_on_x64():
    narrow = sampling.integers(KEY, (9,), 1000)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(sampling.integers(KEY, (9,), 1000), narrow)


@pytest.mark.parametrize("p", [1e-8, 1e-15, 0.3, 1 - 1e-12])
def test_a_coin_turns_exactly_at_its_probability(monkeypatch, p):
    """With the generator's words replaced by those of a number just either side of p."""
    threshold = int(Fraction(p) * 2**128)
    digits = np.uint32(
        [[n >> 32 * (3 - i) & 2**32 - 1 for n in (threshold - 1, threshold)] for i in range(4)]
    )
    monkeypatch.setattr(jax.random, "fold_in", lambda key, place: place)
    monkeypatch.setattr(sampling, "_words", lambda place, shape: jnp.asarray(digits)[place])
    assert sampling.bernoulli(0, p, (2,)).tolist() == [True, False]


def test_coins_of_traced_probabilities():
    p, tosses = np.array([0, 0.001, 0.5, 1]), 200_000
    heads = jax.jit(sampling.bernoulli, static_argnums=2)(jax.random.key(0), p, (tosses, 4))
    assert (
        np.abs(np.mean(np.asarray(heads), axis=0) - p) <= 4.5 * np.sqrt(p * (1 - p) / tosses)
    ).all()
