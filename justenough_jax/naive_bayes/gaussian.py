"""Within a class, each feature is normal: the posterior is the prior times densities, rescaled."""

from typing import Any, NamedTuple

import chex
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from justenough_jax._support import checks, summation
from justenough_jax._support.summation import Sum, total
from justenough_jax.devices import as_real, namespace
from justenough_jax.naive_bayes import counting, posterior
from justenough_jax.naive_bayes.counting import Labels, RowWeights, per_class

PerFeature = Float[Array, "classes features"]


class Statistics(NamedTuple):
    """Each class's rows and, for each feature, n, the mean and M₂ = Σ (x − mean)².

    Σx² is not kept, because Σx² / n − mean² cancels when the mean is large.
    """

    sizes: Sum
    n: Sum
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
    is_infinite = abs(checks.array(x)) == jnp.inf
    message = "A feature must not be infinite. Use NaN for a missing value."
    valid = checks.require(~is_infinite.any(), message)
    return per_class(_moments, as_real(x), labels, classes, weights, valid)


def _moments(x: Array, w: Array) -> Statistics:
    counted = ~jnp.isnan(x)
    x, n = jnp.where(counted, x, 0), total(counted, w)

    def deviations(centre: Array) -> Array:
        return jnp.where(counted, x - centre[None, :], 0)

    mean = _ratio(total(x, w).value, n.value)
    mean += _ratio(total(deviations(mean), w).value, n.value)  # so a constant's mean is itself
    m2 = total(w[:, None] * deviations(mean) * deviations(mean)).value
    return Statistics(total(w), n, mean, m2)


def merge(a: Statistics, b: Statistics) -> Statistics:
    """The statistics of two batches together, by the formula of Chan, Golub and LeVeque."""
    chex.assert_equal_shape([a.mean, b.mean])
    n = summation.add(a.n, b.n)
    gap, share_of_b = b.mean - a.mean, _ratio(b.n.value, n.value)
    return Statistics(
        sizes=summation.add(a.sizes, b.sizes),
        n=n,
        mean=a.mean + gap * share_of_b,
        m2=a.m2 + b.m2 + gap**2 * a.n.value * share_of_b,
    )


def fit(
    seen: Statistics, var_smoothing: ArrayLike = 1e-9, widen_constants: bool = True
) -> Gaussian:
    """σ² = M₂ / n, plus `var_smoothing` times that feature's own variance over all classes.

    One floor for all features would let a feature with large units drown the others. A class in
    which a feature was never observed borrows the feature's overall distribution. One in which it
    was constant would rule out any other value for good: `widen_constants` gives that the overall
    variance / (n + 1), as if one more row had differed by the usual amount.
    """
    xp = namespace(seen.n.value, seen.mean, seen.m2, var_smoothing)
    valid = checks.within("var_smoothing", var_smoothing, 0)
    n, observed = seen.n.value, seen.n.value > 0
    share = _ratio(n, n.sum(axis=0, keepdims=True))
    origin = xp.take_along_axis(seen.mean, n.argmax(axis=0, keepdims=True), axis=0)
    overall_mean = origin + (share * (seen.mean - origin)).sum(axis=0, keepdims=True)
    within = _ratio(seen.m2, n)
    overall = (share * (within + (seen.mean - overall_mean) ** 2)).sum(axis=0, keepdims=True)

    least = jnp.finfo(overall.dtype).eps ** 2
    floor = xp.maximum(valid * xp.asarray(var_smoothing, float), least) * overall
    is_borrowed = within == 0 if widen_constants else ~observed
    variance = xp.where(is_borrowed, overall / (n + 1), within) + floor
    varies = (variance != 0).all(axis=0)
    return Gaussian(
        log_prior=counting.log_frequencies(seen.sizes.value),
        mean=xp.where(observed, seen.mean, overall_mean),
        variance=xp.where(varies[None, :], variance, 1),
        varies=varies,
    )


def log_likelihoods(model: Gaussian, x: Real[ArrayLike, " features"]) -> PerFeature:
    """The log *density* −(x − μ)² / 2σ² − ½ log 2πσ². A constant or missing feature gives 0."""
    x = as_real(x)
    chex.assert_shape(x, model.varies.shape)
    return log_densities(model, x[None])[0]


def log_densities(model: Gaussian, rows: Any) -> Any:
    """`log_likelihoods` of each of many rows, in NumPy for NumPy's arrays."""
    xp, x, variance = namespace(rows, *model), rows[:, None, :], model.variance[None]
    usable = model.varies[None, None] & ~xp.isnan(x)
    z = xp.where(usable, x - model.mean[None], 0) / xp.sqrt(variance)
    return xp.where(usable, -(z**2 + xp.log(2 * jnp.pi * variance)) / 2, 0)


def log_posterior(model: Gaussian, x: Real[ArrayLike, " features"]) -> Float[Array, " classes"]:
    """log P(c | x) for one row."""
    return posterior.log_posterior(model.log_prior, log_likelihoods(model, x))


def log_evidence(model: Gaussian, x: Real[ArrayLike, " features"]) -> Float[Array, ""]:
    """The log density of one row, over the features that are known and varied in training."""
    return posterior.log_evidence(model.log_prior, log_likelihoods(model, x))


def _ratio(amount: Array, n: Array) -> Array:
    """amount / n, and 0 where nothing was counted."""
    return amount / namespace(n).where(n == 0, 1, n)
