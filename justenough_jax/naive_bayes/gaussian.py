"""Within a class, each feature is normal, and its density stands for a probability (Pearson)."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from justenough_jax import moments, summation
from justenough_jax._support import checks
from justenough_jax.devices import as_real, namespace
from justenough_jax.moments import Moments
from justenough_jax.naive_bayes import class_moments, counting, posterior, quadratic, scoring
from justenough_jax.naive_bayes.counting import Labels, RowWeights
from justenough_jax.summation import Sum
from justenough_jax.tuned import blocks

PerFeature = Float[Array, "classes features"]


class Statistics(NamedTuple):
    """Each class's rows and, for each feature, `n`, the `mean` and `m2` = Σ (x − mean)²."""

    sizes: Sum
    n: Sum
    mean: PerFeature
    m2: PerFeature

    @property
    def moments(self) -> Moments:
        """The last three, as the functions of `moments` take them."""
        return Moments(self.n.value, self.mean, self.m2)


class Gaussian(NamedTuple):
    """log P(c), each class's μ and σ², and which features varied at all in training."""

    log_prior: Float[Array, " classes"]
    mean: PerFeature
    variance: PerFeature
    varies: Bool[Array, " features"]


def statistics(
    x: Real[ArrayLike, "rows features"], labels: Labels, classes: int, weights: RowWeights = None
) -> Statistics:
    """Returns each class's mean Mᵀx / n, and M₂ = Mᵀ(x − mean)².

    M is the one-hot `labels` times the `weights`. A row of `x` is from one of the `classes`, and
    its NaNs are left out.
    """
    x = checks.in_place(x)
    if checks.is_known(x):  # in a trace, the sums show it
        checks.none(
            checks.is_infinite, x, "A feature must not be infinite. Use NaN if it is missing."
        )
    rows = counting.checked(x if x.dtype == np.uint8 else as_real(x), labels, classes, weights)
    return Statistics(*class_moments.of(rows, classes))


def merge(a: Statistics, b: Statistics) -> Statistics:
    """Returns the statistics of the batches `a` and `b` together, by `moments.merge`."""
    chex.assert_equal_shape([a.mean, b.mean])
    _, mean, m2 = moments.merge(a.moments, b.moments)
    return Statistics(summation.add(a.sizes, b.sizes), summation.add(a.n, b.n), mean, m2)


def fit(
    seen: Statistics, var_smoothing: ArrayLike = 1e-9, widen_constants: bool = True
) -> Gaussian:
    """Returns each class's μ, and σ² = M₂ / n plus a floor.

    Args:
        seen: The statistics. A class in which a feature was never observed borrows the feature's
            overall distribution.
        var_smoothing: The floor, as a share of that feature's own variance over all classes. One
            floor for all features would let a feature with large units drown the others.
        widen_constants: A class in which a feature was constant would rule out any other value.
            This gives it the overall variance / (n + 1), as if one more row had differed as usual.
    """
    xp = namespace(*seen.moments, var_smoothing)
    share = checks.within("var_smoothing", var_smoothing, 0) * xp.asarray(var_smoothing, float)
    own, everyone = seen.moments, moments.pooled(seen.moments)
    overall, is_observed = everyone.variance[None, :], own.n > 0

    floor = xp.maximum(share, jnp.finfo(overall.dtype).eps ** 2) * overall
    is_borrowed = own.variance == 0 if widen_constants else ~is_observed
    variance = xp.where(is_borrowed, overall / (own.n + 1), own.variance) + floor
    varies = (variance != 0).all(axis=0)
    return Gaussian(
        log_prior=counting.log_frequencies(seen.sizes.value),
        mean=xp.where(is_observed, own.mean, everyone.mean[None, :]),
        variance=xp.where(varies[None, :], variance, 1),
        varies=varies,
    )


def log_density(x: Any, mean: Any, variance: Any) -> Any:
    """Returns log p(x) = −(x − μ)² / 2σ² − ½ log 2πσ², at `x`, for this `mean` and `variance`."""
    xp = namespace(x, mean, variance)
    z = (x - mean) / xp.sqrt(variance)
    return -(z**2 + xp.log(2 * jnp.pi * variance)) / 2


def log_likelihoods(model: Gaussian, x: Real[ArrayLike, " features"]) -> PerFeature:
    """Returns the `model`'s `log_density` for each class, and each feature of one row `x`.

    A feature that is missing, or that was constant in training, gives 0.
    """
    x = scoring.example(x, model.mean)
    return _terms(model.mean, model.variance, model.varies[None, :], x[None, :])


def log_posterior(model: Gaussian, x: Real[ArrayLike, " features"]) -> Float[Array, " classes"]:
    """Returns the `model`'s log P(c | x) for one row `x`. `vmap` it for many."""
    return _log_posterior(model, scoring.example(x, model.mean))


def log_evidence(model: Gaussian, x: Real[ArrayLike, " features"]) -> Float[Array, ""]:
    """Returns the `model`'s log density at one row `x`, over the features that give evidence.

    By Bayes' rule, log p(x) = log P(c) + log p(x | c) − log P(c | x) for any c. We take the best.
    """
    x, log_p = scoring.example(x, model.mean), log_posterior(model, x)
    log_prior, mean, variance = (jnp.asarray(each)[log_p.argmax()] for each in model[:3])
    return log_prior + _terms(mean, variance, model.varies, x).sum() - log_p[log_p.argmax()]


@jax.jit
def _log_posterior(model: Gaussian, x: Array) -> Float[Array, " classes"]:
    """The sum over the features is a matrix product, unless expanding the squares would cancel."""
    expanded, cancels = quadratic.expanded(model.mean, model.variance, model.varies)
    return jax.lax.cond(
        blocks.anywhere(cancels),
        lambda: scoring.bayes(model.log_prior, jax.checkpoint(_term_by_term), model, x),
        lambda: scoring.bayes(model.log_prior, quadratic.log_likelihood, expanded, x),
    )


def _term_by_term(model: Gaussian, x: Array) -> Float[Array, " classes"]:
    def term(*feature: Array) -> Array:
        return posterior.relative(model.log_prior, _terms(*feature))

    return scoring.sum_over_features(term, model.mean.T, model.variance.T, model.varies, x)


def _terms(mean: Array, variance: Array, varies: Array, x: Array) -> Array:
    is_evidence = varies & ~jnp.isnan(x)
    return jnp.where(is_evidence, log_density(jnp.where(is_evidence, x, mean), mean, variance), 0)
