"""From a trial and its settings to a table of runs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from os import PathLike
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from justenough_jax._support import checks, terminal
from justenough_jax._support.errors import InputError
from justenough_jax.sweep import journal, workers
from justenough_jax.sweep.columns import Columns, short
from justenough_jax.sweep.runs import Runs

MOST_RUNS = 10**6
RESERVED = "seed", "diverged"


def run(
    trial: Callable[..., Mapping[str, Any]],
    key: PRNGKeyArray,
    seeds: int | Sequence[int] = 5,
    traced: Mapping[str, Iterable] | None = None,
    static: Mapping[str, Iterable] | None = None,
    *,
    args: tuple = (),
    checkpoint: str | PathLike | None = None,
    at_once: int | None = None,
) -> Runs:
    """Run `trial(key, *args, **settings)` for each seed and each combination of the settings.

    It returns a dict of arrays. It is compiled once for each combination of the `static` settings,
    and a `traced` setting is a number that it gets as an array. Seed i's key is `fold_in(key, i)`
    in every setting. Finished runs are kept in the folder `checkpoint`, and are not run again.
    `at_once` runs are joined by `vmap`: by default one on a CPU, and on an accelerator more.
    """
    traced, static = _listed(traced or {}), _listed(static or {})
    if twice := [name for name in traced if name in static]:
        raise InputError(f"The setting {twice[0]} is given twice: as traced, and as static.")
    numbers = _seed_numbers(seeds)
    if (count := math.prod(map(len, (numbers, *traced.values(), *static.values())))) > MOST_RUNS:
        raise InputError(f"A sweep may have {MOST_RUNS:,} runs, and this has {count:,}.")
    points = list(product(*traced.values(), numbers))  # the runs of one compiled program
    *columns, seed_column = zip(*points, strict=True)
    inputs = (
        np.array(seed_column, np.uint32),
        dict(zip(traced, map(_numeric, traced, columns), strict=True)),
    )
    combinations = [dict(zip(static, each, strict=True)) for each in product(*static.values())]
    programs = workers.prepare(trial, combinations, key, args, inputs, at_once)
    for name in programs[0].result_names:
        if name in (*RESERVED, *traced, *static):
            raise InputError(f"The trial's result {name!r} needs a name that is not taken.")

    kept = journal.opened(checkpoint, programs, (key, args))
    names = list(map(repr, (tuple(zip((*traced, "seed"), x, strict=True)) for x in points)))
    done = [kept.results(i, names) for i in range(len(programs))]
    missing = [[row for row, result in enumerate(each) if result is None] for each in done]
    with terminal.counter("Runs", count, count - sum(map(len, missing))) as advance:
        for i, rows, results in workers.finished(programs, missing, inputs):
            kept.add(i, [names[row] for row in rows], results)
            for place, row in enumerate(rows):
                done[i][row] = {name: column[place] for name, column in results.items()}
            advance(len(rows))
    runs = _tabulated(points, list(traced), combinations, [x for each in done for x in each])
    if diverged := runs.table["diverged"].sum():
        terminal.note(f"{diverged:,} of {count:,} runs diverged, so their settings have no mean.")
    return runs


def _listed(settings: Mapping[str, Iterable]) -> dict[str, list]:
    listed = {}
    for name, given in settings.items():
        if isinstance(given, str) or not np.iterable(given) or name in RESERVED:
            raise InputError(
                f"Give {name} a list of values, and a name other than seed or diverged."
            )
        values = [
            x.tolist() if isinstance(x, np.generic | np.ndarray | jax.Array) else x for x in given
        ]
        listed[name] = values = [tuple(x) if isinstance(x, list) else x for x in values]
        try:
            if not values or len(set(values)) < len(values):
                raise InputError(
                    f"Give {name} one or more values, and none twice: not {short(values)}."
                )
        except TypeError as error:
            raise InputError(f"Each value of {name} must be hashable: {error}.") from None
    return listed


def _seed_numbers(seeds: int | Sequence[int]) -> list[int]:
    if np.ndim(seeds) == 0:
        return list(range(checks.whole_number("The number of seeds", seeds, high=MOST_RUNS)))
    return [checks.whole_number("A seed", seed, 0) for seed in _listed({"seeds": seeds})["seeds"]]  # type: ignore[dict-item]


def _numeric(name: str, values: Sequence) -> np.ndarray:
    """In the type that JAX would give them."""
    given = Columns.of({name: list(map(np.asarray, values))})[name]
    if given.dtype.kind not in "biuf":
        raise InputError(f"The traced setting {name} must be numbers. Make it static.")
    typed = given.astype(jax.dtypes.canonicalize_dtype(given.dtype))
    if given.dtype.kind in "iu" and (typed != given).any():
        raise InputError(
            f"The traced setting {name} does not fit in {typed.dtype}. Make it static."
        )
    return typed


def _tabulated(
    points: list[tuple], traced: list[str], combinations: list[dict], results: list
) -> Runs:
    rows = [(*point, *static.values()) for static in combinations for point in points]
    settings = dict(zip((*traced, "seed", *combinations[0]), zip(*rows, strict=True), strict=True))
    own = Columns.of({name: [result[name] for result in results] for name in results[0]})
    is_finite = np.ones(len(rows), bool)
    for column in own.values():
        each = np.isfinite(column).reshape(len(rows), -1) if column.dtype != object else None
        is_finite &= [np.isfinite(x).all() for x in column] if each is None else each.all(axis=1)
    table = Columns.of({"seed": settings.pop("seed"), **settings})
    table.update(diverged=~is_finite, **own)
    return Runs(table, tuple(settings))
