"""One leaf's verdict, from the gradient and its two references: autodiff, and the differences."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from justenough_jax.gradcheck import diagnosis, probes
from justenough_jax.gradcheck.differences import Differences, random_signs, scale_of, size_of
from justenough_jax.gradcheck.findings import Entry, Leaf, Verdict
from justenough_jax.gradcheck.inputs import EPS32, Vector
from justenough_jax.gradcheck.probes import Probes

COARSEST = 0.04  # the worst resolution that can pass, so that a 5% error is seen with room to spare
NEGLIGIBLE = 1e-9  # of the loss: what a zero gradient may move it by, over a leaf's whole scale
NEARLY_ALL = 0.9  # of a gradient's norm
TAYLOR_STEPS = 8
LONGEST_TAYLOR_STEP = 0.1
KINK = "on a kink, where the loss has no gradient"
NOISY = "rounding could hide a 5% error here"
NAMES = {  # of what is checked, and of its reference
    "gradient": ("the gradient", "autodiff"),
    "forward": ("forward mode", "reverse mode"),
    "reverse": ("reverse mode", ""),
}


@dataclass(frozen=True)
class Evidence:
    """All that is known of one leaf.

    `tolerance` is the norm of the error that rounding excuses. `size_nearby` is the norm of the
    gradient a little way off, which gives a scale where it is zero here. `overrides` are the loss's
    `custom_vjp`s and the like: with any of those, autodiff is no more to be trusted than the user.
    Nor is it when the `subject` is one of its own modes.
    """

    path: str
    subject: str
    gradient: Vector
    autodiff: Vector | None
    tolerance: float
    rtol: float
    size_nearby: float
    overrides: frozenset[str]
    differences: Differences
    probes: Probes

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
        return self.autodiff_stands and self.subject == "gradient" and not self.overrides

    @property
    def uncertainty(self) -> float:
        """The norm of the smallest error that a reference that we can trust would see."""
        return self.tolerance if self.autodiff_trusted else self.probes.uncertainty(self.tolerance)

    @cached_property
    def size(self) -> float:
        """The norm of the true gradient, as far as it is known."""
        if self.autodiff is not None and self.autodiff_stands:
            return size_of(self.autodiff)
        return size_of(self.gradient)

    @property
    def is_zero(self) -> bool:
        return self.size <= self.tolerance


def judge(seen: Evidence, rng: np.random.Generator, with_taylor: bool) -> Leaf:
    """The verdict, the figures behind it, and the likely cause if it is not a pass."""
    verdict, cause = _verdict(seen)
    resolution = math.nan if seen.is_zero else seen.uncertainty / seen.size
    leaf = Leaf(seen.path, verdict, cause, _agreement(seen), resolution=resolution)
    leaf = leaf._replace(taylor=_taylor(seen, rng) if with_taylor else ())
    is_settled = seen.autodiff_stands or (seen.autodiff is None and verdict == "pass")
    leaf = leaf._replace(doubts_autodiff=verdict == "inconclusive" or not is_settled)
    diagnose = verdict != "pass" and not cause
    is_itself = seen.subject == "reverse" and not seen.probes.kinked
    if seen.autodiff is not None and seen.autodiff_stands and not is_itself:
        leaf = _against_full(seen, leaf, seen.autodiff, seen.tolerance, diagnose)
    else:
        leaf = _against_differences(seen, leaf, diagnose)
    if seen.is_zero and verdict == "pass":
        is_measured = seen.autodiff_trusted and not (seen.size or seen.gradient.any())
        bound = "" if is_measured else f"anything below {seen.size + seen.uncertainty:.0e}"
        return leaf._replace(relative_error=math.nan, cosine=math.nan, unchecked=bound)
    return leaf


def _verdict(seen: Evidence) -> tuple[Verdict, str]:
    """The differences decide wherever they can. Autodiff settles what is too fine for them."""
    in_float64 = seen.differences.loss.eps < EPS32
    if seen.gradient_refuted:
        return "fail", ""
    if seen.probes.kinked:
        return "inconclusive", KINK
    if seen.autodiff_stands and not seen.matches_autodiff:
        return "fail" if seen.autodiff_trusted and _beyond_doubt(seen) else "inconclusive", ""
    if seen.is_zero:
        exactly = seen.size == 0 and (in_float64 or seen.autodiff_trusted)
        loss = seen.differences.loss
        scale = scale_of(loss.point[seen.differences.leaf])
        negligible = in_float64 * NEGLIGIBLE * abs(seen.differences.centre) / scale
        sure = exactly or seen.uncertainty <= max(COARSEST * seen.size_nearby, negligible)
    else:
        sure = seen.uncertainty <= (COARSEST + probes.REACH * seen.rtol) * seen.size
    return ("pass", "") if sure else ("inconclusive", NOISY)


def _beyond_doubt(seen: Evidence) -> bool:
    """Beneath the loss's noise autodiff may be off too: it takes σ′ from a σ that rounds to 1."""
    assert seen.autodiff is not None
    error = seen.gradient - seen.autodiff
    gross = size_of(error) >= NEARLY_ALL * seen.size > 0
    return gross or np.abs(error).max() > 2 * seen.differences.noise


