"""Unique in the file is not unique in the world: the share of a population that is, from a sample.

The file is taken to be a simple random sample. Two models extrapolate from it. `pitman_yor` reads
only the groups' sizes. The other reads the columns, to learn how rare each row is.

Two rows may both be unique in a sample, though one is of common values and the other of rare ones.
A tree of the strongest pairwise dependences (Chow and Liu, 1968) gives each row a probability p.
The tree misses dependences, so p is not taken on trust: the number of others in a row's group is
regressed on it, as Poisson with log rate a + b log(np) + σz, for a standard normal z.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import approx_fprime, minimize

from justenough_jax._support import checks
from justenough_jax.anonymity import partition, pitman_yor
from justenough_jax.anonymity.partition import Codes

# Priors on a, b and log σ, which matter when few rows meet. They were chosen on Adult's test file
# and the ACS sample of Massachusetts, and on neither of the tables that the results are given for.
CENTRE = np.array([0, 0.82, np.log(0.6)])
SPREAD = np.array([1, 0.04, 0.5])
SMOOTHINGS = (1, 4, 16, 64, 256, 10_000)
COUNTS_TOLD_APART = 3

_Z, _WEIGHTS = np.polynomial.hermite_e.hermegauss(31)
_WEIGHTS /= _WEIGHTS.sum()

# Chosen on the same tables as the priors. The models' own error is allowed for in two ways:
# it grows with log(N / n), and with the gap between the two.
PITMAN_YOR_WEIGHT = 0.15
ERROR_OF_GROWTH = 0.016
ERROR_PER_GAP = 0.15
Z90 = 1.645
MOST_ROWS_MODELLED = 100_000
MOST_GROWTH = 200
FEWEST_MEETINGS = 5
WIDEST = 0.3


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
    """Returns the share of all the `people` who are unique on a sample's `columns` of codes.

    The `seed` fixes the resampling. The rows' `group`, if it is known, saves finding it again.
    """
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
    log_p = _log_probabilities([partition.groups([column[rows]]) for column in columns])
    survival = _survival(log_p + math.log(n), sizes[group[rows]], growth)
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
    too_far = f"less than 1/{MOST_GROWTH} of the population, which is too far to extrapolate"
    too_few = "so the data says little about how many groups there are"
    doubts = {
        f"The table is {too_far}.": growth > MOST_GROWTH,
        f"Hardly any rows share a group, {too_few}.": n - len(sizes) < FEWEST_MEETINGS,
        "The interval is too wide to act on.": high - low > WIDEST,
    }
    return Uniqueness(
        estimate, low, high, tuple(doubt for doubt, applies in doubts.items() if applies), by_sizes
    )


def _log_probabilities(columns: Sequence[Codes]) -> Float[np.ndarray, " rows"]:
    """log p of each row, by a tree that is counted without that row."""
    others = [partition.row_sizes([column]) - 1 for column in columns]
    margins = list(map(_margin, others))

    def dependence(a: int, b: int) -> np.ndarray:
        """log P(a, b) / P(a) P(b), with each conditional shrunk towards its margin."""
        together = partition.row_sizes([columns[a], columns[b]]) - 1
        ways = (together / margins[a], others[b]), (together / margins[b], others[a])
        lifts = (sum(np.log((x + s) / (n + s)) for x, n in ways) / 2 for s in SMOOTHINGS)
        return max(lifts, key=np.sum)  # type: ignore[arg-type]

    strengths = {pair: dependence(*pair).sum() for pair in combinations(range(len(columns)), 2)}
    total, branch = np.log(margins).sum(axis=0), np.arange(len(columns))
    for a, b in sorted(strengths, key=lambda pair: -strengths[pair]):  # Kruskal's algorithm
        if strengths[a, b] > 0 and branch[a] != branch[b]:
            branch[branch == branch[a]] = branch[b]
            total += dependence(a, b)
    return total


def _margin(others: Codes) -> Float[np.ndarray, " rows"]:
    """P(value), from how many other rows have it.

    If none has, Good and Turing's count stands in.
    """
    lone, paired = np.count_nonzero(others == 0), np.count_nonzero(others == 1)
    unseen = min((paired + 0.5) / (lone + 1), 1)
    return np.where(others > 0, others, unseen) / max(len(others) - 1, 1)


class _Survival(NamedTuple):
    """The share of the sample's uniques that are unique in the population too, and its SD."""

    share: float
    sd: float


def _survival(log_expected: Float[np.ndarray, " rows"], sizes: Codes, growth: float) -> _Survival:
    """`log_expected` is log(np), `sizes` each row's group size, and `growth` is N / n."""
    x, place = np.unique(np.round(log_expected * 4) / 4, return_inverse=True)
    rows = np.zeros((len(x), COUNTS_TOLD_APART + 1))
    np.add.at(rows, (place, np.minimum(sizes - 1, COUNTS_TOLD_APART)), 1)

    def rates(free: np.ndarray) -> np.ndarray:
        a, b, log_sigma = CENTRE + SPREAD * free
        return np.exp(np.clip(a + b * x[:, None] + np.exp(log_sigma) * _Z, -60, 6))

    def cost(free: np.ndarray) -> float:
        rate = rates(free)
        few = np.stack([np.exp(-rate) * term @ _WEIGHTS for term in (1, rate, rate**2 / 2)], axis=1)
        chances = np.c_[few, 1 - few.sum(axis=1)].clip(1e-15)
        # Halved, for each meeting is seen twice.
        return (free @ free - np.sum(rows * np.log(chances))) / 2

    def share(free: np.ndarray) -> float:
        rate, uniques = rates(free), rows[:, 0] if rows[:, 0].any() else np.eye(len(x))[0]
        return np.average(
            (np.exp(-rate * growth) @ _WEIGHTS) / (np.exp(-rate) @ _WEIGHTS), weights=uniques
        )

    options = {"xatol": 0.01, "fatol": 0.005, "initial_simplex": np.eye(4, 3, -1)}
    best = minimize(cost, np.zeros(3), method="Nelder-Mead", options=options).x
    curvature = approx_fprime(best, lambda free: approx_fprime(free, cost, 0.01), 0.01)
    strengths, directions = np.linalg.eigh((curvature + curvature.T) / 2)
    slopes = approx_fprime(best, share, 0.01) @ directions
    return _Survival(
        float(share(best)), float(np.sqrt(np.sum(slopes**2 / np.maximum(strengths, 1))))
    )


def _angle(share: float) -> float:
    return math.asin(math.sqrt(min(max(share, 0), 1)))
