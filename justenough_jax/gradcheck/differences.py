"""Finite differences that know their own error.

A step that is too long measures curvature, and one that is too short measures rounding. So the
loss's rounding noise is measured first, and each slope then walks to the step at which the two
errors together are least.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from justenough_jax.gradcheck.inputs import EPS32, Point, Vector
from justenough_jax.gradcheck.program import Loss

STRIDE = 4.0  # from one step to the next, and how far two estimates may differ, in their errors
MAX_STRIDES = 40
FIRST_STEP = 1 / 8  # of eps^⅓, which is the textbook's step for a central difference
SHORTEST_STEP = 4  # units in the last place
LONGEST_STEP = 0.05  # of the leaf's scale, or of 1
OTHER_STEPS = 0.37, 0.61  # shares of a step, in no simple ratio to it
JUST_BESIDE = 1e-3  # of each entry: clear of a kink at the point, and of rounding in float32
PLAINLY = 10  # times as large: past what luck does to an estimate of noise
MOSTLY_ROUNDING = 3  # an error below this many times its rounding falls with a longer step

NOISE_ORDER = 6
NOISE_POINTS = 2 * NOISE_ORDER
NOISE_STRIDE = 30  # the first step, in units in the last place, and each change of it
NOISE_STEPS = 1e-4, 1e-2  # no step grows after it has passed the first, or begins past the second


class Slope(NamedTuple):
    """A directional derivative, and a bound on its error of which `rounding` is the noise's part.

    `corner` estimates the jump between the slopes on the two sides, which is 0 if f is smooth.
    """

    value: float
    error: float
    step: float
    rounding: float
    corner: float


def size_of(vector: Vector) -> float:
    """The Euclidean norm, safe from overflow and underflow."""
    largest = float(np.abs(vector).max(initial=0))
    return largest * float(np.linalg.norm(vector / largest)) if 0 < largest < math.inf else largest


def scale_of(vector: Vector) -> float:
    """A typical entry's size, or 1 if all are zero."""
    return size_of(vector) / math.sqrt(vector.size) or 1.0


def random_signs(rng: np.random.Generator, size: int) -> Vector:
    return rng.integers(0, 2, size, np.int8) * 2.0 - 1


def nudged(point: Point, share: float, rng: np.random.Generator) -> Point:
    """Each entry moved by up to this share of itself, or of its leaf's scale if it is zero."""
    sizes = (np.where(p == 0, scale_of(p), p) * rng.uniform(0.5, 1, p.shape) for p in point)
    moves = (share * size * random_signs(rng, size.size) for size in sizes)
    return list(map(np.add, point, moves))


def loss_noise(loss: Loss, rng: np.random.Generator) -> float:
    """The SD of the loss's rounding error, after Moré and Wild's ECnoise.

    Over tiny equal steps, sixth differences wipe out anything smooth and leave only the noise.
    """
    sizes = [np.where(vector == 0, scale_of(vector), np.abs(vector)) for vector in loss.point]
    line = [
        (p, size * rng.uniform(-1, 1, p.shape)) for p, size in zip(loss.point, sizes, strict=True)
    ]
    floor = loss.eps * abs(loss({})) / 2

    def values(step: float) -> list[float]:
        moves = [step * (1 + i) for i in range(NOISE_POINTS)]
        return [loss({i: p + t * v for i, (p, v) in enumerate(line)}) for t in moves]

    def roughness(values: list[float]) -> float:
        gain = (NOISE_POINTS - NOISE_ORDER) * math.comb(2 * NOISE_ORDER, NOISE_ORDER)
        noise = size_of(np.diff(values, n=NOISE_ORDER)) / math.sqrt(gain)
        return max(floor, noise) if math.isfinite(noise) else floor

    # In float64, the step is long enough to meet a cast to float32 that cannot be seen.
    step = min(NOISE_STRIDE * loss.eps, NOISE_STEPS[1]) if loss.eps >= EPS32 else EPS32
    while len(set(sampled := values(step))) <= NOISE_ORDER and step <= NOISE_STEPS[0]:
        step *= NOISE_STRIDE  # the loss hardly moved, so its rounding has not shown yet
    noise = roughness(sampled)
    if loss.eps >= EPS32 or noise <= floor * NOISE_STRIDE**2:
        return noise
    # That step may meet kinks too, as where a sort has close values. Unlike them, rounding is the
    # same over a longer step.
    is_rounding = noise / PLAINLY < roughness(values(step * NOISE_STRIDE)) < noise * PLAINLY
    return noise if is_rounding else min(noise, roughness(values(step / NOISE_STRIDE**3)))


