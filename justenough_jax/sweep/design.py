"""Which settings a sweep tries: a grid, a list, or quasi-random draws."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.sweep.columns import label

Point = dict[str, Any]  # a value for each setting


@dataclass(frozen=True)
class Range:
    """Values to draw from, as `uniform` and `log_uniform` give them."""

    low: float
    high: float
    is_log: bool
    whole: bool

    def __post_init__(self) -> None:
        if not (0 if self.is_log else -math.inf) < self.low < self.high < math.inf:
            ends = "positive, finite" if self.is_log else "finite"
            raise InputError(
                f"A range needs {ends} ends, the lower first: not {self.low} and {self.high}."
            )

    def at(self, shares: Float[np.ndarray, " draws"]) -> list:
        """The values that lie these shares of the way along."""
        low, high = (
            (math.ceil(self.low), self.high // 1 + 1) if self.whole else (self.low, self.high)
        )
        values = low * (high / low) ** shares if self.is_log else low + (high - low) * shares
        return [math.floor(x) for x in values] if self.whole else values.tolist()


def uniform(low: float, high: float, *, whole: bool = False) -> Range:
    """A setting to draw evenly from `low` to `high`; if `whole`, from the whole numbers there."""
    return Range(low, high, False, whole)


def log_uniform(low: float, high: float, *, whole: bool = False) -> Range:
    """A setting to draw as often from each power of ten, as suits a rate. See `uniform`."""
    return Range(low, high, True, whole)


def points(
    axes: Mapping[str, Iterable | Range],
    listed: Sequence[Mapping[str, Any]] | None,
    draws: int | None,
    seed: int,
    seeds: int,
    most_runs: int,
) -> list[Point]:
    """Each listed point, with each draw from the ranges, with each combination of the other axes.

    The last axis changes fastest. The `seed` fixes the draws.
    """
    ranges = {name: x for name, x in axes.items() if isinstance(x, Range)}
    if bool(ranges) != (draws is not None):
        raise InputError("A random search needs both a range to draw from, and a number of draws.")
    draws = checks.whole_number("The number of draws", draws) if ranges else 1
    factors = [_checked(listed) if listed is not None else [{}]]
    if twice := [name for name in factors[0][0] if name in axes]:
        raise InputError(f"The setting {twice[0]} is given twice: in the list, and on its own.")
    factors += [
        [{name: value} for value in distinct(name, values)]
        for name, values in axes.items()
        if not isinstance(values, Range)
    ]
    if (runs := seeds * draws * math.prod(map(len, factors))) > most_runs:
        raise InputError(f"That is {runs:,} runs, and the limit is {most_runs:,}.")
    factors.insert(1, _drawn(ranges, draws, seed) if ranges else [{}])
    return [{x: y for part in parts for x, y in part.items()} for parts in product(*factors)]


def distinct(name: str, given: Iterable) -> list:
    """A setting's values, as Python's own, if there are some and none comes twice."""
    if isinstance(given, str) or not np.iterable(given):
        raise InputError(f"Give {name} a list of values.")
    values = list(map(_plain, given))
    try:
        if not values or len(set(values)) < len(values):
            raise InputError(
                f"Give {name} one or more values, and none twice: not {label(values)}."
            )
    except TypeError as error:
        raise InputError(f"Each value of {name} must be hashable: {error}.") from None
    return values


def _checked(listed: Sequence[Mapping[str, Any]]) -> list[Point]:
    each: list = list(listed) if np.iterable(listed) else []
    if not each or not all(isinstance(x, Mapping) and x.keys() == each[0].keys() for x in each):
        raise InputError("Give the settings as a list of dicts, all with the same names.")
    names = list(each[0])
    rows = distinct("the settings", ([_plain(point[name]) for name in names] for point in each))
    return [dict(zip(names, row, strict=True)) for row in rows]


def _drawn(ranges: Mapping[str, Range], draws: int, seed: int) -> list[Point]:
    """Scrambled Sobol points, which leave fewer gaps than independent draws do.

    More draws begin as fewer do, so a search can be resumed. Whole numbers that recur count once.
    """
    from scipy.stats import qmc  # here, for it is slow to import

    sobol = qmc.Sobol(len(ranges), seed=np.random.default_rng(seed))
    shares = sobol.random_base2((draws - 1).bit_length())[:draws]
    own = dict(zip(sorted(ranges), shares.T, strict=True))
    rows = zip(*(each.at(own[name]) for name, each in ranges.items()), strict=True)
    return [dict(zip(ranges, row, strict=True)) for row in dict.fromkeys(rows)]


def _plain(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.generic | np.ndarray | jax.Array) else value
    return tuple(map(_plain, value)) if isinstance(value, list) else value
