"""Numbers that are far from Gaussian are cut into bins.

Bins must not depend on how the rows were batched, so they are drawn from a histogram that merges.
It counts every different value. When there are too many, low bits are dropped from all of them:
which leads to the same histogram in whatever order the values came.
"""

import numpy as np
from jaxtyping import Float
from scipy import sparse

MOST_VALUES = 2048
MOST_BINS = 32
TOLERABLE_GAP = 0.06

Values = Float[np.ndarray, " values"]


def rounded(values: Values, dropped_bits: int) -> Values:
    """The values, cut towards zero."""
    mask = ~np.uint64((1 << dropped_bits) - 1)
    return (np.ascontiguousarray(values, np.float64).view(np.uint64) & mask).view(np.float64) + 0.0


def bits_to_drop(sorted_values: Values, at_least: int) -> int:
    """The fewest that leave no more than `MOST_VALUES` different values."""
    low, high = at_least, 63 if len(sorted_values) > MOST_VALUES else at_least
    while low < high:
        middle = (low + high) // 2
        fits = np.count_nonzero(np.diff(rounded(sorted_values, middle))) < MOST_VALUES
        low, high = (low, middle) if fits else (middle + 1, high)
    return low


def entries(counts: sparse.csr_array) -> tuple[np.ndarray, ...]:
    """The class, the value's place and the amount of each count, in that order of sorting."""
    counts.sort_indices()
    owners = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    return owners, counts.indices, counts.data


def looks_gaussian(values: Values, counts: sparse.csr_array) -> bool:
    """Whether each class's distribution function is near a normal one's, allowing for chance.

    The gap is Kolmogorov's, averaged over the classes. 1/√n is about its 1% critical value.
    """
    from scipy.special import ndtr  # slow to import, and seldom needed to predict

    if len(values) < 2:
        return True
    owners, places, amounts = entries(counts)
    _, firsts, owners = np.unique(owners, return_index=True, return_inverse=True)
    n = np.bincount(owners, amounts)
    shares = amounts / n[owners]
    gaps = values[places] - np.bincount(owners, shares * values[places])[owners]
    sd = np.sqrt(np.bincount(owners, shares * gaps**2))
    normal, above = ndtr(gaps / np.where(sd > 0, sd, 1)[owners]), shares.cumsum() - owners
    gap = np.maximum.reduceat(np.maximum(above - normal, normal - above + shares), firsts)
    return bool(n @ gap <= n @ (TOLERABLE_GAP + n**-0.5))


def first_values(values: Values, weights: Values) -> Values:
    """The lowest value of each bin.

    Bins hold about equal weight, and a common value gets its own.
    """
    bins = int(np.clip(round(weights.sum() ** (1 / 3) * 1.5), 2, MOST_BINS))
    if len(values) <= bins:
        return values
    is_common = weights >= weights.sum() / bins
    rest = np.where(is_common, 0, weights)
    place = np.floor(
        (np.cumsum(rest) - rest / 2) / (rest.sum() or 1) * max(bins - is_common.sum(), 1) + 1e-9
    )
    return values[np.r_[True, (np.diff(place) > 0) | is_common[1:] | is_common[:-1]]]
