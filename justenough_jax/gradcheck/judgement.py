"""One leaf's verdict, from three witnesses: the gradient, autodiff and the differences."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from justenough_jax.gradcheck import diagnosis, probes
from justenough_jax.gradcheck.differences import Differences, scale_of, size_of
from justenough_jax.gradcheck.findings import Entry, Leaf, Verdict
from justenough_jax.gradcheck.probes import Probes
from justenough_jax.gradcheck.problem import EPS64, Vector

COARSEST = 0.5  # a check that could not have seen an error of this size has shown nothing
KINK = "on a kink, where the loss has no gradient"


@dataclass(frozen=True)
class Evidence:
    """All that is known of one leaf.

    `tolerance` is the norm of the error that rounding excuses. `size_nearby` is the norm of the
    gradient a little way off, which gives a scale where it is zero here. `overrides` are the loss's
    `custom_vjp`s and the like: with any of those, autodiff is no better a witness than the user.
    """

    path: str
    shape: tuple[int, ...]
    gradient: Vector
    autodiff: Vector | None
    tolerance: float
    size_nearby: float
    overrides: frozenset[str]
    differences: Differences
    probes: Probes
    batch_sizes: frozenset[int]

    @cached_property
    def matches_autodiff(self) -> bool:
        if self.autodiff is None:
            return False
        return size_of(self.gradient - self.autodiff) <= self.tolerance

    @cached_property
    def gradient_refuted(self) -> bool:
        return self.probes.rejects(self.gradient, self.tolerance)

    @cached_property
    def autodiff_stands(self) -> bool:
        if self.autodiff is None or (self.gradient_refuted and self.matches_autodiff):
            return False
        return not self.probes.rejects(self.autodiff, self.tolerance)

    @property
    def autodiff_trusted(self) -> bool:
        return self.autodiff_stands and not self.overrides

    @property
    def uncertainty(self) -> float:
        """The norm of the smallest error that a witness whom we can trust would see."""
        return self.tolerance + (0 if self.autodiff_trusted else self.probes.uncertainty)

    @cached_property
    def size(self) -> float:
        """The norm of the true gradient, as far as it is known."""
        if self.autodiff is not None and self.autodiff_stands:
            return size_of(self.autodiff)
        return size_of(self.gradient)

    @property
    def is_zero(self) -> bool:
        return self.size <= self.tolerance


def judge(seen: Evidence, rng: np.random.Generator) -> Leaf:
    """The verdict, the figures behind it, and the likely cause if it is not a pass."""
    verdict, cause = _verdict(seen)
    resolution = math.nan if seen.is_zero else seen.uncertainty / seen.size
    leaf = Leaf(seen.path, verdict, cause, _agreement(seen), resolution=resolution)
    leaf = leaf._replace(taylor=_taylor(seen, rng))
    diagnose = verdict != "pass" and not cause
    if seen.autodiff is not None and seen.autodiff_stands:
        leaf = _against_full(seen, leaf, seen.autodiff, seen.tolerance, diagnose)
    else:
        leaf = _against_differences(seen, leaf, diagnose)
    if seen.is_zero and verdict == "pass":
        return leaf._replace(relative_error=math.nan, cosine=math.nan)
    return leaf


def _verdict(seen: Evidence) -> tuple[Verdict, str]:
    """The differences decide wherever they can. Autodiff settles what is too fine for them."""
    in_float64 = seen.differences.problem.eps == EPS64
    if seen.gradient_refuted:
        may_be_noise = seen.matches_autodiff and not in_float64 and not seen.overrides
        return "inconclusive" if may_be_noise else "fail", ""
    if seen.probes.kinked:
        return "inconclusive", KINK
    if seen.autodiff_stands and not seen.matches_autodiff:
        return "fail" if seen.autodiff_trusted and _beyond_doubt(seen) else "inconclusive", ""
    if seen.is_zero:
        exactly = seen.size == 0 and (in_float64 or seen.autodiff_trusted)
        sure = exactly or seen.uncertainty <= seen.size_nearby / 20
    else:
        sure = seen.uncertainty <= COARSEST * seen.size
    return ("pass", "") if sure else ("inconclusive", "rounding could hide any error here")


def _beyond_doubt(seen: Evidence) -> bool:
    """Beneath the loss's noise autodiff may be off too: it takes σ′ from a σ that rounds to 1."""
    assert seen.autodiff is not None
    error = seen.gradient - seen.autodiff
    gross = size_of(error) >= 0.9 * seen.size > 0
    return gross or np.abs(error).max() > 2 * seen.differences.noise


