"""Compile each hot path for an H100, print what it would cost, and fail if that is over budget."""

import logging
import sys
from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.__main__ import table
from benchmarks.gpu.rehearsal import Costs, Rehearsal
from experiments import english
from justenough_jax import anonymity, estimators, montecarlo, network, sweep
from justenough_jax.anonymity.tuned import chain
from justenough_jax.network import curvature, training

KB, MB, GB = 10**3, 10**6, 10**9

TRIPS: dict[str, Any] = {
    "_search": lambda *args, **options: 0,  # every shortlist is proved, as nearly all are
    "_many_runs": lambda *args: args[-1],
    "_sums_alone": lambda *args: args[-1].stop - args[-1].first,
    # A draw places a person or two, unless it is one of at most an eighth that are rejected.
    "_chains_alone": lambda _, numbers, crowds, *rest: (
        crowds.max() * 8 / 7 / chain.DRAWS_AT_ONCE + 1
    ),
}
ANSWERS: dict[str, Callable] = {
    "_any": jnp.logical_not,  # no value is bad
}
RUN = {"_extremes_on_device", "_secrets", "first_states"}


class Work(NamedTuple):
    """Only `counted` is held to the budget. It is given what `prepared` made."""

    name: str
    budget: Costs
    counted: Callable
    prepared: Callable[[], Any] | None = None


