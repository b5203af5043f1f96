"""Rare events, beside OpenTURNS's subset simulation; and quantiles, beside NumPy's."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from scipy import stats

from benchmarks.race import Peer, Race, Runner
from justenough_jax import montecarlo, sampling

KEY = jax.random.key(0)
REPEATS = 100  # to find each side's error


def height(z: Any) -> Any:
    """Standard normal itself, along the diagonal."""
    return z.sum(axis=-1) / z.shape[-1] ** 0.5


def by_openturns(chance: float, d: int, points: int) -> Runner:
    """With a score that takes a whole block of points in one NumPy call."""
    import openturns as ot

    score = ot.PythonFunction(d, 1, func_sample=lambda z: height(np.asarray(z))[:, None])
    output = ot.CompositeRandomVector(score, ot.RandomVector(ot.Normal(d)))
    event = ot.ThresholdEvent(output, ot.Greater(), stats.norm.isf(chance))

    def run() -> float:
        algorithm = ot.SubsetSampling(event)
        algorithm.setBlockSize(points // 10)
        algorithm.setMaximumOuterSampling(10)
        algorithm.run()
        return algorithm.getResult().getProbabilityEstimate()

    return run


def rare_event(chance: float, d: int) -> Race:
    """Each side's time is for the same error, which falls as 1 / √points."""
    level, points = stats.norm.isf(chance), 5000

    def ours(key: jax.Array = KEY) -> jax.Array:
        return montecarlo.tail_probability(height, key, level, (d,)).mean

    ratios = np.array([ours(key) for key in jax.random.split(KEY, REPEATS)], float) / chance
    try:
        run = by_openturns(chance, d, points)
        their_error = np.std([np.log(run()) for _ in range(REPEATS // 2)], ddof=1)
    except ImportError:
        their_error = np.nan
    peer = Peer(
        lambda: by_openturns(chance, d, points),
        lambda a, b: abs(np.log(a / b)) < 5 * their_error,
        target=10,
        share=(np.log(ratios).std(ddof=1) / their_error) ** 2,
    )
    accuracy = f"{ratios.mean():.3f} of the truth, with an SD of {ratios.std(ddof=1):.1%}"
    name = f"OpenTURNS, scaled from an SD of {their_error:.0%}"
    return Race(f"a chance of {chance:g} in {d} dimensions: {accuracy}", ours, {name: peer})


def quantiles(trials: int) -> Race:
    shares = [0.5, 0.99]

    def by_numpy() -> np.ndarray:
        draws = np.random.default_rng(0).standard_normal(trials, np.float32)
        return np.quantile(draws, shares, method="inverted_cdf")

    return Race(
        f"two quantiles of {trials:,} normal draws",
        lambda: montecarlo.quantiles(sampling.normal, KEY, trials, shares).value,
        {
            "NumPy, storing them all": Peer(
                lambda: by_numpy, lambda a, b: np.allclose(a, b, 0, 30 / trials**0.5)
            )
        },
    )


def races() -> Iterator[Race]:
    yield from (rare_event(1e-8, 100), rare_event(1e-12, 20))
    yield from map(quantiles, (10**4, 10**6, 10**8))
