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

STRIDE = 4.0
MAX_STRIDES = 40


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
    direction = [size * rng.uniform(-1, 1, size.shape) for size in sizes]
    step = min(30 * loss.eps, 0.01) if loss.eps >= EPS32 else EPS32
    floor = loss.eps * abs(loss({})) / 2
    for _ in range(3):
        moves = (np.arange(1, 13) * step).tolist()
        pairs = list(enumerate(zip(loss.point, direction, strict=True)))
        values = np.array([loss({i: p + t * v for i, (p, v) in pairs}) for t in moves])
        if not np.isfinite(values).all():
            return floor
        if len(set(values)) > 6 or step > 1e-4:
            break
        step *= 30  # the loss hardly moved, so its rounding has not shown yet
    return max(floor, size_of(np.diff(values, n=6)) / math.sqrt(6 * math.comb(12, 6)))


class Differences:
    """Slopes of the loss along directions within one leaf."""

    def __init__(self, loss: Loss, leaf: int, noise: float, good_enough: float) -> None:
        self.loss, self.leaf, self.noise, self.good_enough = loss, leaf, noise, good_enough
        scale, self.centre = scale_of(loss.point[leaf]), loss({})
        self.shortest, self.longest = 4 * loss.eps * scale, 0.05 * max(scale, 1)
        self.step = max(scale * loss.eps ** (1 / 3) / 8, self.shortest)

    def along(self, direction: Vector) -> Callable[[float], float]:
        """The loss on a line through the point."""
        point = self.loss.point[self.leaf]
        return lambda t: self.loss({self.leaf: point + t * direction})

    def slope(self, direction: Vector) -> Slope:
        """The best estimate that any step gives. The next search starts from that step."""
        f = self.along(direction)
        best = self._at(f, self.step)
        best = self._longer(f, best) if best.error < 3 * best.rounding else self._shorter(f, best)
        if math.isfinite(best.error) and best.error < 100 * best.rounding:
            self.step = best.step
        return best

    def confirmed(self, direction: Vector, slope: Slope) -> Slope:
        """Widen the error to cover two more steps, in case it was small by luck."""
        others = [self._at(self.along(direction), slope.step * share) for share in (0.37, 0.61)]
        gap = max(abs(other.value - slope.value) for other in others)
        if not self.loss.program.traced:  # an unseen cast makes a staircase, flat on a short step
            long = self._at(self.along(direction), 0.03 * scale_of(self.loss.point[self.leaf]))
            if abs(long.value - slope.value) > max(long.error, abs(long.value) / 10):
                gap = max(gap, abs(long.value - slope.value))
        return slope._replace(error=max(slope.error, gap))

    def has_kink(self, direction: Vector, slope: Slope) -> bool:
        """Whether the two sides' slopes differ by the same amount however short the step."""
        if not slope.corner > 30 * slope.rounding:
            return False
        closer = self._at(self.along(direction), slope.step / STRIDE)
        return closer.corner > slope.corner / 2 and closer.corner > 10 * closer.rounding

    def _longer(self, f: Callable[[float], float], best: Slope) -> Slope:
        for _ in range(MAX_STRIDES):
            if best.error <= self.good_enough or best.step * STRIDE > self.longest:
                break
            new = self._at(f, best.step * STRIDE)
            if not (new.error < best.error and abs(new.value - best.value) <= 4 * best.error):
                break
            best = new
        return best

    def _shorter(self, f: Callable[[float], float], best: Slope) -> Slope:
        new = best
        for _ in range(MAX_STRIDES):
            drowned = math.isfinite(new.error) and new.error < 10 * new.rounding
            if best.error <= self.good_enough or drowned or new.step / STRIDE < self.shortest:
                break
            new = self._at(f, new.step / STRIDE)
            # A long step can leap over a feature and seem exact. If the two disagree, it did.
            if new.error < best.error / 2 or abs(new.value - best.value) > 4 * (
                new.error + best.error
            ):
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
