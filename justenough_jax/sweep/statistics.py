"""Means and differences over seeds, and their intervals. Every table, page and verdict uses these.

Each function works along the first axis, which has one entry for each independent seed.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import betaincinv, stdtrit

LEVEL = 0.95
ROUNDING = 1e-6  # relative: what float32, or another device, may change in a fraction
FEWEST_FOR_SIGNS = 6  # seeds, before even all of them agreeing is rarer than one time in twenty

BEYOND, WITHIN = "beyond the noise", "within the noise"
TOO_FEW, ONE_SEED, DIVERGED = "too few seeds to tell", "noise unknown: one seed", "a run diverged"

Values = Float[np.ndarray, "seeds *result"]


class Sample(NamedTuple):
    """One result of one setting. It counts successes if it is 0 or 1 in every setting."""

    seeds: Int[np.ndarray, " seeds"]
    values: Values
    counts_successes: bool


class Interval(NamedTuple):
    """The ends are NaN where the seeds do not show the noise."""

    mean: Any
    low: Any
    high: Any


class Difference(NamedTuple):
    """Two means, the second minus the first, and how many seeds of each were used."""

    first: Any
    second: Any
    interval: Interval
    seeds: tuple[int, int]
    is_paired: bool
    verdict: str


@np.errstate(all="ignore")
def mean(sample: Sample, level: float = LEVEL) -> Interval:
    """Student's interval or, for successes, Clopper and Pearson's (1934)."""
    values, n, tail = sample.values, len(sample.values), (1 - level) / 2
    centre = values.mean(axis=0)
    if sample.counts_successes and n > 1:
        hits = values.sum(axis=0)
        low = np.where(hits == 0, 0, betaincinv(hits, n - hits + 1, tail))
        high = np.where(hits == n, 1, betaincinv(hits + 1, n - hits, 1 - tail))
        return Interval(centre, low, high)
    reach = np.where(np.ptp(values, axis=0) > 0, half_width(values, level), np.nan)
    return Interval(centre, centre - reach, centre + reach)


@np.errstate(all="ignore")
def difference(a: Sample, b: Sample, level: float = LEVEL) -> Difference:
    """The mean of b minus that of a. Seeds that they share are paired, so that their luck cancels.

    A value that is NaN or infinite leaves no mean, whether or not its seed is shared.
    """
    are_successes = a.counts_successes and b.counts_successes
    places = shared_seeds(a, b)
    x, y = (a.values[places[0]], b.values[places[1]]) if places else (a.values, b.values)
    first = x.mean(axis=0) + 0 * a.values.sum(axis=0)
    second = y.mean(axis=0) + 0 * b.values.sum(axis=0)
    fewest, freedom = min(len(x), len(y)), len(x) - 1 if places else len(x) + len(y) - 2
    slack = rounding(np.concat([x, y]))
    if places:
        # Bonett and Price (2012): one more success for each side keeps few seeds from seeming sure.
        gaps = _padded(y - x, -1, 1) if are_successes else y - x
        centre, reach = gaps.mean(axis=0), half_width(gaps, level)
        is_tied = np.ptp(gaps, axis=0) <= slack
    else:
        # Agresti and Caffo (2000): likewise one more success, and one more failure.
        u, v = (_padded(each, 0, 1) if are_successes else each for each in (x, y))
        centre, reach = v.mean(axis=0) - u.mean(axis=0), _unpaired_half_width(u, v, level)
        is_tied = np.maximum(np.ptp(u, axis=0), np.ptp(v, axis=0)) <= slack
    # Ties hide the noise, which is then taken to be that of one seed falling two steps away. For
    # a difference of one step this agrees with the sign test.
    hidden = _quantile(freedom, level) * 2 * _step(np.concat([x, y]), slack) / fewest
    reach = np.where(is_tied, hidden, reach) + 0 * (second - first) if freedom else np.nan
    interval = Interval(second - first, centre - reach, centre + reach)

    if not np.isfinite(interval.mean).all():
        verdict = DIVERGED
    elif not freedom:
        verdict = ONE_SEED
    elif (np.abs(centre) > np.maximum(reach, slack)).any():
        verdict = BEYOND if fewest > 1 else TOO_FEW  # a lone seed may be the tail of any noise
    elif freedom == 1 or ((are_successes or is_tied.all()) and fewest < FEWEST_FOR_SIGNS):
        verdict = TOO_FEW
    else:
        verdict = WITHIN
    return Difference(first, second, interval, (len(x), len(y)), bool(places), verdict)


def together(comparisons: int) -> float:
    """The level for each of so many intervals, if all are to hold at once (Bonferroni)."""
    return 1 - (1 - LEVEL) / max(1, comparisons)


def shared_seeds(a: Sample, b: Sample) -> tuple[np.ndarray, np.ndarray] | None:
    """Where each has the seeds of both. None if pairing those would waste most of the runs."""
    _, in_a, in_b = np.intersect1d(a.seeds, b.seeds, return_indices=True)
    counts = len(a.seeds), len(b.seeds)
    is_enough = len(in_a) >= max(2, min(counts) / 2) or len(in_a) == max(counts)
    return (in_a, in_b) if is_enough else None


def rounding(values: Values) -> Any:
    """How far apart values may be, and still be the same. Whole numbers must be equal."""
    is_whole = (values == np.round(values)).all(axis=0)
    return np.where(is_whole, 0, ROUNDING * np.abs(values).max(axis=0))


def half_width(values: Values, level: float = LEVEL) -> Any:
    """Half of Student's interval for the mean. One seed cannot show the noise, and gives NaN."""
    if len(values) < 2:
        return np.nan * values.sum(axis=0)
    error = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return _quantile(len(values) - 1, level) * error


def _unpaired_half_width(x: Values, y: Values, level: float) -> Any:
    """Welch's (1947), unless one side has far fewer seeds, whose noise it would guess too low.

    Then it is the wider of Student's, which pools the noise, and Hsu's (1938), which does not.
    """
    (few, many), (m, n) = sorted((x, y), key=len), sorted((len(x), len(y)))
    squares = [((each - each.mean(axis=0)) ** 2).sum(axis=0) for each in (few, many)]
    pooled = np.sqrt((squares[0] + squares[1]) / (m + n - 2) * (1 / m + 1 / n))
    student = _quantile(m + n - 2, level) * pooled
    if m == 1:
        return student
    u, v = squares[0] / (m * (m - 1)), squares[1] / (n * (n - 1))
    if n >= 2 * m or m == 2 < n:
        return np.maximum(student, _quantile(m - 1, level) * np.sqrt(u + v))
    freedom = (u + v) ** 2 / (u**2 / (m - 1) + v**2 / (n - 1))
    return _quantile(freedom, level) * np.sqrt(u + v)


def _quantile(freedom: Any, level: float) -> Any:
    return stdtrit(freedom, (1 + level) / 2)


def _step(values: Values, slack: Any) -> Any:
    """The least by which two values differ. If all are equal it is 1 for whole numbers, or NaN."""
    gaps = np.diff(np.sort(values, axis=0), axis=0)
    least = gaps.min(axis=0, where=gaps > slack, initial=np.inf)
    return np.where(least < np.inf, least, np.where(slack == 0, 1, np.nan))


def _padded(values: Values, *more: float) -> Values:
    return np.concat([values, *(np.full_like(values[:1], each) for each in more)])
