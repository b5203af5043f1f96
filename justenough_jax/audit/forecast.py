"""How many people would be unique, before any data exists: exactly, and by simulation."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.anonymity import crowds
from justenough_jax.data import numbers, sources
from justenough_jax.data.layout import Hints

PEOPLE_TO_SIMULATE = 20_000_000
MOST_TRIALS = 20_000


def forecast(
    people: int,
    sizes: Mapping[str, int],
    weights: np.ndarray | None,
    risk: float | None,
    trials: int | None,
    seed: int,
) -> dict[str, Any]:
    """`sizes` counts each even attribute's values, and `weights` are those of an uneven one."""
    space = crowds.Buckets.of(math.prod(sizes.values()), weights)
    exact = crowds.laws(people, space)
    for_risk = {} if risk is None else {"for_risk": _coarse_enough(people, space, sizes, risk)}
    return {
        "people": people,
        "buckets": space.total,
        "exact": exact.group_size[0],
        "loners": people * exact.group_size[0],
        "loners_sd": exact.sd,
        "guess": exact.guess,
        "group_sizes": exact.group_size,
        **_simulated(people, space, trials, seed, exact.sd),
        **for_risk,
    }


def read_frequencies(path: str, hints: Hints) -> tuple[np.ndarray, list[str]]:
    """The table's last column of numbers, and notes on how it was read."""
    table = sources.load(path, hints).table
    column = next(
        (x for x in reversed(table.columns) if numbers.looks_numeric(x.cell(0))), table.columns[-1]
    )
    weights = numbers.read(column, table).values
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InputError(
            f"{table.where(bad[0])}: the frequency in column {column.name!r} must be a "
            "number, 0 or more."
        )
    return weights, [
        f"Read {len(weights):,} frequencies from column {column.name!r}.",
        *table.notes,
    ]


def _coarse_enough(
    people: int, space: crowds.Buckets, sizes: Mapping[str, int], risk: float
) -> dict[str, Any]:
    each = crowds.most_buckets(people, space, risk)
    coarser = {name: each * size // space.each or None for name, size in sizes.items()}
    return {"risk": risk, "buckets": each * len(space.probabilities), "attributes": coarser}


def _simulated(
    people: int, space: crowds.Buckets, trials: int | None, seed: int, sd: float
) -> dict[str, Any]:
    if people > crowds.MOST_SIMULATED or space.each > crowds.MOST_BUCKETS_SIMULATED or trials == 0:
        limits = (
            f"its limits are {crowds.MOST_SIMULATED:,} people and "
            f"{crowds.MOST_BUCKETS_SIMULATED:.1e} buckets"
        )
        return {
            "simulated": None,
            "not_simulated": "no trials were asked for" if trials == 0 else limits,
        }
    if trials is None:
        trials = min(
            max(PEOPLE_TO_SIMULATE // max(people, len(space.probabilities)), 1), MOST_TRIALS
        )
    holding = crowds.simulate(seed, people, space, trials)
    return {
        "simulated": holding[:, 0].mean() / people,
        "trials": trials,
        "standard_error": sd / people / math.sqrt(trials),
        "simulated_loners_sd": holding[:, 0].std(ddof=1) if trials > 1 else None,
        "simulated_group_sizes": holding.mean(axis=0) * np.arange(1, holding.shape[1] + 1) / people,
    }
