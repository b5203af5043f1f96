"""Recognise a loss that is only as exact as the solver inside it.

An implicit gradient is that of the true solution, and differences follow the iteration that was
cut short. Such a loss jumps, by about the solver's tolerance, wherever one more step is taken. The
slope of the error left after n steps is about n times that error, which the rules below allow.
"""

import math
from collections.abc import Callable

import numpy as np

from justenough_jax.gradcheck import precision
from justenough_jax.gradcheck.differences import PLAINLY, loss_noise, nudged
from justenough_jax.gradcheck.findings import Leaf
from justenough_jax.gradcheck.judgement import COARSEST
from justenough_jax.gradcheck.references import References

USUAL_STEPS = 300
MOST_STEPS = 1000
UNMEASURED = 3e-6  # what is supposed of a `while` loop, if no larger jump is found
POINTS = 41
ORDER = 8  # of the differences, which must flatten a curve far below a solver's tolerance
ZOOMS = 5
SAME_JUMP = 0.1  # how much its measured size may change with a zoom
LARGEST = 0.01  # share of the loss's range that a jump may be, and of a gradient that it excuses
SHRUNK = 0.3, 0.01  # towards zero, a solver is sure to need fewer steps
AWAY = 0.3  # of each entry


def inexactness(references: References, leaves: list[Leaf]) -> float:
    """The loss's jumps as a share of its range, or 0. It looks only if that could matter."""
    inspections = references.given_loss.inspection, references.given_grad.inspection
    supposed = UNMEASURED * any(each and each.has_solver for each in inspections)
    errors = [leaf.relative_error for leaf in leaves if leaf.verdict == "fail"]
    is_near = not inspections[0] and any(error < 2 * COARSEST for error in errors)
    if not (is_near or (errors and supposed)):
        return 0
    references.options.say("looking for a solver's tolerance")
    loss, rng = references.loss, np.random.default_rng(references.options.seed)
    least = PLAINLY**2 * loss_noise(loss, rng)

    def towards(end: list) -> Callable[[float], float]:
        line = list(enumerate(zip(loss.point, end, strict=True)))
        return lambda t: loss({i: start + t * (stop - start) for i, (start, stop) in line})

    shrunk = [towards([share * leaf for leaf in loss.point]) for share in SHRUNK]
    away = [towards(nudged(loss.point, AWAY, rng)) for _ in range(precision.TRIALS)]
    ends = np.array([line(1) for line in shrunk + away]) - loss({})
    extent = np.abs(ends[np.isfinite(ends)]).max(initial=0)
    jumps = (_jump(line, least) for line in [*shrunk, away[0]])
    return max(supposed, next((x / extent for x in jumps if 0 < x < LARGEST * extent), 0))


def excused(inexactness: float) -> float:
    """The relative error that passes. It is never so much that one of 5% would."""
    return min(USUAL_STEPS * inexactness, LARGEST)


def in_doubt(leaf: Leaf, inexactness: float) -> Leaf:
    """An error that a slow solver might make is no failure, though it is no pass either."""
    if leaf.verdict != "fail" or not leaf.relative_error < min(MOST_STEPS * inexactness, COARSEST):
        return leaf
    cause = "off by as much as the loss's solver could be: tighten its tolerance, or give rtol"
    return leaf._replace(verdict="inconclusive", cause=cause)


def _jump(f: Callable[[float], float], least: float) -> float:
    """Zoom in on the roughest place in [0, 1]. A curve or a kink fades, and a jump does not."""
    low, high, last = 0.0, 1.0, math.inf
    for _ in range(ZOOMS):
        places = np.linspace(low, high, POINTS)
        values = np.array([f(t) for t in places.tolist()])
        roughness = np.abs(np.diff(values, n=ORDER)) / math.comb(ORDER - 1, ORDER // 2)
        worst = int(roughness.argmax())
        if not least < roughness[worst] < math.inf:
            return 0
        if abs(roughness[worst] / last - 1) < SAME_JUMP:
            return roughness[worst]
        low, high, last = places[worst], places[worst + ORDER], roughness[worst]
    return 0
