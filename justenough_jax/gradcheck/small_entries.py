"""A leaf has passed by its norm. Are the entries right that are too small to matter to that?

The entries whose rounding makes up the tolerance are set aside, and the rest are probed again with
a tolerance of their own. That goes on until none is left, or the loss's noise drowns them.
"""

import copy
import math

import numpy as np

from justenough_jax.gradcheck import probes
from justenough_jax.gradcheck.differences import random_signs, size_of
from justenough_jax.gradcheck.findings import Leaf
from justenough_jax.gradcheck.inputs import Vector
from justenough_jax.gradcheck.judgement import COARSEST, Evidence, entry_at
from justenough_jax.gradcheck.probes import Probe


def review(
    seen: Evidence, leaf: Leaf, rounding: Vector, is_exact: bool, rng: np.random.Generator
) -> Leaf:
    """`rounding` is each entry's. Only of a gradient that `is_exact` can it be relied on."""
    gradient, differences = seen.gradient, copy.copy(seen.differences)
    is_small, tolerance = np.ones(len(gradient), bool), seen.tolerance
    while (
        is_small := is_small & (rounding < COARSEST * tolerance / math.sqrt(is_small.sum()))
    ).any():
        tolerance, size = size_of(rounding[is_small]), size_of(gradient[is_small])
        if seen.autodiff_trusted and size_of((gradient - seen.autodiff)[is_small]) <= tolerance:
            continue
        differences.good_enough = max(tolerance, COARSEST**2 * size)
        direction = is_small * random_signs(rng, len(gradient))
        probe = Probe(direction, differences.slope(direction), probes.REACH)
        if is_exact and probe.rejects(gradient, tolerance):
            index, along = probes.locate(differences, probe, gradient)
            slope = differences.confirmed(along, differences.slope(along))
            allowed = rounding[index] + COARSEST * abs(slope.value)
            if Probe(along, slope, 1).rejects(gradient, allowed):
                cause = "wrong in an entry that is far smaller than the others"
                agreement = "The differences contradict that entry."
                worst = entry_at(seen, index, slope.value)
                return leaf._replace(verdict="fail", cause=cause, agreement=agreement, worst=worst)
        if not is_exact or probes.SAFETY * probe.slope.error > COARSEST * size:
            count = np.count_nonzero(
                gradient[is_small & (COARSEST * np.abs(gradient) < seen.uncertainty)]
            )
            unseen = f"{count:,} of {len(gradient):,} entries, too small beside the others"
            return leaf._replace(unchecked=leaf.unchecked or unseen) if count else leaf
    return leaf
