import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from justenough_jax import InputError, montecarlo
from justenough_jax.montecarlo import _chunks, _long_runs

KEY = jax.random.key(3)


def noisy(key, mean, size=2):
    return mean + jax.random.normal(key, (size,), jnp.float32)


def die(key):
    return jax.random.bits(key, dtype=jnp.uint32) % 6


@pytest.mark.parametrize("chunk_size", [1, 7, 5000])
def test_the_chunk_size_changes_nothing(chunk_size):
    plain = jax.vmap(lambda i: die(jax.random.fold_in(KEY, i)))(jnp.arange(1000))
    assert_array_equal(montecarlo.outcomes(die, KEY, 1000, chunk_size=chunk_size), plain)
    found = montecarlo.estimate(die, KEY, 1000, chunk_size=chunk_size)
    assert_allclose(found[:3], [np.mean(plain), stats.sem(plain), np.var(plain, ddof=1)], rtol=1e-5)
    assert_allclose(found, montecarlo.plain_estimate(die, KEY, 1000), rtol=1e-5)


def test_a_large_mean_does_not_spoil_the_variance():
    results = np.asarray(montecarlo.outcomes(noisy, KEY, 200_000, 1e5), np.float64)
    found = montecarlo.estimate(noisy, KEY, 200_000, 1e5)
    assert_allclose(found.mean, results.mean(axis=0), rtol=2e-7)
    assert_allclose(found.variance, results.var(axis=0, ddof=1), rtol=1e-5)


def test_memory_is_flat_in_the_number_of_trials():
    def scratch(trials):
        run = jax.jit(lambda key: montecarlo.estimate(noisy, key, trials, 0.0, size=50))
        return run.lower(KEY).compile().memory_analysis().temp_size_in_bytes

    assert 0 < scratch(10**9) <= 1.1 * scratch(10**4)


def test_a_second_simulation_does_not_compile(traces):
    other_key = jax.random.key(4)
    montecarlo.estimate(noisy, KEY, 123, 1.0, size=3)
    assert traces
    traces.clear()
    montecarlo.estimate(noisy, other_key, 111, 2.0, size=3)
    assert [event for event, _ in traces if "trace_duration" not in event] == []


def test_a_trial_is_known_by_what_it_computes():
    state = {"shift": 1.0, "table": np.zeros(3)}

    def trial(key, count):
        return state["shift"] + state["table"].sum() + (10 if isinstance(count, float) else 0)

    def means(count=1):
        return [
            montecarlo.estimate(trial, KEY, 4, count=count).mean,
            montecarlo.outcomes(trial, KEY, 4, count=count)[0],
            montecarlo.estimate_until(trial, KEY, 1, most_trials=4, count=count).estimate.mean,
        ]

    assert (means(), means(1.0)) == ([1] * 3, [11] * 3)
    state["table"][0] = 5
    assert means() == [6] * 3


def test_a_changed_derivative_rule_and_a_closed_over_tracer_are_seen():
    def slope(factor):
        f = jax.custom_jvp(lambda x: x)
        f.defjvps(lambda change, *_: factor * change)
        return jax.grad(lambda x: montecarlo.estimate(lambda key: f(x), KEY, 4).mean)(1.0)

    assert (slope(2.0), slope(3.0)) == (2, 3)


def usual_draws(key):
    first, second = jax.random.split(key)
    bits = [jax.random.bits(first, (2, 3), word) for word in ("uint8", "uint32", "uint64")]
    return bits, jax.random.randint(second, (130,), 0, 365)


@pytest.mark.parametrize(
    ("trial", "key", "is_unrolled"),
    [
        (usual_draws, KEY, True),
        (die, jax.random.PRNGKey(3), True),
        (lambda key: jax.random.poisson(key, 3.0), KEY, False),
        (lambda key: jax.random.gamma(key, 3.0), KEY, False),
        (lambda key: key[0], jax.random.PRNGKey(3), False),
    ],
)
def test_a_trial_draws_what_jaxs_own_key_would(float64, trial, key, is_unrolled):
    plain = jax.jit(jax.vmap(lambda i: trial(jax.random.fold_in(key, i))))(np.arange(16))
    jax.tree.map(assert_allclose, montecarlo.outcomes(trial, key, 16), plain)
    assert _chunks.plan(trial, key, (), {}, 16, None, 1)[0].is_unrolled == is_unrolled


