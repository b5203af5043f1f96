"""Choose the precision of the check, and measure how much rounding may excuse."""

import math
from collections.abc import Callable

import jax
import numpy as np

from justenough_jax.gradcheck.differences import loss_noise, size_of
from justenough_jax.gradcheck.inputs import EPS32, Point, as_vector
from justenough_jax.gradcheck.program import Loss, Program

Gradient = Callable[..., Point]
TRIALS = 3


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
    same_draws = not given.inspection or given.inspection.draws == getattr(
        rerun.inspection, "draws", None
    )
    if same_draws and _runs(rerun) and rerun.eps < same_steps.eps:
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
    if gap <= 100 * given.eps * max(abs(narrow({})), 0.1) or gap <= 100 * loss_noise(narrow, rng):
        return loss
    return narrow


def _runs(program: Program) -> bool:
    try:
        outputs = jax.tree.leaves(program(program.inputs.point))
    except Exception:  # the user's code may refuse float64 in any way it likes
        return False
    return all(np.isfinite(as_vector(leaf)).all() for leaf in outputs)


def rounding_allowance(
    gradient: Gradient, point: Point, centre: Point, eps: float, seed: int, trials: int = TRIALS
) -> np.ndarray:
    """For each leaf, the norm of the error that rounding alone could put into this gradient.

    The inputs are shaken in their last bits, both ways. The odd part of the response shows how
    much inputs of precision `eps` leave open. The even part is the gradient's own noise.
    """
    shake = 2 * max(eps, EPS32)

    def shaken(trial: int, sign: int) -> Point:
        rng = np.random.default_rng([seed, trial])

        def jitter(vector: np.ndarray) -> np.ndarray:
            return vector * (1 + sign * shake * rng.uniform(-1, 1, vector.shape))

        return gradient(list(map(jitter, point)), jitter)

    def response(trial: int) -> list[float]:
        sides = zip(shaken(trial, 1), shaken(trial, -1), centre, strict=True)
        return [
            size_of(up - down) * min(eps, EPS32) / shake + size_of(up + down - 2 * middle)
            for up, down, middle in sides
        ]

    responses = np.nan_to_num(list(map(response, range(trials))), nan=0, posinf=0)
    margin = 8 if eps <= EPS32 else 1.5  # half precision has no digits to spare
    # A kink that is crossed once should not count, but in a tiny leaf noise can vanish by luck.
    is_large = np.array([len(leaf) > 16 for leaf in point])
    return margin * np.where(is_large, np.median(responses, axis=0), responses.max(axis=0))


def relative_floor(eps: float) -> float:
    """Always allowed, for constants: even in float64 code, some were typed or stored as float32."""
    return 3e-7 if eps < EPS32 else min(80 * eps, 1.5 * eps + 1e-5)


def name_of(eps: float) -> str:
    """The float type with this rounding."""
    return {52: "float64", 44: "float64", 23: "float32", 10: "float16", 7: "bfloat16"}.get(
        round(-math.log2(eps)), "low precision"
    )