def _agreement(seen: Evidence) -> str:
    refuted, suspects = seen.gradient_refuted, " or ".join(sorted(seen.overrides))
    hint = f" Look at the {suspects} in it." if suspects and suspects != "untraced code" else ""
    first, second = NAMES[seen.subject]
    if seen.autodiff is None or not second:
        text = f"the differences {'contradict' if refuted else 'agree with'} {first}."
        text += hint * refuted
    elif refuted and seen.matches_autodiff:
        text = f"{first} and {second} agree, but the differences contradict both.{hint}"
    elif refuted and seen.autodiff_stands:
        text = f"{second} and the differences agree with each other, and not with {first}."
    elif refuted:
        text = f"no two of {first}, {second} and the differences agree.{hint}"
    elif not seen.autodiff_stands:
        text = f"{first} and the differences agree with each other, and not with {second}.{hint}"
    elif seen.matches_autodiff:
        text = f"{first}, {second} and the differences all agree."
    else:
        text = f"{first} differs from {second}, by less than the differences can see.{hint}"
    return text[0].upper() + text[1:]


def _against_full(
    seen: Evidence, leaf: Leaf, right: Vector, uncertainty: float, diagnose: bool
) -> Leaf:
    error = seen.gradient - right
    leaf = _compared(leaf, seen.gradient, right)
    worst = int(np.abs(error).argmax())
    leaf = leaf._replace(worst=entry_at(seen, worst, right[worst]))
    if not diagnose:
        return leaf
    cause = _cause(seen, right, uncertainty)
    if cause == diagnosis.NO_PATTERN:
        cause = diagnosis.few_entries(error) or cause
    return leaf._replace(cause=cause)


def _against_differences(seen: Evidence, leaf: Leaf, diagnose: bool) -> Leaf:
    """In a large leaf only a few slopes are known, so the error and the cosine are estimates."""
    probed, uncertainty = seen.probes, seen.tolerance + seen.probes.noise
    if probed.complete:
        return _against_full(seen, leaf, probed.slopes, uncertainty, diagnose)
    leaf = _compared(leaf, probed.project(seen.gradient), probed.slopes)
    if not diagnose:
        return leaf
    furthest = max(probed.probes[: probed.spanning], key=lambda x: abs(x.miss(seen.gradient)))
    worst, along = probes.locate(seen.differences, furthest, seen.gradient)
    right = seen.differences.slope(along).value
    mended = np.where(np.arange(len(seen.gradient)) == worst, right, seen.gradient)
    cause = _cause(seen, probed.slopes, uncertainty, probed.project)
    if not probed.rejects(mended, seen.tolerance):
        cause = diagnosis.few_entries(seen.gradient - mended) or cause
    return leaf._replace(cause=cause, worst=entry_at(seen, worst, right))


def _compared(leaf: Leaf, claimed: Vector, right: Vector) -> Leaf:
    error = size_of(claimed - right) / size_of(right) if right.any() else math.inf
    return leaf._replace(relative_error=error, cosine=diagnosis.cosine(claimed, right))


def _cause(
    seen: Evidence, right: Vector, uncertainty: float, *project: diagnosis.Projection
) -> str:
    inputs, leaf = seen.differences.loss.program.inputs, seen.differences.leaf
    return diagnosis.likely_cause(inputs, leaf, seen.gradient, right, uncertainty, *project)


def entry_at(seen: Evidence, index: int, right: float) -> Entry:
    """The gradient's entry at this place in the leaf's vector, beside its right value."""
    shape = seen.differences.loss.program.inputs.shape(seen.differences.leaf)
    position = tuple(map(int, np.unravel_index(index, shape)))
    return Entry(position, float(seen.gradient[index]), float(right))


def _taylor(seen: Evidence, rng: np.random.Generator) -> tuple[tuple[float, float], ...]:
    differences = seen.differences
    scale = scale_of(differences.loss.point[differences.leaf])
    direction = scale * random_signs(rng, len(seen.gradient))
    f, slope = differences.along(direction), float(seen.gradient @ direction)
    steps = np.geomspace(
        math.sqrt(differences.loss.eps), LONGEST_TAYLOR_STEP, TAYLOR_STEPS
    ).tolist()
    return tuple((h, abs(f(h) - differences.centre - h * slope)) for h in steps)
