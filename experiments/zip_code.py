"""Do ZIP code, sex and date of birth identify most Americans?

Sweeney (2000) put the share at 87% from the 1990 census, and Golle (2006) at 63% from that of 2000.
Balls in buckets shows how both can be near the mark. The model here is not census data. It assumes
281 million people, two sexes, 79 years of equally likely birth dates, and 32,000 ZIP codes. If
those codes were all of one size, nearly everyone would be unique. But sizes vary enormously, and
most people live in the large ones; as a guess, that is imitated with a gamma distribution of shape
½.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from justenough_jax import report
from justenough_jax.anonymity import crowds
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting

LESSON = Lesson(
    150,
    "ZIP code, sex and birth date",
    "Shaw",
    [
        Formula(
            r"P(\mathrm{loner}) = \sum_z w_z\, (1 - w_z / d)^{N-1}",
            crowds.laws,
            ["mass, p =", "sizes, guess =", "return"],
            "There are N people, and d pairs of sex and birth date. The ZIP code z holds a "
            "share w of the people. In the code that is mass, p is w/d, and the first column "
            "of sizes is the binomial chance (1 − p)ᴺ⁻¹.",
        ),
    ],
)
SWEENEY = 0.87
GOLLE = 0.63


@dataclass(frozen=True)
class Config(report.Settings):
    people: int = setting(281_000_000, "the population", 10**5, 2 * 10**9)
    zip_codes: int = setting(32_000, "places", 1000, 10**6)
    years: int = setting(79, "the span of birth dates", 1, 120)
    shape: float = setting(
        0.5, "of the gamma distribution of sizes: smaller is more uneven", 0.05, 1000
    )
    shrink: int = setting(100, "simulate this many times fewer people and places", 1, 1000, full=1)


def places(count: int, shape: float) -> np.ndarray:
    """Evenly spaced quantiles, so that no luck is involved."""
    return stats.gamma.ppf((np.arange(count) + 0.5) / count, shape)


def draw(config: Config, births: dict[str, int]) -> Plot:
    figure, (axes,) = report.panels()
    shapes = np.geomspace(0.1, 100, 25)
    for name, buckets in births.items():
        crowding = config.people / config.zip_codes / buckets
        axes.semilogx(shapes, (1 + crowding / shapes) ** -(shapes + 1), label=f"{name} of birth")
    for name, share in (("Sweeney", SWEENEY), ("Golle", GOLLE)):
        axes.axhline(share, color="k", linestyle=":", linewidth=1)
        axes.text(shapes[0], share + 0.015, f"{name}, {share:.0%}")
    axes.axvline(config.shape, color="0.6", linewidth=1)
    axes.set(
        xlabel="gamma shape: from very uneven ZIP codes to equal ones",
        ylabel="P(loner)",
        ylim=(0, 1),
    )
    axes.legend(loc="center right")
    return Plot(
        figure,
        "The answer hangs on how evenly people are spread. Giving only the month or year of "
        "birth does far more.",
    )


def run(config: Config) -> Result:
    n, dates = config.people, round(2 * 365.25 * config.years)
    births = {"date": dates, "month": 24 * config.years, "year": 2 * config.years}
    sizes = places(config.zip_codes, config.shape)

    def unique(each: int, weights: np.ndarray) -> float:
        return float(crowds.laws(n, crowds.Buckets.of(each, weights)).group_size[0])

    even, uneven = unique(dates, np.ones(config.zip_codes)), unique(dates, sizes)
    crowding = n / config.zip_codes / dates
    few, small = (
        n // config.shrink,
        crowds.Buckets.of(dates, places(config.zip_codes // config.shrink, config.shape)),
    )
    expected, loners = (
        crowds.laws(few, small),
        crowds.simulate(config.seed, few, small, trials=1)[0, 0],
    )
    checked = [
        claims.equal(
            "With equal ZIP codes, P(loner) is exp(−N/d)", even, math.exp(-crowding), tolerance=1e-4
        ),
        claims.simulated(
            f"P(loner) among {few:,} simulated people",
            loners / few,
            expected.sd / few,
            expected.group_size[0],
        ),
    ]
    rows = [[name, unique(each, sizes)] for name, each in births.items()]
    table = Table("With uneven ZIP codes", ["ZIP code, sex, and … of birth", "P(loner)"], rows)
    beside = Table(
        "An illustration, not a test: the model rests on guesses",
        ["ZIP codes", "P(loner) in the model", "published"],
        [["equal", even, f"{SWEENEY} (Sweeney)"], ["uneven", uneven, f"{GOLLE} (Golle)"]],
    )
    answer = (
        f"In this model they single out {uneven:.0%} of people, or {even:.0%} if all ZIP codes "
        "were of one size. With only the year of birth, it is "
        f"{unique(births['year'], sizes):.1%}."
    )
    return Result(
        checked, [draw(config, births)], [beside, table], "a model, not a census", answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
