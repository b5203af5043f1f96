"""Every bound and interval, by how often it is wrong on problems with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from justenough_jax import InputError, montecarlo, sampling
from justenough_jax.montecarlo import bounds

KEY = jax.random.key(5)


def assert_covers(low, truth, high):
    """Each side, at 95% less three standard errors. The runs lie along the first axis."""
    for holds in (np.asarray(low) <= truth, truth <= np.asarray(high)):
        assert np.all(holds.mean(axis=0) > 0.95 - 3 * np.sqrt(0.05 * 0.95 / len(holds)))


@pytest.mark.parametrize("n", [2, 70, 1e12])
def test_binomial_bounds_are_scipys_at_any_count(n):
    hits = np.float32([k for k in (0, 1, 3, 31, 32, 35, 1e4, 1e9) if k <= n / 2])[:, None]
    levels = np.float32([[0.025, 0.05, 0.975]])
    exact = special.betaincinv(hits + 1.0, n - np.float64(hits), 1.0 - levels)
    assert_allclose(jax.jit(bounds.binomial_chance)(hits, n, levels), exact, rtol=3e-4)


@pytest.mark.parametrize("as_outcome", [lambda x: x, lambda x: jnp.where(x, 1.0, 0.0)])
def test_an_event_has_exact_bounds_on_both_sides(as_outcome):
    chances, n = np.array([0.001, 0.3, 0.999]), 3000
    found = montecarlo.estimate(lambda key: as_outcome(sampling.bernoulli(key, chances)), KEY, n)
    exact = [stats.binomtest(round(n * x), n).proportion_ci() for x in found.mean.tolist()]
    assert_allclose(np.transpose([found.lower_bound, found.upper_bound]), exact, rtol=1e-4)
    assert found.trusted.all()


TRUTHS = np.array([0, 1, np.exp(0.5), 3, 3, np.exp(2)])
PAYOUT, PARETO = 3, 4


def skewed(key):
    """Normal, exponential, lognormal, a rare payout, Pareto(1.5), and a wider lognormal."""
    z = jax.random.normal(key)
    u = jax.scipy.special.ndtr(z)
    payout = jnp.where(u < 0.003, 1000.0, 0.0)
    return jnp.stack([z, -jnp.log(u), jnp.exp(z), payout, u ** (-1 / 1.5), jnp.exp(2 * z)])


def test_bounds_hold_on_skewed_outcomes_and_heavy_tails_are_not_trusted():
    found = jax.jit(jax.vmap(lambda key: montecarlo.estimate(skewed, key, 1000, chunk_size=250)))(
        jax.random.split(KEY, 1500)
    )
    assert_covers(found.lower_bound, TRUTHS, found.upper_bound)
    trusted = found.trusted.mean(axis=0)
    assert (trusted[0], trusted[PAYOUT], trusted[PARETO] < 0.01) == (1, 0, True)
    assert np.mean((found.upper_bound - found.lower_bound)[:, 0]) < 5 / np.sqrt(1000)


def test_bounds_hold_after_stopping():
    @jax.jit
    def stopped(keys, i):
        def until(key):
            trial = lambda key: skewed(key)[i]  # noqa: E731
            return montecarlo.estimate_until(trial, key, 1.0, most_trials=30_000, chunk_size=1000)

        return jax.lax.map(until, keys)

    for i in (1, 2, PAYOUT, PARETO):
        found, _, reached = stopped(jax.random.split(KEY, 300), i)
        assert_covers(found.lower_bound, TRUTHS[i], found.upper_bound)
        assert reached.mean() < 0.03 if i == PARETO else reached.mean() > 0.9


def test_an_outcome_that_has_not_varied_is_not_known():
    def payout(key):
        return 7 - 1e9 * sampling.bernoulli(key, 1e-9)

    found, trials, reached = montecarlo.estimate_until(payout, KEY, 1.0, most_trials=9000)
    assert (found, trials, reached) == ((7, np.inf, 0, -np.inf, np.inf, False), 9000, False)


def test_what_cannot_depend_on_the_key_is_exact_and_holds_nothing_up():
    def trial(key, scale, times):
        z = jax.random.normal(key, (3,))
        position, clock = jax.lax.scan(lambda c, x: ((c[0] + x, c[1] + 1), c), (0.0, 0.0), z)[1]
        return {
            "position": position,
            "clock": clock,
            "given": 0.1 * scale,
            "walk": jnp.append(0.1, z).cumsum(),
            "set": jnp.exp(z.at[1].set(2.0) / 9),
            "scaled": jnp.sqrt(times) * z[0],
            "masked": jnp.where(times > 1, z, -1.0),
        }

    found, trials, reached = montecarlo.estimate_until(
        trial, KEY, 0.1, 3.0, jnp.arange(3.0), most_trials=10**5
    )
    assert (reached, trials < 10**4) == (True, True)
    exact = {name: np.flatnonzero(x == 0).tolist() for name, x in found.standard_error.items()}
    assert (exact.pop("position"), exact.pop("clock")) == ([0], [0, 1, 2])
    assert exact == {"given": [0], "walk": [0], "set": [1], "scaled": [0], "masked": [0, 1]}
    assert found.lower_bound["given"] == found.upper_bound["given"] == np.float32(0.1) * 3


def test_a_ratio_has_the_delta_methods_error_and_its_bounds_hold():
    def pair(key):
        z, noise = jax.random.normal(key, (2,))
        return {"top": 6 + 2 * z + noise, "bottom": 2 + z}

    def ratio(key):
        return montecarlo.estimate_function(lambda m: m["top"] / m["bottom"], pair, key, 500)

    found = jax.jit(jax.vmap(ratio))(keys := jax.random.split(KEY, 1000))
    assert_covers(found.lower_bound, 3, found.upper_bound)
    bottom, top = np.float64([*montecarlo.outcomes(pair, keys[0], 500).values()])
    gradient = np.array([1, -top.mean() / bottom.mean()]) / bottom.mean()
    error = np.sqrt(gradient @ np.cov(top, bottom) @ gradient / 500)
    assert_allclose(
        [found.mean[0], found.standard_error[0]], [top.sum() / bottom.sum(), error], 1e-4
    )


def test_a_function_of_an_event_that_never_came_is_not_known():
    def trial(key):
        return jax.random.normal(key), sampling.bernoulli(key, 1e-9)

    found = montecarlo.estimate_function(lambda m: [m[0] + 1e9 * m[1], m[0]], trial, KEY, 2000)
    assert (found.upper_bound[0], found.trusted) == (np.inf, [False, True])


def test_normal_draws_are_true_to_nine_standard_deviations(monkeypatch):
    draws = np.asarray(sampling.normal(KEY, (100_000,)))
    assert stats.kstest(draws, "norm").pvalue > 0.001
    words = np.uint32([[0, 0, 0, 1, 300, 2**31], [0, 1, 2**13 + 1, 7, 2, 9]])
    monkeypatch.setattr(sampling, "_words", lambda key, shape: jnp.asarray(words))
    u = (words[0] + (words[1] | 1) / 2.0**32) / 2.0**32
    found = sampling.normal(KEY, (6,))
    assert_allclose(found, stats.norm.ppf(u / 2) * [-1, 1, 1, 1, -1, 1], rtol=1e-6)
    assert found[0] > 9


@pytest.mark.parametrize(
    ("most_stored", "trials"), [(2**22, 1), (2**22, 777), (2**22, 2**20 + 7), (9, 777)]
)
def test_quantiles_are_the_order_statistics(monkeypatch, most_stored, trials):
    monkeypatch.setattr("justenough_jax.montecarlo.order_statistics.MOST_STORED", most_stored)

    def trial(key):
        z = jax.random.uniform(key, (2,)) - 0.5
        return {"pair": z * 1e-20, "tied": jnp.round(4 * z[0]).astype(int), "nan": jnp.log(z[0])}

    shares = [0, 0.1, 0.5, 1]
    found, every = (
        montecarlo.quantiles(trial, KEY, trials, shares),
        montecarlo.outcomes(trial, KEY, trials),
    )
    for name, values in every.items():
        wanted = np.quantile(np.float32(values), shares, axis=0, method="inverted_cdf")
        assert_array_equal(found.value[name], wanted)
    ordered = np.r_[-np.inf, np.sort(every["pair"][:, 0]), np.inf]
    low, high = np.int32(stats.binom.interval(0.95, trials, 0.1))
    assert (found.low["pair"][1, 0], found.high["pair"][1, 0]) == (ordered[low], ordered[high + 1])


def test_a_quantiles_interval_holds_and_its_memory_is_bounded():
    def of(trials):
        return lambda key: montecarlo.quantiles(jax.random.cauchy, key, trials, [0.5, 0.9, 0.999])

    found = jax.jit(jax.vmap(of(60)))(jax.random.split(KEY, 1000))
    truth = stats.cauchy.ppf([0.5, 0.9, 0.999])
    holds = ((found.low <= truth[None]) & (truth[None] <= found.high)).mean(axis=0)
    assert (holds > 0.95 - 3 * np.sqrt(0.05 / 1000)).all()
    assert jax.jit(of(10**9)).lower(KEY).compile().memory_analysis().temp_size_in_bytes < 50e6
    with pytest.raises(InputError, match="differentiated"):
        jax.grad(lambda x: montecarlo.quantiles(lambda key: x, KEY, 9, 0.5).value)(1.0)


def failure(z, way):
    """Along a diagonal; by either of two separate ways; or outside a ball."""
    return jnp.stack([z.sum() / 2, jnp.maximum(z[0], 0.5 - z[1] * 0.9), (z**2).sum() / 8])[way]


@pytest.mark.parametrize(
    ("way", "chance"),
    [(0, stats.norm.sf(4)), (1, stats.norm.sf([4, 3.5 / 0.9]).sum()), (2, stats.chi2.sf(32, 4))],
)
def test_a_rare_event_is_found_without_bias_and_its_bounds_hold(way, chance):
    runs = [
        montecarlo.tail_probability(failure, key, 4.0, 4, way, chains=400)
        for key in jax.random.split(KEY, 150)
    ]
    found = montecarlo.Estimate(*np.float64(jax.device_get(runs)).T)
    assert_covers(found.lower_bound, chance, found.upper_bound)
    assert abs(found.mean.mean() - chance) < 3.5 * stats.sem(found.mean)
    assert found.standard_error.mean() == pytest.approx(found.mean.std(), rel=0.25)


def test_a_level_that_is_common_far_or_out_of_reach():
    def found(level, cap=np.inf):
        score = lambda z, cap: jnp.minimum(z[0], cap)  # noqa: E731
        return montecarlo.tail_probability(score, KEY, level, (2,), cap, chains=2000)

    common, far, never = found(0.0), found(9.0), found(5.0, cap=3.0)
    hits = round(20_000 * float(common.mean))
    assert_allclose(common[3:5], stats.binomtest(hits, 20_000).proportion_ci(), rtol=1e-4)
    assert far.lower_bound < stats.norm.sf(9) < far.upper_bound < 9 * far.lower_bound
    assert (never.mean, never.trusted, 0 < never.upper_bound < 0.01) == (0, False, True)
    assert (found(99.0).trusted, np.isnan(found(np.nan).mean)) == (False, True)
    with pytest.raises(InputError, match="one number"):
        montecarlo.tail_probability(jnp.abs, KEY, 1.0, (2,))
