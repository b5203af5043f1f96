"""The counting likelihoods in bulk: a table of log probabilities, and rows multiplied into it.

The tables come from the `fit` of `bernoulli`, `multinomial` and `categorical`, and Bayes' rule from
`posterior`. Only the sum over features, which is a matrix product, is done differently here.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from justenough_jax import devices
from justenough_jax._support import summation
from justenough_jax.kernels import chunks, products
from justenough_jax.kernels.chunks import Scores
from justenough_jax.kernels.products import Matrix
from justenough_jax.naive_bayes import bernoulli, categorical, counting, multinomial, posterior

Counts = Float[np.ndarray, "classes features"]
PerClass = Float[np.ndarray, " classes"]


class LogTable(NamedTuple):
    """A class's log likelihood of each unit of a feature, and perhaps of each one's absence."""

    present: Counts
    absent: Counts | None = None

    def log_likelihood(self, x: Matrix, unknown: Matrix | None = None) -> Scores:
        """`unknown` marks the entries that are neither present nor absent."""

        def summed(present: Counts, absent: Counts | None) -> Scores:
            if absent is None:
                return products.product(x, present.T)
            scores = products.product(x, (present - absent).T)
            scores += absent.sum(axis=1)
            if unknown is not None:
                scores -= products.product(unknown, absent.T)
            return scores

        if all(part is None or np.isfinite(part).all() for part in self):
            return summed(*self)
        # 0 × −∞ must be 0, so impossible features are counted apart from the rest.
        finite, impossible = (
            summed(*(None if part is None else form(part) for part in self))  # type: ignore[arg-type]
            for form in (lambda t: np.where(np.isfinite(t), t, 0), lambda t: 1.0 * np.isinf(t))
        )
        return np.where(impossible > 0, -np.inf, finite)


def fit(likelihood: str, counts: list[Counts], alpha: Any, outcomes: int | None = None) -> LogTable:
    """`counts` are the likelihood's statistics after the classes' sizes.

    They are padded, so that a new vocabulary seldom needs compiling.
    """
    width = counts[0].shape[1]
    padded = chunks.padded_size(width, growth=2)
    counts = [np.pad(each, ((0, 0), (0, padded - width))) for each in counts]
    alpha = (
        np.pad(np.float64(alpha), (0, padded - width), "mean") if np.ndim(alpha) else float(alpha)
    )
    table = devices.in_float64(_fit, likelihood, counts, alpha, float(outcomes or width or 1))
    return LogTable(*(each[:, :width] for each in table))


def log_prior(sizes: PerClass, pseudocount: float = 0.0) -> PerClass:
    return devices.in_float64(_log_frequencies, np.asarray(sizes, float), pseudocount)


def bayes(log_prior: PerClass, log_likelihoods: Scores, then: Callable | None = None) -> Scores:
    """log P(c) + log P(x | c) for each row, or what `then` makes of that, such as its softmax."""
    return chunks.over_scores(partial(_joint, log_prior, then=then), log_likelihoods)


_log_frequencies = jax.jit(counting.log_frequencies)


@partial(jax.jit, static_argnums=0)
def _fit(likelihood: str, counts: list[Array], alpha: Array, outcomes: Array) -> tuple[Array, ...]:
    def seen(module: ModuleType, *counts: Array) -> Any:
        return module.Statistics(*map(summation.of, (jnp.ones(len(counts[0])), *counts)))

    if likelihood == "bernoulli":
        return bernoulli.fit(seen(bernoulli, *counts), alpha)[1:]
    if likelihood == "categorical":
        one_feature = seen(categorical, counts[0][:, None])
        return (categorical.fit(one_feature, alpha, outcomes).log_value[:, 0],)
    fit = multinomial.fit_complement if likelihood == "complement" else multinomial.fit
    return (fit(seen(multinomial, *counts), alpha, outcomes).log_word,)


@partial(jax.jit, static_argnames="then")
def _joint(log_prior: Array, log_likelihoods: Array, then: Callable | None) -> Array:
    joint = jax.vmap(partial(posterior.log_joint, log_prior))(log_likelihoods)
    return then(joint) if then else joint
