"""Unique in the file is not unique in the world: the share of a population that is, from a sample.

The file is taken to be a simple random sample. Two models extrapolate from it: `rarity`, which
reads the columns, and `pitman_yor`, which reads only the groups' sizes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from justenough_jax import checks
from justenough_jax.anonymity import partition, pitman_yor, rarity
from justenough_jax.anonymity.partition import Codes

# Chosen on the same tables as the priors of `rarity`. The models' own error is allowed for in two
# ways: it grows with log(N / n), and with the gap between the two.
PITMAN_YOR_WEIGHT, ERROR_OF_GROWTH, ERROR_PER_GAP = 0.15, 0.016, 0.15
Z90, MOST_ROWS_MODELLED = 1.645, 100_000
MOST_GROWTH, FEWEST_MEETINGS, WIDEST = 200, 5, 0.3


class Uniqueness(NamedTuple):
    """An estimate with its 90% interval. `doubts` are the reasons, if any, not to trust it."""

    estimate: float
    low: float
    high: float
    doubts: tuple[str, ...]
    pitman_yor: float


def uniqueness(
    columns: Sequence[Codes], people: int, seed: int = 0, group: Codes | None = None
) -> Uniqueness:
    """The share of `people` who are unique on these columns. `group` saves grouping them again."""
    group = partition.groups(columns) if group is None else group
    n, sizes = len(group), np.bincount(group)
    people = checks.whole_number(
        "The population, which includes the table's rows,", people, n, 10**15
    )
    seen = int(np.count_nonzero(sizes == 1)) / n
    if people == n:
        return Uniqueness(seen, seen, seen, (), seen)

    by_sizes, growth = pitman_yor.fit(sizes).uniqueness(people), people / n
    rows = np.random.default_rng(seed).choice(n, min(n, MOST_ROWS_MODELLED), replace=False)
    log_p = rarity.log_probabilities([partition.groups([column[rows]]) for column in columns])
    survival = rarity.survival(log_p + math.log(n), sizes[group[rows]], growth)
    by_columns = seen * survival.share
    estimate = by_columns + PITMAN_YOR_WEIGHT * (min(by_sizes, max(seen, 1 / n)) - by_columns)
    estimate = max(estimate, 0.5 / people)  # a sample cannot show that nobody is unique

    # On the scale of arcsin √share, errors are about as large at every share.
    sd = math.hypot(
        (_angle(estimate + seen * survival.sd) - _angle(estimate - seen * survival.sd)) / 2,
        math.sqrt((1 - 1 / growth) / (4 * n)),
        ERROR_OF_GROWTH * math.sqrt(math.log(growth)),
        ERROR_PER_GAP * (_angle(by_columns) - _angle(min(by_sizes, seen))),
    )
    low, high = (
        math.sin(np.clip(_angle(estimate) + side * Z90 * sd, 0, math.pi / 2)) ** 2
        for side in (-1, 1)
    )
    doubts = {
        (
            f"The table is less than 1/{MOST_GROWTH} of the population, which is too far to "
            "extrapolate."
        ): growth > MOST_GROWTH,
        "Hardly any rows share a group, so the data says little about how many groups there are.": n
        - len(sizes)
        < FEWEST_MEETINGS,
        "The interval is too wide to act on.": high - low > WIDEST,
    }
    return Uniqueness(
        estimate, low, high, tuple(doubt for doubt, applies in doubts.items() if applies), by_sizes
    )


def _angle(share: float) -> float:
    return math.asin(math.sqrt(min(max(share, 0), 1)))
