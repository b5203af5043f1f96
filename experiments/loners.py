"""If we remove the students' names, can they still be identified?

The lecture keeps only each student's gender and date of birth, within a span of three years. That
makes 2 × 1,095 = 2,190 buckets, and 750 students leave most of the occupied ones with a single
occupant: a loner, whom anyone who knows those two facts can pick out. The homework asks about those
who hide only in a pair, or a three, or a four. All buckets are taken to be equally likely.
"""

import math
from dataclasses import dataclass
from decimal import Decimal, localcontext

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.stats import binom

from justenough_jax import anonymity, report
from justenough_jax.report import Claim, Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    140,
    "Loners",
    "Shaw",
    [
        Formula(
            r"q = (1 - 1/d)^{N-1} = e^{(N-1) \ln(1 - 1/d)} \approx e^{-N/d}",
            anonymity.loner_probability,
            ["return"],
            "q is the chance that one of N people is alone among d buckets. xlog1py(a, b) is "
            "a ln(1 + b), which keeps the digits of a small b.",
        ),
        Formula(
            r"\mathrm{Var} = m(1 - q) + m (N-1)\, q\, (r/q^2 - 1)",
            anonymity.loners_variance,
            ["log_q = ", "log_ratio = ", "m = ", "variance = "],
            "That is the variance of the number of loners, whose mean is m = Nq. Two given "
            "people are both alone with chance r = (1 − 1/d)(1 − 2/d)ᴺ⁻². In the code, "
            "log_ratio is ln(r/q²), and expm1(x) is eˣ − 1.",
        ),
    ],
)
LARGEST_GROUP = 4
LECTURES_RUN = 494


@dataclass(frozen=True)
class Config(report.Settings):
    people: int = setting(750, "students, N", 2, 10**7)
    buckets: int = setting(2190, "combinations of attributes, d", 2, 10**15)
    trials: int = setting(20_000, "simulated cohorts", 100, 10**8)


@jax.jit
def laws(n: Array, d: Array) -> dict[str, Array]:
    cohorts = 1 + 6 * d * jnp.linspace(0, 1, 200)
    sizes = range(1, LARGEST_GROUP + 1)
    return {
        "q": anonymity.loner_probability(n, d),
        "mean": anonymity.loners_mean(n, d),
        "sd": jnp.sqrt(anonymity.loners_variance(n, d)),
        "holding": anonymity.buckets_holding(n, d, LARGEST_GROUP),
        "at most": jnp.stack([anonymity.group_at_most(n, d, size) for size in sizes]),
        "guess": anonymity.guess_probability(n, d),
        "cohorts": cohorts,
        "curve": anonymity.loner_probability(cohorts, d),
    }


def by_the_book(people: int, buckets: int) -> tuple[float, float, float]:
    """P(loner), the loners' SD and P(a right guess), from the plain formulas at 80 digits."""
    with localcontext(prec=80):
        n, miss = people, 1 - 1 / Decimal(buckets)
        m, both_miss = n * miss ** (n - 1), (2 * miss - 1) ** (n - 2) if n > 2 else 1
        variance = m + n * (n - 1) * miss * both_miss - m**2
        return float(m / n), float(variance.sqrt()), float(buckets * (1 - miss**n) / n)


def law_claims(exact: dict[str, Array], config: Config) -> list[Claim]:
    n, d, said = config.people, config.buckets, config.as_lectured("people", "buckets")
    q, sd, guess = by_the_book(n, d)
    gap = max(1 / d, n / d / (d - 1))  # between the logs, for −1/(d − 1) ≤ log(1 − 1/d) ≤ −1/d
    name, tolerance = "exp(−N/d) approximates that", max(float(f"{2 * gap:.0e}"), 1e-12)
    close = claims.equal(name, math.exp(-n / d), exact["q"], said("0.7100174"), tolerance)
    approximation = [close] if gap < 0.1 else []
    return [
        claims.equal("P(a student is a loner)", exact["q"], q, said("about 71%"), 1e-9),
        *approximation,
        claims.equal("The mean number of loners", exact["mean"], n * q),
        claims.equal("Their SD", exact["sd"], sd),
        claims.equal(
            "The share of buckets with a loner, which is not P(loner)",
            exact["holding"][1] / d,
            binom.pmf(1, n, 1 / d),
        ),
        *(
            claims.equal(f"Expected buckets holding {k}", count, d * binom.pmf(k, n, 1 / d))
            for k, count in enumerate(exact["holding"])
            if k != 1
        ),
        *(
            claims.equal(f"Homework: P(group size ≤ {k})", p, binom.cdf(k - 1, n - 1, 1 / d))
            for k, p in enumerate(exact["at most"][1:], start=2)
        ),
        claims.equal("P(a guess within the bucket is right)", exact["guess"], guess),
    ]


