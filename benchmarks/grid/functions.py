"""The mathematics, called as functions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import stats

from benchmarks.grid import row
from benchmarks.race import Race
from justenough_jax import anonymity, geometry, information, montecarlo

KEY, RNG = jax.random.key(0), np.random.default_rng(0)


def races() -> Iterator[Race]:
    for shape in ((32, 10), (65_536, 10), (4096, 1000), (512, 32_768)):
        yield from _losses(shape, "float32")
    with jax.enable_x64(True):
        yield from _losses((16_384, 100), "float64")
    p = RNG.dirichlet(np.ones(50), 100_000).astype(np.float32)
    ours, theirs = partial(information.entropy, p), partial(stats.entropy, p, axis=1)
    yield row("entropy, 100,000 × 50", ours, "SciPy", theirs, _close)
    x = RNG.normal(size=(100_000, 50)).astype(np.float32)
    ours, theirs = partial(geometry.norm, x, 3), partial(np.linalg.norm, x, 3, axis=1)
    yield row("the 3-norm, 100,000 × 50", ours, "NumPy", theirs, _close)
    yield from _simulations()


def _close(ours: Any, theirs: Any) -> bool:
    pairs = zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)
    return all(np.allclose(a, b, rtol=1e-4, atol=1e-6) for a, b in pairs)


def _losses(shape: tuple[int, int], dtype: str) -> Iterator[Race]:
    n = jnp.asarray(3 * RNG.normal(size=shape), dtype)
    labels = jnp.asarray(RNG.integers(shape[1], size=shape[0]))
    t = jax.nn.one_hot(labels, shape[1], dtype=dtype)
    size = f"{shape[0]:,} × {shape[1]:,}, {dtype}"

    def with_gradient(loss: Callable, t: jax.Array = t) -> Callable:
        return partial(jax.jit(jax.value_and_grad(lambda n, t: loss(n, t).mean())), n, t)

    ours, theirs = (with_gradient(x.softmax_cross_entropy) for x in (information, optax))
    yield row(f"XE and its gradient, {size}", ours, "optax", theirs, _close)
    losses = information.label_cross_entropy, optax.softmax_cross_entropy_with_integer_labels
    ours, theirs = (with_gradient(loss, labels) for loss in losses)
    yield row(f"XE of class numbers and its gradient, {size}", ours, "optax", theirs, _close)
    ours, theirs = (partial(jax.jit(x.softmax), n) for x in (information, jax.nn))
    yield row(f"softmax, {size}", ours, "`jax.nn`", theirs, _close)
    if shape == (4096, 1000):
        ours, theirs = (partial(jax.jit(x.log_softmax), n) for x in (information, jax.nn))
        yield row(f"log-softmax, {size}", ours, "`jax.nn`", theirs, _close)
        ours, theirs = (partial(x.softmax, n) for x in (information, jax.nn))
        yield row(f"softmax with no `jit`, {size}", ours, "`jax.nn`", theirs, _close)
        ours, theirs = (
            partial(jax.jit(x.softmax_cross_entropy), n, t) for x in (information, optax)
        )
        yield row(f"XE alone, {size}", ours, "optax", theirs, _close)


def _simulations() -> Iterator[Race]:
    def in_circle(key: jax.Array) -> jax.Array:
        return jnp.sum(jax.random.uniform(key, (2,)) ** 2) < 1

    def by_pairs(key: jax.Array) -> jax.Array:
        days = jax.random.randint(key, (23,), 0, 365)
        return jnp.sum(days[:, None] == days[None, :]) > 23

    def by_sorting(key: jax.Array) -> jax.Array:
        return (jnp.diff(jnp.sort(jax.random.randint(key, (23,), 0, 365))) == 0).any()

    def walk(key: jax.Array) -> jax.Array:
        return abs(jax.random.normal(key, (1000,)).sum())

    def by_cumsum(key: jax.Array) -> jax.Array:
        return abs(jax.random.normal(key, (30,)).cumsum()).max()

    def by_product(key: jax.Array) -> jax.Array:
        return abs(jnp.tri(30) @ jax.random.normal(key, (30,))).max()

    def short_walks(n: int) -> np.ndarray:
        return abs(RNG.standard_normal((n, 30)).cumsum(axis=1)).max(axis=1)

    def circles(n: int) -> np.ndarray:
        return np.square(RNG.random((2, n))).sum(axis=0) < 1

    def birthdays(n: int) -> np.ndarray:
        return (np.diff(np.sort(RNG.integers(0, 365, (n, 23)))) == 0).any(axis=1)

    def walks(n: int) -> np.ndarray:
        return abs(RNG.standard_normal((n, 1000)).sum(axis=1))

    def in_cache(draw: Callable, trials: int, at_once: int) -> float:
        return float(np.mean([draw(at_once).mean() for _ in range(trials // at_once)]))

    def within_error(ours: montecarlo.Estimate, theirs: float) -> bool:
        return abs(ours.mean - theirs) < 6 * ours.standard_error

    for name, trial, draw, trials, at_once, target in (
        ("π", in_circle, circles, 10_000, 10_000, 1),
        ("π", in_circle, circles, 10**7, 20_000, 1),
        ("birthdays by pairs", by_pairs, birthdays, 10**6, 2000, 2.5),
        ("birthdays by sorting", by_sorting, birthdays, 10**6, 2000, 2.5),
        ("a walk of 30 steps by `cumsum`", by_cumsum, short_walks, 10**6, 2000, 1),
        ("a walk of 30 steps by a product", by_product, short_walks, 10**6, 2000, 2),
        ("a walk of 1,000 steps", walk, walks, 20_000, 50, 1),
    ):
        ours = partial(montecarlo.estimate, trial, KEY, trials)
        theirs = partial(in_cache, draw, trials, at_once)
        yield row(
            f"`estimate`, {name}, {trials:,} trials", ours, "NumPy", theirs, within_error, target
        )
    for people, buckets, trials in (
        (10**5, 3 * 10**5, 200),
        (2 * 10**6, 10**10, 10),
        (10**5, 10**17, 100),
    ):
        yield _loners(people, buckets, trials)


def _loners(people: int, buckets: int, trials: int) -> Race:
    def loners() -> int:
        chosen = RNG.integers(0, buckets, people)
        if buckets < 8 * people:
            return int(np.count_nonzero(np.bincount(chosen) == 1))
        chosen.sort()
        differs = np.r_[True, chosen[1:] != chosen[:-1], True]
        return int(np.count_nonzero(differs[1:] & differs[:-1]))

    def agrees(ours: Any, theirs: list[int]) -> bool:
        error = np.sqrt(2 * anonymity.loners_variance(people, buckets) / trials)
        return abs(np.asarray(ours).mean() - np.mean(theirs)) <= 5 * error

    ours = partial(anonymity.simulate_loners, KEY, people, buckets, trials)
    work = f"`simulate_loners`, {people:.0e} in {buckets:.0e}, {trials} trials".replace(
        "e+0", "e"
    ).replace("+", "")
    return row(work, ours, "NumPy", lambda: [loners() for _ in range(trials)], agrees, 3)