def works() -> Iterator[Work]:
    rng, key = np.random.default_rng(0), jax.random.key(0)
    pixels, digits = rng.random((60_000, 784), np.float32), np.arange(60_000) % 10
    data = pixels.nbytes

    images = estimators.MLPClassifier((500, 200), max_iter=2, dropout=0.1, random_state=0)
    fit = partial(images.fit, pixels, digits)
    yield Work(
        "`MLPClassifier.fit`, 2 epochs of 60,000 × 784",
        Costs(45_000, 20, GB, 2 * data, 5 * MB),
        fit,
    )
    for name, layers, shape in _layers(key):
        x, t = jnp.ones((256, *shape)), jnp.ones((256, 10))
        step = partial(lambda *args: network.backprop(*args), layers, x, t)
        yield Work(f"a gradient with {name}, batch 256", Costs(100, 0, 100 * MB, KB, KB), step)
    for name, budget, work in _research(key):
        yield Work(name, budget, work)
    yield Work(
        "a sweep of 256 networks, 20 epochs of digits",
        Costs(30_000, 10, GB, 3 * MB, 2 * MB),
        partial(_sweep, key),
    )

    table_of, many = pixels.reshape(-1, 10)[:300_000], np.arange(300_000) % 1000
    fit = partial(estimators.GaussianNB().fit, table_of, many)
    yield Work(
        "`GaussianNB.fit`, 300,000 × 10, 1,000 classes",
        Costs(250, 20, GB, 2 * table_of.nbytes, MB),
        fit,
    )
    for name in ("GaussianNB", "MultinomialNB", "BernoulliNB", "CategoricalNB"):
        model, rows = getattr(estimators, name)(), jnp.asarray(np.floor(pixels * 4))
        both = partial(lambda model, rows: model.fit(rows, digits).predict_proba(rows), model, rows)
        yield Work(
            f"`{name}`, fit and predict, 60,000 × 784 on the card",
            Costs(1000, 100, GB, MB, 20 * MB),
            both,
        )

    def neighbours(k: int, p: int) -> Any:
        model = estimators.KNeighborsClassifier(k, p=p).fit(pixels, digits)
        model.kneighbors(pixels[:1])
        return model

    for k, p, count, budget in (
        (5, 2, 10_000, Costs(1000, 40, 4 * GB, 2 * data // 6, 5 * MB, 64)),
        (30, 2, 10_000, Costs(2000, 40, 4 * GB, 2 * data // 6, 5 * MB, 128)),
        (5, 1, 10_000, Costs(20_000, 40, 4 * GB, 2 * data // 6, 5 * MB, 64)),
        (5, 2, 1, Costs(100, 5, GB, pixels[0].nbytes, KB, 64)),
    ):
        search = partial(lambda count, model: model.kneighbors(pixels[:count]), count)
        queries = f"{count:,} queries" if count > 1 else "one query"
        yield Work(
            f"{k}-NN, p = {p}, {queries} in 60,000 × 784", budget, search, partial(neighbours, k, p)
        )

    def in_circle(key: jax.Array) -> jax.Array:
        return jnp.sum(jax.random.uniform(key, (2,)) ** 2) < 1

    estimate = partial(montecarlo.estimate, in_circle, key, 10**8)
    yield Work("`montecarlo.estimate`, 1e8 trials", Costs(5000, 500, GB, KB, KB), estimate)
    for name, sizes in (
        ("3e8 people in 1e12", (3 * 10**8, 10**12, 1)),
        ("a million trials of 750", (750, 2190, 10**6)),
    ):
        loners = partial(anonymity.simulate_loners, key, *sizes)
        yield Work(f"loners, {name}", Costs(5000, 200, GB, 20 * MB, 10 * MB), loners)


def _layers(key: jax.Array) -> Iterator[tuple[str, tuple, tuple]]:
    def dense(*sizes: int) -> tuple:
        return network.init(key, sizes)

    filters = network.Convolution.init(key, 3, 16, 32)
    yield "dense layers", dense(784, 500, 200, 10), (784,)
    yield (
        "convolution and pooling",
        (filters, network.MaxPool(), network.Flatten(), *dense(5408, 10)),
        (28, 28, 16),
    )
    block = network.Residual((network.LayerNorm.init(512), *dense(512, 512)))
    yield "a residual block and layer norm", (*dense(784, 512), block, *dense(512, 10)), (784,)


def _research(key: jax.Array) -> Iterator[tuple[str, Costs, Callable]]:
    config, tokens = (
        english.Config(context=256, units=256, heads=4, blocks=4),
        jnp.ones((16, 256), int),
    )
    for name, build, launches in (
        ("transformer", english.transformer, 400),
        ("GRU", english.recurrent, 5000),
    ):
        arguments = build(key, 65, config), tokens, tokens
        step = partial(lambda *args: network.backprop(*args, activation="identity"), *arguments)
        yield f"a {name}'s gradient, 16 × 256 tokens", Costs(launches, 0, GB, KB, KB), step
    params, x, labels = network.init(key, (784, 256, 256, 10)), jnp.ones((256, 784)), tokens[0]
    for name in ("gauss_newton_diagonal", "kronecker_factors"):
        call = partial(lambda name: getattr(curvature, name)(params, x, labels), name)
        yield f"`curvature.{name}`, 256 rows", Costs(200, 5, GB, KB, 2 * KB), call


def _sweep(key: jax.Array) -> None:
    recipe = training.Recipe(optax.adam(0.003), 32)
    x, t = jnp.ones((1438, 64)), jnp.ones((1438, 10))

    def trial(key: jax.Array, x: jax.Array, t: jax.Array) -> dict[str, jax.Array]:
        return {
            "cost": training.train(key, network.init(key, (64, 64, 10)), x, t, recipe, 20)[1][-1]
        }

    sweep.run(trial, key, 256, args=(x, t))


def main() -> int:
    logging.getLogger("jax._src.xla_bridge").disabled = True  # it finds no card, and says so
    rows, failed = [], False
    shows = *["{:,}".format] * 2, _size, _size, _size, "{:,}".format
    for work in works():
        print(f"Compiling {work.name}", file=sys.stderr)
        rehearsal = Rehearsal(TRIPS, ANSWERS, RUN)
        with rehearsal.under_way():
            made = [work.prepared()] if work.prepared else []
            rehearsal.costs = Costs()
            work.counted(*made)
        pairs = list(zip(astuple(rehearsal.costs), astuple(work.budget), strict=True))
        failed |= not rehearsal.costs.launches or any(cost > most for cost, most in pairs)
        cells = [
            f"{show(cost)} of {show(most)}{', OVER' * (cost > most)}"
            for (cost, most), show in zip(pairs, shows, strict=True)
        ]
        rows.append([work.name, *cells])
    table(
        ["work", "launches", "waits", "temporary memory", "sent", "fetched", "longest sort"], rows
    )
    return int(failed)


def _size(count: int) -> str:
    unit, name = next(
        x for x in ((GB, "GB"), (MB, "MB"), (KB, "kB"), (1, "B")) if max(count, 1) >= x[0]
    )
    return f"{count / unit:.3g} {name}"


if __name__ == "__main__":
    raise SystemExit(main())
