"""Choose the precision of the check, and measure how much rounding may excuse."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax import devices
from justenough_jax.gradcheck.differences import loss_noise, size_of
from justenough_jax.gradcheck.inputs import EPS32, Point, as_vector
from justenough_jax.gradcheck.program import Loss, Program

Gradient = Callable[..., Point]
TRIALS = 3
SAME_VALUE = 100  # roundings, within which two runs have computed the same thing
LEAST_LOSS = 0.1  # a loss that is smaller may be the difference of terms of this size
MARGIN = 8  # over the rounding that was measured
HALF_MARGIN = 1.5  # half precision has no digits to spare
CONSTANTS = 2.5 * EPS32  # even in float64 code, some were typed or stored as float32
LONG_SUMS = 80 * EPS32  # their rounding is much the same however the inputs are shaken


def widest(given: Program, may_rerun: bool = True) -> tuple[Program, bool]:
    """The program in float64 if it can be, and whether that is sure to take the same steps."""
    if given.eps < EPS32:
        return given, True
    same_steps = given.reinterpreted() if given.traced else given
    if same_steps.wide and not (same_steps.traced and _runs(same_steps)):
        same_steps = given
    if same_steps.eps < EPS32 or not may_rerun:
        return same_steps, True
    rerun = given.rerun()
    if _runs(rerun) and rerun.eps < same_steps.eps:
        return rerun, False
    return same_steps, True


def widest_loss(given: Program, rng: np.random.Generator) -> Loss:
    """A rerun must give the same value, or it is another loss."""
    point, (wide, is_same) = given.inputs.point, widest(given)
    loss = Loss(wide, point)
    if is_same:
        return loss
    narrow = Loss(given, point)
    gap = abs(loss({}) - narrow({}))
    rounding = given.eps * max(abs(narrow({})), LEAST_LOSS)
    if gap <= SAME_VALUE * rounding or gap <= SAME_VALUE * loss_noise(narrow, rng):
        return loss
    return narrow


def _runs(program: Program) -> bool:
    try:
        outputs = jax.tree.leaves(program(program.inputs.point))
    except Exception:  # the user's code may refuse float64 in any way it likes
        return False
    return all(np.isfinite(as_vector(leaf)).all() for leaf in outputs)


class Allowance(NamedTuple):
    """The error that rounding alone could put into each leaf of a gradient, and into each entry."""

    norms: np.ndarray
    entries: Point

    def plus(self, other: "Allowance") -> "Allowance":
        return Allowance(self.norms + other.norms, list(map(np.add, self.entries, other.entries)))


def rounding_allowance(
    gradient: Gradient,
    point: Point,
    centre: Point,
    eps: float,
    seed: int,
    trials: int = TRIALS,
    shake: float = 0,
) -> Allowance:
    """The inputs are shaken both ways, by default in the last bits of `eps` or of float32.

    The odd part of the gradient's response shows how much inputs of precision `eps` leave open.
    The even part is its own noise.
    """
    shake, margin = shake or 2 * max(eps, EPS32), MARGIN if eps <= EPS32 else HALF_MARGIN

    def shaken(trial: int, sign: int) -> Point:
        rng = np.random.default_rng([seed, trial])

        def jitter(vector: np.ndarray) -> np.ndarray:
            return vector * (1 + sign * shake * rng.uniform(-1, 1, vector.shape))

        return gradient(list(map(jitter, point)), jitter)

    norms, entries = np.zeros((trials, len(point))), list(map(np.zeros_like, point))
    for trial in range(trials):
        sides = zip(shaken(trial, 1), shaken(trial, -1), centre, strict=True)
        for leaf, (up, down, middle) in enumerate(sides):
            odd, even = (up - down) * (min(eps, EPS32) / shake), up + down - 2 * middle
            norms[trial, leaf] = size_of(odd) + size_of(even)
            entries[leaf] = np.fmax(entries[leaf], margin * (np.abs(odd) + np.abs(even)))
    norms = margin * np.nan_to_num(norms, nan=0, posinf=0)
    return Allowance(np.median(norms, axis=0), entries)  # a kink crossed once should not count


def relative_floor(eps: float) -> float:
    """The rounding that shaking the inputs does not show, as a share of a leaf's norm."""
    return CONSTANTS if eps < EPS32 else HALF_MARGIN * eps + LONG_SUMS


def name_of(eps: float) -> str:
    """The float type with this rounding."""
    types = jnp.bfloat16, jnp.float16, jnp.float32, jnp.float64
    return next((x.dtype.name for x in types if devices.epsilon(x) == eps), "low precision")
