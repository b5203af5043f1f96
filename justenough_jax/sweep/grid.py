"""From a trial and its settings to a table of runs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from justenough_jax._support import checks, terminal
from justenough_jax._support.computation import fingerprint
from justenough_jax._support.errors import InputError
from justenough_jax.sweep import design, hosts, progress, workers
from justenough_jax.sweep.columns import Columns
from justenough_jax.sweep.design import Point, Range
from justenough_jax.sweep.runs import NOT_RESULTS, Runs

MOST_RUNS = 10**6


def run(
    trial: Callable[..., Mapping[str, Any]],
    key: PRNGKeyArray,
    seeds: int | Sequence[int] = 5,
    traced: Mapping[str, Iterable | Range] | None = None,
    static: Mapping[str, Iterable | Range] | None = None,
    *,
    settings: Sequence[Mapping[str, Any]] | None = None,
    draws: int | None = None,
    args: tuple = (),
    checkpoint: str | PathLike | None = None,
    at_once: int | None = None,
) -> Runs:
    """Run `trial(key, *args, **settings)` for each seed and each combination of the settings.

    Args:
        trial: It returns a dict of arrays. It is traced at each call, and compiled again only if
            what it computes has changed.
        key: Seed i's key is `fold_in(key, i)` in every setting. It also fixes the draws.
        seeds: How many, or which.
        traced: For each name a list of numbers, or a range, which the trial gets as arrays.
        static: The same, of anything hashable. Each combination is compiled once.
        settings: A list of combinations, where a grid would have too many. Names that have
            fractions are traced, if the trial allows it, and the others are static.
        draws: How many combinations to draw from the ranges, `uniform` and `log_uniform`.
        args: Data, for every run.
        checkpoint: A folder in which finished runs are kept, and are not run again.
        at_once: How many runs `vmap` joins: by default one on a CPU, and on an accelerator more.
    """
    traced, static = traced or {}, static or {}
    if twice := [name for name in traced if name in static]:
        raise InputError(f"The setting {twice[0]} is given twice: as traced, and as static.")
    numbers = _seed_numbers(seeds)
    seed = int(fingerprint(key), 16) if draws else 0
    points = design.points({**static, **traced}, settings, draws, seed, len(numbers), MOST_RUNS)
    listed = [name for name in points[0] if name not in (*traced, *static)]
    names = (*listed, *traced, *static)
    if taken := [name for name in names if name in NOT_RESULTS]:
        raise InputError(f"The setting {taken[0]} needs a name that is not taken.")

    def prepared(as_arrays: Sequence[str]) -> tuple:
        inputs = (
            np.tile(np.array(numbers, np.uint32), len(points)),
            {x: np.repeat(_numeric(x, points), len(numbers), axis=0) for x in as_arrays},
        )
        combinations, rows = _by_program(points, as_arrays, len(numbers))
        shares = [math.ceil(len(own) / hosts.count()) for own in rows]
        counted = list(zip(combinations, shares, strict=True))
        return workers.prepare(trial, counted, key, args, inputs, at_once), rows, inputs

    fractions = [name for name in listed if _has_fractions([each[name] for each in points])]
    try:
        programs, rows, inputs = prepared([*fractions, *traced])
    except workers.NeedsAValue:
        if not fractions:
            raise
        programs, rows, inputs = prepared(list(traced))
    if taken := [name for name in programs[0].result_names if name in (*NOT_RESULTS, *names)]:
        raise InputError(f"The trial's result {taken[0]!r} needs a name that is not taken.")

    results = progress.completed(programs, rows, inputs, checkpoint, (key, args))
    return _tabulated({name: [x[name] for x in points] for name in names}, numbers, results)


def _seed_numbers(seeds: int | Sequence[int]) -> list[int]:
    if isinstance(seeds, Iterable) and np.iterable(seeds):
        return [checks.whole_number("A seed", x, 0) for x in design.distinct("seeds", seeds)]
    return list(range(checks.whole_number("The number of seeds", seeds, high=MOST_RUNS)))


def _has_fractions(values: Sequence) -> bool:
    return float in (kinds := set(map(type, values))) and kinds <= {int, float}


def _numeric(name: str, points: Sequence[Point]) -> np.ndarray:
    """In the type that JAX would give them."""
    given = Columns.of({name: [np.asarray(point[name]) for point in points]})[name]
    if given.dtype.kind not in "biuf":
        raise InputError(f"The traced setting {name} must be numbers. Make it static.")
    typed = given.astype(jax.dtypes.canonicalize_dtype(given.dtype))
    if given.dtype.kind in "iu" and (typed != given).any():
        raise InputError(
            f"The traced setting {name} does not fit in {typed.dtype}. Make it static."
        )
    return typed


def _by_program(
    points: Sequence[Point], traced: Sequence[str], seeds: int
) -> tuple[list[Point], list[list[int]]]:
    """Each combination of the static settings, and the rows of its runs."""
    names = [name for name in points[0] if name not in traced]
    rows: dict[tuple, list[int]] = {}
    for i, point in enumerate(points):
        typed = tuple((point[name], type(point[name])) for name in names)  # 1 is not 1.0
        rows.setdefault(typed, []).extend(range(i * seeds, (i + 1) * seeds))
    combinations = [dict(zip(names, (x for x, _ in typed), strict=True)) for typed in rows]
    return combinations, list(rows.values())


def _tabulated(settings: dict[str, list], seeds: list[int], results: list) -> Runs:
    table = Columns.of({"seed": [], **settings}, settings=list(settings))
    table.update({name: np.repeat(table[name], len(seeds)) for name in settings})
    own = Columns.of({name: [result[name] for result in results] for name in results[0]})

    def has(test: Callable) -> np.ndarray:
        """For each run, whether this is so of any number in its results."""
        found = np.zeros(len(results), bool)
        for x in own.values():
            is_ragged = x.dtype == object
            found |= (
                [test(y).any() for y in x] if is_ragged else test(x).any(axis=(*range(1, x.ndim),))
            )
        return found

    lost = has(np.isnan)
    diverged = lost | has(np.isinf)
    table["diverged"] = diverged
    if diverged.any():
        terminal.note(
            f"{diverged.sum():,} of {len(results):,} runs diverged: they gave NaN or infinity."
        )
    table.update(own, seed=np.resize(seeds, len(results)))
    return Runs(table, tuple(settings), lost)
