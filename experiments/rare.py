"""How rare can a thing be, and still be simulated?

Call a measurement typical if it lies in the middle half of its range. To be typical in all of d
measurements is to lie in the inner cube, which has (1 − ε)ᵈ of the volume. Plain trials count the
points that land there, so they see nothing that is rarer than one in their number. Subset
simulation keeps the tenth of its points that are nearest the centre, walks them about without
letting them stray, and does the same again. Each round reaches ten times further.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from justenough_jax import montecarlo, report, sampling
from justenough_jax.geometry import volume
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting

LESSON = Lesson(
    125,
    "Chances too small to count",
    "Au and Beck (2001), on Shaw's inner cube",
    [
        Formula(
            r"\ln (1 - \epsilon)^d = d \ln(1 - \epsilon)",
            volume._log_inner_share,
            ["return"],
            "(1 − ε)ᵈ is the inner cube's share of the volume, in d dimensions, when each side is "
            "shorter by ε. xlog1py(a, b) is a ln(1 + b), which keeps the digits of a small "
            "b.",
        ),
        Formula(
            r"P(s > l_m) = P(s > l_1) \prod_{i=2}^{m} P(s > l_i \mid s > l_{i-1})",
            where="s is a point's score, and each level l is that of one round.",
        ),
    ],
)


class Config(report.Settings):
    epsilon: float = setting(0.5, "the share of each side that is not typical", 0.01, 0.9)
    dimensions: tuple[int, ...] = setting((5, 10, 15, 25, 40), "measurements", 1, 200)
    trials: int = setting(1_000_000, "plain trials", 100, 10**9)
    chains: int = setting(2048, "of subset simulation", 100, 10**5)
    moves: int = setting(
        8, "of a chain, between its points: many, for a cube has many walls", 1, 100
    )


def centrality(z: Float[Array, " most"], d: Int[Array, ""]) -> Float[Array, ""]:
    """The score: minus the farthest from the centre of the first d coordinates."""
    return -jnp.abs(z).max(where=jnp.arange(len(z)) < d, initial=0)


def plain_trial(
    key: PRNGKeyArray, dimensions: Int[Array, " cubes"], level: Float[Array, ""], most: int
) -> Bool[Array, " cubes"]:
    return jax.vmap(centrality, (None, 0))(sampling.normal(key, (most,)), dimensions) > level


def draw(dimensions: np.ndarray, exact: np.ndarray, plain: Any, subset: Any) -> Plot:
    figure, (left, right) = report.panels(2)
    left.semilogy(dimensions, exact, "k-", linewidth=1, label="exact")
    for place, (name, found) in enumerate(
        {"plain trials": plain, "subset simulation": subset}.items()
    ):
        seen, colour = found.mean > 0, f"C{place}"
        left.plot(
            dimensions[seen],
            found.mean[seen],
            "so"[place],
            color=colour,
            label=name,
            markersize=8 - 4 * place,
        )
        left.plot(dimensions[~seen], found.upper_bound[~seen], "v", color=colour, markersize=7)
        reach = np.array([found.mean - found.lower_bound, found.upper_bound - found.mean]) / exact
        right.errorbar(
            dimensions[seen] + 0.6 * place - 0.3,
            (found.mean / exact)[seen],
            reach[:, seen],
            fmt="so"[place],
            color=colour,
            capsize=2,
        )
    right.axhline(1, color="k", linewidth=1)
    left.set(title="The inner cube's share", xlabel="dimension d")
    right.set(title="Estimate / exact", xlabel="dimension d", ylim=(0, 2))
    left.legend()
    return Plot(
        figure,
        "A triangle is an upper bound, where no trial landed inside. Right: each estimate with its "
        "lower and upper bound.",
    )


def run(config: Config) -> Result:
    dimensions = np.array(sorted(set(config.dimensions)))
    exact, most = (1 - config.epsilon) ** dimensions, int(dimensions[-1])
    level = ndtri(config.epsilon / 2)  # a standard normal has the share 1 − ε within ± this
    plain_key, *keys = jax.random.split(sampling.key_from_seed(config.seed), 1 + len(dimensions))
    plain = montecarlo.estimate(plain_trial, plain_key, config.trials, dimensions, level, most=most)
    each = [
        montecarlo.tail_probability(
            centrality, key, level, (most,), d, chains=config.chains, moves=config.moves
        )
        for key, d in zip(keys, dimensions, strict=True)
    ]
    plain, subset = jax.device_get(plain), montecarlo.Estimate(*np.transpose(each))
    checked = [
        claim
        for i, d in enumerate(dimensions)
        for claim in (
            claims.simulated_share(
                f"Plain trials, d = {d}", plain.mean[i], config.trials, exact[i]
            ),
            claims.simulated(
                f"Subset simulation, d = {d}", subset.mean[i], subset.standard_error[i], exact[i]
            ),
        )
    ]
    checked.append(
        claims.between(
            "Its standard error, as a share of its estimate, at the rarest",
            subset.standard_error[-1] / subset.mean[-1],
            high=0.25,
        )
    )
    hits = np.round(plain.mean * config.trials)
    rows = list(zip(dimensions, exact, hits, subset.mean, subset.standard_error, strict=True))
    header = ["d", "exact", "plain trials inside", "subset simulation", "its standard error"]
    answer = (
        f"In {most} dimensions the inner cube holds {exact[-1]:.2g} of the volume. Of "
        f"{config.trials:,} plain trials, {hits[-1]:,.0f} landed there, which bounds it only "
        f"by {plain.upper_bound[-1]:.2g}. Subset simulation gives {subset.mean[-1]:.2g}, "
        f"between {subset.lower_bound[-1]:.2g} and {subset.upper_bound[-1]:.2g}."
    )
    table = Table("The chance of being typical in every measurement", header, rows)
    return Result(checked, [draw(dimensions, exact, plain, subset)], [table], answer=answer)


if __name__ == "__main__":
    report.run_as_script()