def simulation_claims(
    loners: np.ndarray, holding: np.ndarray, exact: dict[str, Array]
) -> list[Claim]:
    """Errors come from the laws, not the sample, so they hold for rare events too."""
    trials, sd = len(loners), float(exact["sd"])
    squares = (loners - float(exact["mean"])) ** 2
    variance_error = math.hypot(max(squares.std(), 2 * sd) / trials**0.5, 4 / trials)
    return [
        claims.simulated(
            "Loners, simulated",
            loners.mean(),
            math.hypot(sd / trials**0.5, 2 / trials),
            exact["mean"],
        ),
        claims.simulated("Their variance, simulated", squares.mean(), variance_error, sd**2),
        *(
            claims.simulated(
                f"Buckets holding {k}, simulated",
                holding[k],
                (mean / trials + trials**-2) ** 0.5,
                mean,
            )
            for k, mean in enumerate(exact["holding"][2:], start=2)
        ),
    ]


def lecture_claims(loners: np.ndarray, exact: dict[str, Array], config: Config) -> list[Claim]:
    with jax.enable_x64(True):
        tail = np.asarray(
            jax.jit(anonymity.loners_at_most, static_argnums=0)(config.people, config.buckets)
        )
    binomial_sd = np.sqrt(exact["mean"] * (1 - exact["q"]))
    excess = (loners.std(ddof=1) / binomial_sd - 1) * math.sqrt(2 * len(loners))
    return [
        claims.between(
            f"Loners are dependent: SEs by which their SD exceeds the binomial {binomial_sd:.1f}",
            excess,
            claims.STANDARD_ERRORS,
        ),
        claims.equal(
            f"The lecture's run was unlucky: P(at most {LECTURES_RUN} loners)",
            tail[LECTURES_RUN],
            0.007127,
            f"{LECTURES_RUN} loners",
            1e-4,
        ),
    ]


def draw(loners: np.ndarray, exact: dict[str, Array], config: Config, lectured: bool) -> Plot:
    figure, (left, middle, right) = report.panels(3)
    width = 2 * (1 + np.ptp(loners) // 120)  # loners are lost in pairs, so bins are of even width
    left.hist(
        loners,
        np.arange(loners.min() - 0.5, loners.max() + width, width).tolist(),
        density=True,
        alpha=0.6,
        histtype="stepfilled",
    )
    left.axvline(float(exact["mean"]), color="k", linewidth=1, label="exact mean")
    if lectured:
        left.axvline(LECTURES_RUN, color="C1", linestyle="--", label="the lecture's run")
    left.set(title=f"{len(loners):,} cohorts", xlabel="loners", yticks=[])
    left.margins(y=0.3)
    left.legend(loc="upper right", frameon=True, edgecolor="w", framealpha=1)
    bars = middle.bar([f"≤ {k}" for k in range(1, LARGEST_GROUP + 1)], exact["at most"])
    middle.bar_label(bars, fmt="%.4f", size=8.5)
    middle.set(title="How large is my group?", xlabel="people in my bucket", ylim=(0, 1.1))
    right.plot(exact["cohorts"], exact["curve"])
    right.plot(config.people, exact["q"], "o", markersize=7)
    right.set(title="P(loner)", xlabel="people", ylim=(0, 1.02))
    right.locator_params(axis="x", nbins=4)
    return Plot(
        figure,
        "One cohort is one draw from the distribution on the left. Hiding takes several times as "
        "many people as there are buckets.",
    )


def run(config: Config) -> Result:
    n, d, trials = config.people, config.buckets, config.trials
    with jax.enable_x64(True):
        exact = jax.device_get(laws(float(n), float(d)))
    loner_key, bucket_key = jax.random.split(key_from_seed(config.seed))
    loners = np.asarray(anonymity.simulate_loners(loner_key, n, d, trials))
    holding = anonymity.simulate_buckets_holding(bucket_key, n, d, trials, LARGEST_GROUP)

    lectured = (n, d) == (Config.people, Config.buckets)
    checked = law_claims(exact, config) + simulation_claims(loners, np.asarray(holding.mean), exact)
    checked += lecture_claims(loners, exact, config) if lectured else []
    answer = (
        f"Among {n:,} students in {d:,} buckets, {exact['q']:.0%} are alone in theirs, and so can "
        f"be named. That is {exact['mean']:,.0f} of them, give or take {exact['sd']:,.0f}; the "
        f"simulated cohorts had {loners.mean():,.0f} on average."
    )
    return Result(
        checked, [draw(loners, exact, config, lectured)], data="simulated cohorts", answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