def _agreement(seen: Evidence) -> str:
    gradient_refuted, autodiff_stands = seen.gradient_refuted, seen.autodiff_stands
    suspects = " or ".join(sorted(seen.overrides))
    hint = f" Look at the {suspects} in the loss." if suspects else ""
    if seen.autodiff is None:
        return (
            f"The differences {'contradict' if gradient_refuted else 'agree with'} the gradient; "
            "autodiff gives no answer."
        )
    if gradient_refuted and seen.matches_autodiff:
        return (
            "The gradient and autodiff agree with each other, but the differences contradict "
            f"both.{hint}"
        )
    if gradient_refuted and autodiff_stands:
        return "Autodiff and the differences agree with each other, and not with the gradient."
    if gradient_refuted:
        return f"No two of the gradient, autodiff and the differences agree.{hint}"
    if not autodiff_stands:
        return (
            f"The gradient and the differences agree with each other, and not with autodiff.{hint}"
        )
    if seen.matches_autodiff:
        return "The gradient, autodiff and the differences all agree."
    return f"The gradient differs from autodiff, by less than the differences can see.{hint}"


def _against_full(
    seen: Evidence, leaf: Leaf, right: Vector, uncertainty: float, diagnose: bool
) -> Leaf:
    error = seen.gradient - right
    leaf = _compared(leaf, seen.gradient, right)
    worst = int(np.abs(error).argmax())
    leaf = leaf._replace(worst=_entry(seen, worst, right[worst]))
    if not diagnose:
        return leaf
    cause = _cause(seen, right, lambda vector: vector, uncertainty)
    if cause == diagnosis.NO_PATTERN:
        cause = diagnosis.few_entries(error) or cause
    return leaf._replace(cause=cause)


def _against_differences(seen: Evidence, leaf: Leaf, diagnose: bool) -> Leaf:
    """In a large leaf only a few slopes are known, so the error and the cosine are estimates."""
    found, uncertainty = seen.probes, seen.tolerance + seen.probes.uncertainty
    if found.complete:
        return _against_full(seen, leaf, found.slopes, uncertainty, diagnose)
    leaf = _compared(leaf, found.project(seen.gradient), found.slopes)
    if not diagnose:
        return leaf
    worst, right = probes.locate(seen.differences, found, seen.gradient)
    mended = np.where(np.arange(len(seen.gradient)) == worst, right, seen.gradient)
    cause = _cause(seen, found.slopes, found.project, uncertainty)
    if not found.rejects(mended, seen.tolerance):
        cause = diagnosis.few_entries(seen.gradient - mended) or cause
    return leaf._replace(cause=cause, worst=_entry(seen, worst, right))


def _compared(leaf: Leaf, claimed: Vector, right: Vector) -> Leaf:
    error = size_of(claimed - right) / size_of(right) if right.any() else math.inf
    return leaf._replace(relative_error=error, cosine=diagnosis.cosine(claimed, right))


def _cause(seen: Evidence, right: Vector, project: diagnosis.Projection, uncertainty: float) -> str:
    parameter = seen.differences.problem.point[seen.differences.leaf]
    gradient = seen.gradient.reshape(seen.shape)
    return diagnosis.likely_cause(
        gradient, parameter, right, project, uncertainty, seen.batch_sizes
    )


def _entry(seen: Evidence, index: int, right: float) -> Entry:
    position = tuple(map(int, np.unravel_index(index, seen.shape)))
    return Entry(position, float(seen.gradient[index]), float(right))


def _taylor(seen: Evidence, rng: np.random.Generator) -> tuple[tuple[float, float], ...]:
    differences = seen.differences
    scale = scale_of(differences.problem.point[differences.leaf])
    direction = scale * probes.random_signs(rng, len(seen.gradient))
    f, slope = differences.along(direction), float(seen.gradient @ direction)
    steps = np.geomspace(math.sqrt(differences.problem.eps), 0.1, 8).tolist()
    return tuple((h, abs(f(h) - differences.centre - h * slope)) for h in steps)