def nearby(loss: Loss, share: float, rng: np.random.Generator) -> Point:
    """The loss's point, `nudged` by this share, or by less if that leaves the loss's domain."""
    for _ in range(MAX_STRIDES):
        point = nudged(loss.point, share, rng)
        if math.isfinite(loss(dict(enumerate(point)))):
            break
        share /= STRIDE
    return point


class Differences:
    """Slopes of the loss along directions within one leaf."""

    def __init__(self, loss: Loss, leaf: int, noise: float, good_enough: float) -> None:
        self.loss, self.leaf, self.noise, self.good_enough = loss, leaf, noise, good_enough
        scale, self.centre = scale_of(loss.point[leaf]), loss({})
        self.shortest, self.longest = SHORTEST_STEP * loss.eps * scale, LONGEST_STEP * max(scale, 1)
        self.step = max(FIRST_STEP * scale * math.cbrt(loss.eps), self.shortest)

    def along(self, direction: Vector) -> Callable[[float], float]:
        """The loss on a line through the point."""
        point = self.loss.point[self.leaf]
        return lambda t: self.loss({self.leaf: point + t * direction})

    def slope(self, direction: Vector) -> Slope:
        """The best estimate that any step gives. The next search starts from that step."""
        f = self.along(direction)
        best = self._at(f, self.step)
        is_noisy = best.error < MOSTLY_ROUNDING * best.rounding
        best = self._longer(f, best) if is_noisy else self._shorter(f, best)
        if best.error < PLAINLY**2 * best.rounding:  # or else a kink on this one line set it
            self.step = best.step
        return best

    def confirmed(self, direction: Vector, slope: Slope) -> Slope:
        """Widen the error to cover two more steps, in case it was small by luck."""
        others = [self._at(self.along(direction), slope.step * share) for share in OTHER_STEPS]
        gap = max(abs(other.value - slope.value) for other in others)
        if not self.loss.program.traced:  # an unseen cast makes a staircase, flat on a short step
            long = self._at(
                self.along(direction), LONGEST_STEP / 2 * scale_of(self.loss.point[self.leaf])
            )
            if abs(long.value - slope.value) > max(long.error, abs(long.value) / PLAINLY):
                gap = max(gap, abs(long.value - slope.value))
        return slope._replace(error=max(slope.error, gap))

    def has_kink(self, direction: Vector, slope: Slope) -> bool:
        """Whether the two sides' slopes differ by the same amount however short the step."""
        if not slope.corner > MOSTLY_ROUNDING * PLAINLY * slope.rounding:
            return False
        closer = self._at(self.along(direction), slope.step / STRIDE)
        return closer.corner > max(slope.corner / 2, PLAINLY * closer.rounding)

    def _longer(self, f: Callable[[float], float], best: Slope) -> Slope:
        for _ in range(MAX_STRIDES):
            if best.error <= self.good_enough or best.step * STRIDE > self.longest:
                break
            new = self._at(f, best.step * STRIDE)
            if not (new.error < best.error and abs(new.value - best.value) <= STRIDE * best.error):
                break
            best = new
        return best

    def _shorter(self, f: Callable[[float], float], best: Slope) -> Slope:
        new = best
        for _ in range(MAX_STRIDES):
            drowned = new.error < PLAINLY * new.rounding
            if best.error <= self.good_enough or drowned or new.step / STRIDE < self.shortest:
                break
            new = self._at(f, new.step / STRIDE)
            if new.error < best.error / 2:
                best = new
        return best

    def _at(self, f: Callable[[float], float], h: float) -> Slope:
        """Central differences over h and 2h, combined so that their h² errors cancel."""
        far_left, left, right, far_right = (f(t * h) - self.centre for t in (-2, -1, 1, 2))
        near, far = (right - left) / (2 * h), (far_right - far_left) / (4 * h)
        corner = abs(4 * (right + left) - (far_right + far_left)) / (2 * h)
        rounding = 2 * self.noise / h
        error = rounding + abs(near - far) + corner / 2
        if not math.isfinite(error):
            return Slope(0.0, math.inf, h, rounding, 0.0)
        return Slope(near + (near - far) / 3, error, h, rounding, corner)
