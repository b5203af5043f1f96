"""Within a class, each feature is normal: the posterior is the prior times densities, rescaled."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from justenough_jax import checks, tally
from justenough_jax.devices import as_real
from justenough_jax.errors import InputError
from justenough_jax.naive_bayes import counting, posterior
from justenough_jax.naive_bayes.counting import Labels, RowWeights, class_sizes, class_sums
from justenough_jax.tally import Tally

PerFeature = Float[Array, "classes features"]


class Statistics(NamedTuple):
    """Each class's rows and, for each feature, n, the mean and M₂ = Σ (x − mean)².

    Σx² is not kept, because Σx² / n − mean² cancels when the mean is large.
    """

    sizes: Tally
    n: Tally
    mean: PerFeature
    m2: PerFeature


class Gaussian(NamedTuple):
    """log P(c), each class's μ and σ², and which features varied at all in training."""

    log_prior: Float[Array, " classes"]
    mean: PerFeature
    variance: PerFeature
    varies: Bool[Array, " features"]


def statistics(
    x: Real[ArrayLike, "rows features"], labels: Labels, classes: int, weights: RowWeights = None
) -> Statistics:
    """Summarise each class, leaving out NaNs."""
    x, labels = as_real(x), jnp.asarray(labels)
    if checks.is_known(x) and jnp.isinf(x).any():
        raise InputError("A feature must not be infinite. Use NaN for a missing value.")
    known = ~jnp.isnan(x)

    def sums(terms: Array) -> PerFeature:
        return class_sums(jnp.where(known, terms, 0), labels, classes, weights).value

    n = class_sums(known, labels, classes, weights)
    x = jnp.where(known, x, 0)
    mean = _ratio(sums(x), n.value)
    mean += _ratio(sums(x - mean[labels]), n.value)  # now a constant's mean is that very constant
    return Statistics(class_sizes(labels, classes, weights), n, mean, sums((x - mean[labels]) ** 2))


def merge(a: Statistics, b: Statistics) -> Statistics:
    """The statistics of two batches together, by the formula of Chan, Golub and LeVeque."""
    chex.assert_trees_all_equal_shapes(a, b)
    n = tally.add(a.n, b.n)
    gap, share_of_b = b.mean - a.mean, _ratio(b.n.value, n.value)
    return Statistics(
        sizes=tally.add(a.sizes, b.sizes),
        n=n,
        mean=a.mean + gap * share_of_b,
        m2=a.m2 + b.m2 + gap**2 * a.n.value * share_of_b,
    )


def fit(seen: Statistics, var_smoothing: ArrayLike = 1e-9) -> Gaussian:
    """σ² = M₂ / n, plus `var_smoothing` times that feature's own variance over all classes.

    One floor for all features would let a feature with large units drown the others. A class in
    which a feature was never observed borrows the feature's overall distribution.
    """
    checks.within("var_smoothing", var_smoothing, 0)
    n, observed = seen.n.value, seen.n.value > 0
    share = _ratio(n, n.sum(axis=0, keepdims=True))
    origin = jnp.take_along_axis(seen.mean, n.argmax(axis=0, keepdims=True), axis=0)
    overall_mean = origin + (share * (seen.mean - origin)).sum(axis=0, keepdims=True)
    within = _ratio(seen.m2, n)
    overall = (share * (within + (seen.mean - overall_mean) ** 2)).sum(axis=0, keepdims=True)

    floor = jnp.maximum(var_smoothing, jnp.finfo(overall.dtype).eps ** 2) * overall
    variance = jnp.where(observed, within, overall) + floor
    varies = (variance > 0).all(axis=0)
    return Gaussian(
        log_prior=counting.log_shares(seen.sizes.value),
        mean=jnp.where(observed, seen.mean, overall_mean),
        variance=jnp.where(varies[None, :], variance, 1),
        varies=varies,
    )


def evidence(model: Gaussian, x: Real[ArrayLike, " features"]) -> PerFeature:
    """The log *density* −(x − μ)² / 2σ² − ½ log 2πσ². A constant or missing feature gives 0."""
    x = as_real(x)
    chex.assert_shape(x, model.varies.shape)
    usable = (model.varies & ~jnp.isnan(x))[None, :]
    z = jnp.where(usable, x[None, :] - model.mean, 0) / jnp.sqrt(model.variance)
    return jnp.where(usable, -(z**2 + jnp.log(2 * jnp.pi * model.variance)) / 2, 0)


def log_posterior(model: Gaussian, x: Real[ArrayLike, " features"]) -> Float[Array, " classes"]:
    """log P(c | x) for one row."""
    return posterior.from_evidence(model.log_prior, evidence(model, x))


def _ratio(total: Array, n: Array) -> Array:
    """total / n, and 0 where nothing was counted."""
    return total / jnp.where(n == 0, 1, n)
