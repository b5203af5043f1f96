"""Which directions to take differences along, and what they say of a gradient.

A small leaf is probed entry by entry. In a large one, a direction of random signs feels every entry
at once: an error of norm e shifts its slope by about e.
"""

from typing import NamedTuple

import numpy as np

from justenough_jax.gradcheck.differences import Differences, Slope, size_of
from justenough_jax.gradcheck.problem import Vector

SMALL_LEAF = 12
RANDOM_DIRECTIONS = 4
SAMPLED_ENTRIES = 2
SAFETY = 4


class Probe(NamedTuple):
    """A slope along a direction. Noise of norm 1 in a gradient may shift its slope by `reach`."""

    direction: Vector
    slope: Slope
    reach: float

    def miss(self, gradient: Vector) -> float:
        return float(gradient @ self.direction) - self.slope.value

    def rejects(self, gradient: Vector, tolerance: float) -> bool:
        return abs(self.miss(gradient)) > SAFETY * self.slope.error + self.reach * tolerance


class Probes(NamedTuple):
    """One leaf's probes. The first `spanning` are its entries, or else random directions."""

    probes: list[Probe]
    spanning: int
    kinked: bool

    @property
    def complete(self) -> bool:
        return len(self.probes[0].direction) <= SMALL_LEAF

    @property
    def slopes(self) -> Vector:
        return np.array([probe.slope.value for probe in self.probes[: self.spanning]])

    @property
    def uncertainty(self) -> float:
        """The norm of the smallest error that the probes would be likely to see."""
        errors = [probe.slope.error for probe in self.probes[: self.spanning]]
        return SAFETY * float(max(errors) if self.complete else np.median(errors))

    def project(self, gradient: Vector) -> Vector:
        """What this gradient says the `slopes` are."""
        return np.array([gradient @ probe.direction for probe in self.probes[: self.spanning]])

    def rejects(self, gradient: Vector, tolerance: float) -> bool:
        return any(probe.rejects(gradient, tolerance) for probe in self.probes)


def probe_leaf(
    differences: Differences, suspects: list[Vector], tolerance: float, rng: np.random.Generator
) -> Probes:
    """Probe a leaf. `suspects` are the gradient under test and, if there is one, autodiff's."""
    size = len(suspects[0])
    if size <= SMALL_LEAF:
        plan, spanning = [(entry, 1.0) for entry in np.eye(size)], size
    else:
        plan = [(random_signs(rng, size), 3.0) for _ in range(RANDOM_DIRECTIONS)]
        spanning, dispute = RANDOM_DIRECTIONS, suspects[0] - suspects[-1]
        entries = {int(np.abs(dispute).argmax()), *rng.choice(size, SAMPLED_ENTRIES).tolist()}
        plan += [(np.eye(1, size, entry)[0], 1.0) for entry in sorted(entries)]
        # Along the gradient itself a wrong factor shows most, and along a dispute, who is right.
        for vector in (suspects[0], dispute):
            if size_of(vector) > tolerance:
                direction = vector / np.abs(vector).max()
                plan.append((direction, size_of(direction)))

    probes, kinked = [], False
    for direction, reach in plan:
        probe = Probe(direction, differences.slope(direction), reach)
        if any(probe.rejects(suspect, tolerance) for suspect in suspects):
            probe = probe._replace(slope=differences.confirmed(direction, probe.slope))
        if not kinked and probe.slope.corner > reach * tolerance:
            kinked = differences.has_kink(direction, probe.slope)
        probes.append(probe)
    return Probes(probes, spanning, kinked)


def locate(differences: Differences, found: Probes, gradient: Vector) -> tuple[int, float]:
    """A wrong entry and its true slope: halve the worst direction, keeping the worse half."""
    worst = max(found.probes[: found.spanning], key=lambda probe: abs(probe.miss(gradient)))
    start, stop, miss = 0, len(gradient), worst.miss(gradient)
    while stop - start > 1:
        middle, half = (start + stop) // 2, np.zeros(len(gradient))
        half[start:middle] = worst.direction[start:middle]
        first = float(gradient @ half) - differences.slope(half).value
        if abs(first) >= abs(miss - first):
            stop, miss = middle, first
        else:
            start, miss = middle, miss - first
    return start, differences.slope(np.eye(1, len(gradient), start)[0]).value


def random_signs(rng: np.random.Generator, size: int) -> Vector:
    return rng.integers(0, 2, size, np.int8) * 2.0 - 1
