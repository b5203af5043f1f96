"""Choose the precision of the check, and measure how much rounding may excuse."""

import math
from collections.abc import Callable

import numpy as np

from justenough_jax.gradcheck.differences import loss_noise, size_of
from justenough_jax.gradcheck.problem import EPS32, EPS64, Point, Problem

TRIALS = 3
MARGIN = 8


def widest(given: Problem, rng: np.random.Generator) -> tuple[Problem, str]:
    """The problem in float64 if it is still the same problem there. If not, why not."""
    if given.eps == EPS64:
        return given, ""
    wide = Problem(given.user_loss, given.params, given.args, widened=True)
    try:
        if given.inspection and not wide.inspection:
            return given, "it cannot be traced in float64 (is a scan's carry fixed at float32?)"
        value = wide.loss({})
    except Exception as error:  # the user's code may refuse float64 in any way it likes
        return given, f"it raises {type(error).__name__} in float64"
    if wide.eps > EPS64:
        return given, "it casts to a narrower type inside"
    if given.inspection and wide.inspection and given.inspection.draws != wide.inspection.draws:
        return given, "its random draws change in float64 (give them a dtype)"
    gap = abs(value - given.loss({}))
    if not gap <= 100 * given.eps * max(abs(value), 0.1) and not gap <= 100 * loss_noise(
        given, rng
    ):
        return given, "its value changes in float64"
    return wide, ""


def rounding_allowance(
    gradient: Callable[..., Point], point: Point, centre: Point, eps: float, seed: int
) -> list[float]:
    """For each leaf, the norm of the error that rounding alone could put into this gradient.

    The inputs are shaken in their last float32 bits, both ways. The odd part of the response shows
    how much inputs of precision `eps` leave open. The even part is the gradient's own noise.
    """
    shake = 2 * max(eps, EPS32)
    trials = []
    for trial in range(TRIALS):
        sides = []
        for sign in (1, -1):
            rng = np.random.default_rng([seed, trial])

            def jitter(
                vector: np.ndarray, rng: np.random.Generator = rng, sign: int = sign
            ) -> np.ndarray:
                return vector * (1 + sign * shake * rng.uniform(-1, 1, vector.shape))

            sides.append(gradient([jitter(vector) for vector in point], jitter))
        odd = [size_of(up - down) for up, down in zip(*sides, strict=True)]
        even = [size_of(up + down - 2 * mid) for up, down, mid in zip(*sides, centre, strict=True)]
        trials.append(np.array(odd) * eps / shake + even)
    responses = np.nan_to_num(trials, nan=0, posinf=0)
    # A kink that is crossed once should not count, but in a tiny leaf noise can vanish by luck.
    return [
        MARGIN * float(np.median(each) if len(leaf) > 16 else each.max())
        for leaf, each in zip(point, responses.T, strict=True)
    ]


def relative_floor(eps: float) -> float:
    """Always allowed. Even float64 code has constants that were typed, or stored, as float32."""
    return 3e-7 if eps < EPS32 else min(80 * eps, 4 * eps + 1e-5)


def name_of(eps: float) -> str:
    """The float type with this rounding."""
    return {52: "float64", 23: "float32", 10: "float16", 7: "bfloat16"}.get(
        round(-math.log2(eps)), "low precision"
    )
