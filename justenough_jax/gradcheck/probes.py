"""Which directions to take differences along, and what they say of a gradient.

A small leaf is probed entry by entry. In a large one, a direction of random signs feels every entry
at once: an error of norm e shifts its slope by about e.
"""

from typing import NamedTuple

import numpy as np

from justenough_jax.gradcheck.differences import Differences, Slope, random_signs, size_of
from justenough_jax.gradcheck.inputs import Vector

SMALL_LEAF = 12  # entries
RANDOM_DIRECTIONS = 4
SAMPLED_ENTRIES = 2
SAFETY = 4  # times a slope's estimated error, which is no strict bound
REACH = 3.0  # of a random direction, in standard deviations
FEW = 2  # entries or directions, when the budget is short
COARSE = 1e-3  # with a resolution worse than this, a few directions could miss a 5% error
MORE_DIRECTIONS = 12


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
    """One leaf's probes. The first `spanning` are its entries if `complete`, and else random."""

    probes: list[Probe]
    spanning: int
    complete: bool
    kinked: bool

    @property
    def slopes(self) -> Vector:
        return np.array([probe.slope.value for probe in self.probes[: self.spanning]])

    @property
    def noise(self) -> float:
        """The norm of the smallest error that the slopes' own errors would not hide."""
        errors = [probe.slope.error for probe in self.probes[: self.spanning]]
        return SAFETY * (size_of(np.array(errors)) if self.complete else float(np.median(errors)))

    def uncertainty(self, tolerance: float) -> float:
        """The same, when this much is excused as well."""
        return self.noise + self.probes[0].reach * tolerance

    def project(self, gradient: Vector) -> Vector:
        """What this gradient says the `slopes` are."""
        return np.array([gradient @ probe.direction for probe in self.probes[: self.spanning]])

    def rejects(self, gradient: Vector, tolerance: float) -> bool:
        if self.complete and size_of(gradient - self.slopes) > self.uncertainty(tolerance):
            return True
        return any(probe.rejects(gradient, tolerance) for probe in self.probes)


def probe_leaf(
    differences: Differences,
    suspects: list[Vector],
    tolerance: float,
    rng: np.random.Generator,
    is_frugal: bool,
) -> Probes:
    """Probe a leaf. `suspects` are the gradient under test and, if there is one, autodiff's."""
    size = len(suspects[0])

    def along(direction: Vector, reach: float) -> Probe:
        probe = Probe(direction, differences.slope(direction), reach)
        if any(probe.rejects(suspect, tolerance) for suspect in suspects):
            return probe._replace(slope=differences.confirmed(direction, probe.slope))
        return probe

    def at_random(count: int) -> list[Probe]:
        return [along(random_signs(rng, size), REACH) for _ in range(count)]

    complete, aimed = size <= (2 * FEW if is_frugal else SMALL_LEAF), []
    if complete:
        spanning = [along(entry, 1) for entry in np.eye(size)]
    else:
        spanning = at_random(FEW if is_frugal else RANDOM_DIRECTIONS)
        so_far = Probes(spanning, len(spanning), complete, kinked=False)
        if so_far.uncertainty(tolerance) > COARSE * size_of(suspects[0]) > 0:
            spanning = spanning + at_random(MORE_DIRECTIONS)
        dispute = suspects[0] - suspects[-1]
        entries = {int(np.abs(dispute).argmax()), *rng.choice(size, SAMPLED_ENTRIES).tolist()}
        aimed = [] if is_frugal else [along(np.eye(1, size, i)[0], 1) for i in sorted(entries)]
        # Along the gradient itself a wrong factor shows most, and along a dispute, who is right.
        for vector in (suspects[0], dispute):
            if size_of(vector) > tolerance:
                direction = vector / np.abs(vector).max()
                aimed.append(along(direction, size_of(direction)))

    kinked = any(
        slope.corner > reach * tolerance and differences.has_kink(direction, slope)
        for direction, slope, reach in spanning + aimed
    )
    return Probes(spanning + aimed, len(spanning), complete, kinked)


def locate(differences: Differences, probe: Probe, gradient: Vector) -> tuple[int, Vector]:
    """A wrong entry, and the direction along it: halve the probe's, keeping the worse half."""
    entries, miss = np.flatnonzero(probe.direction), probe.miss(gradient)
    while len(entries) > 1:
        (left, right), half = np.array_split(entries, 2), np.zeros(len(gradient))
        half[left] = probe.direction[left]
        first = float(gradient @ half) - differences.slope(half).value
        entries, miss = (left, first) if abs(first) >= abs(miss - first) else (right, miss - first)
    return int(entries[0]), np.eye(1, len(gradient), entries[0])[0]
