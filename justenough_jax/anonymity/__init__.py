"""How many people stand alone when N of them fall into d buckets.

A bucket is one combination of harmless-looking attributes, such as birthday and gender. A *loner*
is alone in a bucket, and so can be identified without a name.

>>> print(f"{loner_probability(750, 2190):.4f}")
0.7103

`occupancy` and `simulation` are the lecture's mathematics. `crowds`, `partition`, `pitman_yor` and
`population` are statistics of real tables and nations, worked out on the host with NumPy and SciPy.
"""

from justenough_jax.anonymity.occupancy import (
    buckets_holding,
    group_at_most,
    guess_probability,
    loner_probability,
    loners_at_most,
    loners_mean,
    loners_variance,
)
from justenough_jax.anonymity.partition import group_sizes
from justenough_jax.anonymity.simulation import simulate_buckets_holding, simulate_loners

__all__ = [
    "buckets_holding",
    "group_at_most",
    "group_sizes",
    "guess_probability",
    "loner_probability",
    "loners_at_most",
    "loners_mean",
    "loners_variance",
    "simulate_buckets_holding",
    "simulate_loners",
]