def test_a_large_trial_gets_a_small_chunk():
    run = jax.jit(lambda key: montecarlo.estimate(lambda k: noisy(k, 0, 10**6).max(), key, 10**4))
    assert run.lower(KEY).compile().memory_analysis().temp_size_in_bytes < 50e6


def test_an_estimate_can_be_differentiated():
    slope = jax.grad(lambda mean: montecarlo.estimate(noisy, KEY, 300, mean).mean.sum())(1.0)
    assert_allclose(slope, 2, rtol=1e-5)


@pytest.mark.parametrize("trials", [0, 1, -5, 2.5, 2**44, float("nan")])
def test_an_unusable_number_of_trials(trials):
    with pytest.raises(InputError, match="trials"):
        montecarlo.estimate(die, KEY, trials)


def test_a_trial_may_return_a_pytree():
    def both(key):
        return {"die": die(key), "pair": (noisy(key, 1.0),)}

    found = montecarlo.estimate(both, KEY, 700)
    assert_allclose([part["die"] for part in found], montecarlo.estimate(die, KEY, 700), rtol=1e-6)
    assert montecarlo.outcomes(both, KEY, 700)["pair"][0].shape == (700, 2)


@pytest.mark.parametrize("scale", [1e-24, 1e25])
def test_a_standard_error_neither_vanishes_nor_overflows(scale):
    def heavy_tailed(key, scale):
        return scale * jnp.exp(2 * jax.random.normal(key))

    results = np.float64(montecarlo.outcomes(heavy_tailed, KEY, 5000, scale))
    found = montecarlo.estimate(heavy_tailed, KEY, 5000, scale, chunk_size=16)
    assert_allclose(found[:2], [results.mean(), stats.sem(results)], rtol=1e-5)


def test_an_event_never_seen_has_an_upper_bound():
    found = montecarlo.estimate(lambda key: jnp.stack([die(key) > 9, die(key) < 9]), KEY, 10_000)
    exact = stats.binomtest(0, 10_000, alternative="less").proportion_ci().high
    assert_array_equal(found.mean, [0, 1])
    assert_allclose([found.upper_bound[0], 1 - found.lower_bound[1]], exact, rtol=1e-3)
    assert (found.lower_bound[0], found.upper_bound[1]) == (0, 1)


def test_an_estimate_stops_at_the_first_chunk_that_is_exact_enough():
    found, trials, reached = montecarlo.estimate_until(die, KEY, 0.02, chunk_size=256)
    assert reached
    assert_allclose(found, montecarlo.estimate(die, KEY, int(trials)), rtol=1e-6)
    assert found.standard_error <= 0.02 < montecarlo.estimate(die, KEY, int(trials) - 256)[1]
    never = montecarlo.estimate_until(
        lambda key: die(key) > 9, KEY, 0.1, relative=True, most_trials=3000
    )
    assert (never.trials, never.reached) == (3000, False)


@pytest.mark.parametrize("first", [0, 2**31 - 3, 2**32 - 3, 77 * 2**32 + 5])
def test_late_trials_are_numbered_exactly_and_repeat_no_key(first):
    simulation, data, _ = _chunks.plan(jax.random.key_data, KEY, (), {}, 2**39, 1000, fewest=1)
    chunk = first // 1000
    high, low = np.uint64(_long_runs.numbers(jnp.uint32(chunk), 1000))
    assert_array_equal(high * 2**32 + low, chunk * 1000 + np.arange(1000))
    keys = _chunks.run_chunk(simulation, KEY, data, jnp.uint32(chunk))
    plain = jax.vmap(lambda i: jax.random.key_data(jax.random.fold_in(KEY, i)))(np.uint32(low))
    assert_array_equal((keys == plain).all(axis=1), high == 0)
