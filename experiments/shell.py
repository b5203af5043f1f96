"""Where is the volume of a cube that has many dimensions?

At its surface. Shorten every side by a small ε, and the cube that is left has only (1 − ε)ᵈ of the
volume, which vanishes as d grows. So nearly every random point lies in the thin shell outside it:
to be typical in all of a hundred measurements is very unusual. The shell's thickness stays ε. What
grows with d is the distance across it from corner to corner.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from justenough_jax import geometry, report
from justenough_jax.geometry import volume
from justenough_jax.report import Claim, Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    120,
    "Shell volume and distance",
    "Shaw",
    [
        Formula(
            r"\ln (1 - \epsilon)^d = d \ln(1 - \epsilon) \leq -\epsilon d",
            volume._log_inner_share,
            ["return"],
            "(1 − ε)ᵈ is the inner cube's share of the volume, in d dimensions, when each side is "
            "shorter by ε. xlog1py(a, b) is a ln(1 + b), which keeps the digits of a small "
            "b.",
        ),
        Formula(
            r"\Vert(\epsilon, \ldots, \epsilon)\Vert_p = \epsilon\, d^{1/p}",
            geometry.corner_distance,
            ["return"],
            "That is the distance between the two cubes' corners, in the p-norm. For ordinary "
            "distance p is 2.",
        ),
        Formula(
            r"(1 + x/n)^n \rightarrow e^x",
            where="That holds as n grows, so the bound is close where ε is small.",
        ),
    ],
)
DIMENSIONS = np.arange(1, 1001)
STEPS = np.logspace(1, 6, 11)
NORMS = (1, 2, 10, 10**7)


@dataclass(frozen=True)
class Config(report.Settings):
    epsilons: tuple[float, ...] = setting((0.01, 0.05, 0.1), "the shells' thicknesses", 0.0001, 0.4)
    dimension: int = setting(100, "the dimension of the simulation", 1, 1000)
    trials: int = setting(50_000, "random points", 100, 10**9)


@partial(jax.jit, static_argnames="d")
def measure(epsilons: Array, d: int) -> dict[str, Array]:
    over_dimensions = partial(jax.vmap, in_axes=(0, None))
    return {
        "inner": over_dimensions(geometry.inner_share)(epsilons, DIMENSIONS),
        "bound": over_dimensions(geometry.inner_share_bound)(epsilons, DIMENSIONS),
        "corner": jnp.stack([geometry.corner_distance(epsilons[0], DIMENSIONS, p) for p in NORMS]),
        "norm": jnp.stack([geometry.norm(jnp.full(d, epsilons[0]), p) for p in NORMS]),
        "limit error": geometry.inner_share_bound(1 / STEPS, STEPS)
        - geometry.inner_share(1 / STEPS, STEPS),
        "apart": geometry.inner_share_bound(0.1, 1000) / geometry.inner_share(0.1, 1000),
        "shell": over_dimensions(geometry.shell_share)(epsilons, DIMENSIONS),
        "ball": geometry.log_ball_volume(DIMENSIONS),
    }


def volume_claims(measured: dict[str, Array], in_shell: np.ndarray, config: Config) -> list[Claim]:
    d, checked = config.dimension, []
    for i, epsilon in enumerate(config.epsilons):
        exact, at = (1 - Fraction(str(epsilon))) ** d, f"ε = {epsilon}, d = {d}"
        limit = (1 - Decimal(str(epsilon)) * d / 10**15) ** 10**15
        checked += [
            claims.equal(f"The inner cube's share, {at}", measured["inner"][i, d - 1], exact),
            claims.equal(
                f"Its bound exp(−εd) is the limit of (1 − εd/n)ⁿ, {at}",
                measured["bound"][i, d - 1],
                limit,
            ),
            claims.simulated_share(
                f"Random points in the shell, {at}",
                in_shell[i],
                config.trials,
                measured["shell"][i, d - 1],
            ),
        ]
    return [
        *checked,
        claims.between(
            "Share / bound, at its largest up to d = 1000",
            np.max(measured["inner"] / measured["bound"]),
            high=1,
        ),
        claims.equal(
            "But the two do not meet: bound / share at ε = 0.1, d = 1000",
            measured["apart"],
            math.exp(-100) / 0.9**1000,
            "tends to 1",
        ),
        claims.equal("Log volume of the unit ball, d = 100", measured["ball"][99], -91.24127),
    ]


def draw(measured: dict[str, Array], in_shell: np.ndarray, config: Config) -> Plot:
    figure, (left, middle, right) = report.panels(3)
    for i, epsilon in enumerate(config.epsilons):
        left.semilogx(DIMENSIONS, measured["shell"][i], color=f"C{i}", label=f"ε = {epsilon}")
        left.semilogx(DIMENSIONS, 1 - measured["bound"][i], ":", color=f"C{i}")
        left.plot(config.dimension, in_shell[i], "o", color=f"C{i}")
    left.set(title="Volume in the shell", xlabel="dimension d")
    for p, distance in zip(NORMS, measured["corner"], strict=True):
        middle.loglog(DIMENSIONS, distance, label="p → ∞" if p == NORMS[-1] else f"p = {p}")
    middle.set(title=f"Corner to corner, ε = {config.epsilons[0]}", xlabel="dimension d")
    right.loglog(STEPS, measured["limit error"], "o-")
    right.set(title="Gap from (1 − 1/n)ⁿ to 1/e", xlabel="n")
    left.legend()
    middle.legend()
    return Plot(
        figure,
        "Left: exact (solid), the exponential approximation (dotted) and simulated (dots). Middle: "
        "only the maximum norm ignores the dimension. Right: the limit behind the approximation.",
    )


def run(config: Config) -> Result:
    epsilons, d = np.array(config.epsilons), config.dimension
    with jax.enable_x64(True):
        measured = jax.device_get(measure(epsilons, d))
    key = key_from_seed(config.seed)
    in_shell = np.asarray(geometry.simulate_shell_share(key, epsilons, d, config.trials).mean)
    slope = np.polyfit(np.log(STEPS), np.log(measured["limit error"]), 1)[0]
    checked = [
        *volume_claims(measured, in_shell, config),
        claims.equal(
            "(1 + x/n)ⁿ tends to eˣ, with an error like 1/n: slope at x = −1", slope, -1, "", 0.02
        ),
        *(
            claims.equal(f"The corner-to-corner {p}-norm is ε d^(1/p)", norm, corner[d - 1])
            for p, norm, corner in zip(
                NORMS[:-1], measured["norm"], measured["corner"], strict=False
            )
        ),
        claims.equal("As p → ∞ it tends to ε", measured["norm"][-1], epsilons[0], "ε"),
    ]
    answer = (
        f"In {d} dimensions, shorten each side by {epsilons[-1]:.0%}: the shell that is cut off "
        f"holds {measured['shell'][-1, d - 1]:.3%} of the volume. Of {config.trials:,} random "
        f"points, {in_shell[-1]:.3%} landed there."
    )
    return Result(checked, [draw(measured, in_shell, config)], answer=answer)


if __name__ == "__main__":
    report.run_as_script()
