"""The counting likelihoods in bulk: a table of log probabilities, and rows multiplied into it.

This is the tuned form of `bernoulli`, `multinomial` and `categorical`, and the tests hold the two
equal. The tables are small, and are smoothed on the host so that no vocabulary needs compiling.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from justenough_jax.calibration import Scores
from justenough_jax.naive_bayes import linear
from justenough_jax.naive_bayes.linear import Matrix

Counts = Float[np.ndarray, "classes features"]


class LogTable(NamedTuple):
    """A class's evidence for each unit of a feature, and perhaps for each one that is absent."""

    present: Counts
    absent: Counts | None = None

    def log_likelihood(self, x: Matrix, unknown: Matrix | None = None) -> Scores:
        """`unknown` marks the entries that are neither present nor absent."""

        def summed(present: Counts, absent: Counts | None) -> Scores:
            if absent is None:
                return linear.product(x, present.T)
            scores = linear.product(x, (present - absent).T)
            scores += absent.sum(axis=1)
            if unknown is not None:
                scores -= linear.product(unknown, absent.T)
            return scores

        if all(part is None or np.isfinite(part).all() for part in self):
            return summed(*self)
        # 0 × −∞ must be 0, so impossible features are counted apart from the rest.
        finite, impossible = (
            summed(*(None if part is None else form(part) for part in self))  # type: ignore[arg-type]
            for form in (lambda t: np.where(np.isfinite(t), t, 0), lambda t: 1.0 * np.isinf(t))
        )
        return np.where(impossible > 0, -np.inf, finite)


def multinomial(counts: Counts, alpha: Any) -> LogTable:
    """(count + α) / (total + αV)."""
    return LogTable(log_shares(counts + alpha))


def complement(counts: Counts, alpha: Any, normalised: bool = False) -> LogTable:
    """A word speaks for a class as far as it is rare in all the *other* classes (Rennie and others,
    2003). Those hold more text, so small classes are estimated no worse than large ones.
    """
    others = np.maximum(counts.sum(axis=0) - counts, 0) + alpha
    weights = -log_shares(np.maximum(others, 1e-300))
    return LogTable(weights / weights.sum(axis=1, keepdims=True) if normalised else weights)


def bernoulli(present: Counts, absent: Counts, alpha: Any) -> LogTable:
    """(present + α) / (present + absent + 2α)."""
    both = log_shares(np.stack([present + alpha, np.maximum(absent, 0) + alpha]), axis=0)
    return LogTable(*both)


def categorical(counts: Counts, alpha: float, values: float) -> LogTable:
    """(count + α) / (total + αK), for a feature with K `values`, of which some were not seen."""
    totals = counts.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return LogTable(
            np.log(np.where(totals > 0, (counts + alpha) / (totals + alpha * values), 1 / values))
        )


def log_shares(counts: np.ndarray, axis: int = -1) -> np.ndarray:
    """The logs of the counts' shares, which are equal if nothing was counted."""
    totals = counts.sum(axis=axis, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.where(totals > 0, counts / totals, 1 / max(counts.shape[axis], 1)))


def joint(log_prior: Float[np.ndarray, " classes"], scores: Scores) -> Scores:
    """Turn log P(x | c) into log P(c) + log P(x | c), in place.

    A row that is impossible in every class keeps the prior.
    """
    scores += log_prior
    if scores.min() == -np.inf:
        scores[np.isneginf(scores).all(axis=1)] = log_prior
    return scores


def entries(x: Matrix, function: Any) -> Matrix:
    """A function, which must keep zero as it is, of each entry."""
    if not sparse.issparse(x):
        return function(x)
    return sparse.csr_array((function(x.data), x.indices, x.indptr), shape=x.shape)
