"""The counting likelihoods in bulk: a table of log probabilities, and rows multiplied into it.

The tables come from the `fit` of `bernoulli`, `multinomial` and `categorical`, and Bayes' rule from
`posterior`, all run by NumPy. Only the sum over features is done differently here.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from jaxtyping import Float

from justenough_jax.estimators.kernels import chunks, on_device, products
from justenough_jax.estimators.kernels.chunks import Matrix, Scores
from justenough_jax.estimators.kernels.products import Counts, Reading
from justenough_jax.naive_bayes import bernoulli, categorical, multinomial, posterior
from justenough_jax.summation import Sum

PerClass = Float[np.ndarray, " classes"]


class LogTable:
    """A class's log likelihood of each unit of a feature, and perhaps of each one's absence."""

    def __init__(self, present: Counts, absent: Counts | None = None) -> None:
        self.present, self.absent = present, absent
        self.has_zeros = any(
            x is not None and x.min(initial=0) == -np.inf for x in (present, absent)
        )

        def by_feature(table: Counts) -> np.ndarray:
            if self.has_zeros:  # 0 × −∞ must be 0, so impossible features are counted apart
                table = np.vstack([np.where(np.isinf(table), 0, table), np.isinf(table)])
            return np.ascontiguousarray(table.T)

        self.gains, self.absences = by_feature(present), None
        if absent is not None:
            self.absences = by_feature(absent)
            self.gains, self.all_absent = self.gains - self.absences, self.absences.sum(axis=0)

    @cached_property
    def on_device(self) -> Callable[..., Scores]:
        tables: Any = None, self.present, self.absent
        if self.absent is None:
            return on_device.scorer(multinomial, multinomial.Multinomial(*tables[:2]))
        return on_device.scorer(bernoulli, bernoulli.Bernoulli(*tables))

    def log_likelihood(
        self, x: Matrix, read: Reading = products.as_counts, unknown: Reading | None = None
    ) -> Scores:
        """`unknown` marks the entries that are neither present nor absent. Bad counts give NaN."""
        scores = products.product(x, self.gains, read)
        if self.absences is not None:
            scores += self.all_absent
            if unknown is not None:
                scores -= products.product(x, self.absences, unknown)
        if not np.isfinite(scores).all():
            return np.full((len(scores), len(self.present)), np.nan)
        if not self.has_zeros:
            return scores
        finite, impossible = np.split(scores, 2, axis=1)
        return np.where(impossible > 0, -np.inf, finite)


class CodeTable:
    """A class's log likelihood of each category of each feature. Any other gives no evidence."""

    def __init__(self, counts: Sequence[Counts], alpha: Any, outcomes: Any = None) -> None:
        """`outcomes` counts each feature's possible categories, if not just those seen."""
        widths = np.array([each.shape[1] for each in counts])
        starts, classes = widths.cumsum() - widths, len(counts[0])
        rows = np.zeros((widths.sum() + 1, classes))
        for width in set(widths.tolist()) - {0}:  # features that are alike are fitted together
            alike = np.flatnonzero(widths == width)
            seen = _statistics(categorical, np.stack([counts[i] for i in alike.tolist()], axis=1))
            values = None if outcomes is None else np.asarray(outcomes)[None, alike, None]
            fitted: Any = categorical.fit(seen, alpha, values).log_value
            rows[starts[alike, None] + np.arange(width)] = fitted.transpose(1, 2, 0)
        self.rows, self.starts, self.widths = rows, starts, widths

    def log_likelihood(self, codes: np.ndarray) -> Scores:
        return products.looked_up(codes, self.rows, self.starts, self.widths)

    @cached_property
    def on_device(self) -> Callable[..., Scores]:
        """Every feature is made as wide as the widest, so this suits small codes."""
        codes = np.arange(max(self.widths.max(), 1))
        padded = self.rows[np.where(codes < self.widths[:, None], self.starts[:, None] + codes, -1)]
        tables: Any = None, np.moveaxis(padded, -1, 0)
        return on_device.scorer(categorical, categorical.Categorical(*tables))


def fit(
    likelihood: str, counts: Sequence[Counts], alpha: Any, words: int | None = None
) -> LogTable:
    """`counts` are the likelihood's statistics after the classes' sizes."""
    if likelihood == "bernoulli":
        return LogTable(*bernoulli.fit(_statistics(bernoulli, *counts), alpha)[1:])  # type: ignore[arg-type]
    fit = multinomial.fit_complement if likelihood == "complement" else multinomial.fit
    return LogTable(fit(_statistics(multinomial, *counts), alpha, words).log_word)  # type: ignore[arg-type]


def bayes(log_prior: PerClass, log_likelihoods: Scores, then: Callable = np.asarray) -> Scores:
    """log P(c) + log P(x | c) for each row, or what `then` makes of that, such as its softmax."""
    return over_scores(
        lambda scores: then(posterior.log_joint(log_prior[None], scores)), log_likelihoods
    )


def over_scores(function: Callable[[Scores], Any], scores: Scores) -> Any:
    """A NumPy function of each row. NumPy is slow along short rows, so those go by columns."""
    order: Any = "F" if scores.shape[1] < 64 else "C"
    size = max(1, chunks.NUMBERS_IN_CACHE // 4 // scores.shape[1])

    def run(start: int) -> Any:
        return function(np.asarray(scores[start : start + size], float, order))

    return chunks.gathered(run, len(scores), size)


def _statistics(module: ModuleType, *counts: np.ndarray) -> Any:
    return module.Statistics(*(Sum(x, None) for x in (np.ones(len(counts[0])), *counts)))  # type: ignore[arg-type]
