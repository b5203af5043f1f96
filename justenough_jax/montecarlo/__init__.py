"""The Monte Carlo engine: one trial, written for one key, is run many times with `vmap`.

Read `averaging` first. Trial i always gets the same key, which below 2³² is
`fold_in(key, i)`. So its outcome does not depend on how the trials are cut into chunks, and a
longer run begins as a shorter one does.

>>> import jax
>>> from justenough_jax import sampling
>>> def toss(key, bias):
...     return sampling.bernoulli(key, bias)
>>> heads = estimate(toss, jax.random.key(0), 10_000, 0.25)
>>> print(abs(heads.mean - 0.25) < 4 * heads.standard_error)
True
"""

from justenough_jax.montecarlo.averaging import Estimate, Trial, average, plain_estimate
from justenough_jax.montecarlo.estimation import (
    Stopped,
    estimate,
    estimate_function,
    estimate_until,
    outcomes,
)
from justenough_jax.montecarlo.order_statistics import Quantiles, quantiles
from justenough_jax.montecarlo.subset import tail_probability

__all__ = [
    "Estimate",
    "Quantiles",
    "Stopped",
    "Trial",
    "average",
    "estimate",
    "estimate_function",
    "estimate_until",
    "outcomes",
    "plain_estimate",
    "quantiles",
    "tail_probability",
]
