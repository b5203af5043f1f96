"""A row is unique in our file. Is that person unique in the world?

Not necessarily: the file may be a small sample. To test estimates of the population's uniqueness, a
whole table is treated as the population, where the answer can be counted, and the estimators see
only a sample of it. The Pitman–Yor model reads nothing but the sizes of the sample's groups. Ours
adds how rare each row's values are, and gives a 90% interval that allows for the models being
wrong.
"""

from dataclasses import dataclass

import numpy as np

from justenough_jax import report
from justenough_jax.anonymity import partition, pitman_yor, population
from justenough_jax.data import sources
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting

LESSON = Lesson(
    160,
    "From a sample to the population",
    "Beyond the lectures",
    [
        Formula(
            r"P(\mathrm{unique}) = \dfrac{B(\theta + \alpha + N - 1,\ 1 - \alpha)}{B(\theta + "
            r"\alpha,\ 1 - \alpha)}",
            pitman_yor.PitmanYor.uniqueness,
            ["betaln"],
            "N is the number of people. α and θ are the Pitman–Yor model's two parameters, "
            "fitted to the sample. B is the beta function, and betaln its log.",
        ),
    ],
)
TARGETS = {0.01: 0.06, 0.05: 0.04, 0.1: 0.02}


@dataclass(frozen=True)
class Config(report.Settings):
    column_sets: int = setting(40, "random sets of 3 to 9 columns", 5, 10_000, full=200)
    table: str = setting("", "a table to be the population, in place of the usual one")


def simulated_census(rng: np.random.Generator, people: int = 30_000) -> list[np.ndarray]:
    """Twelve skewed columns, which depend on one another through a hidden kind of person."""
    kind, columns = rng.integers(0, 6, people), []
    for values in (2, 2, 3, 5, 6, 8, 9, 14, 16, 40, 70, 90):
        usual = np.arange(1, values + 1) ** -1.2
        chances = rng.dirichlet(3 * values * usual / usual.sum(), 6).cumsum(axis=1)
        columns.append((chances[kind, :-1] < rng.random((people, 1))).sum(axis=1))
    return columns


def examine(rng: np.random.Generator, columns: list[np.ndarray], sets: int) -> np.ndarray:
    """For each fraction and set: the truth, our estimate, its two bounds, and Pitman–Yor's."""
    people, estimates = len(columns[0]), np.empty((len(TARGETS), sets, 5))
    for trial in range(sets):
        chosen = [columns[i] for i in rng.permutation(len(columns))[: rng.integers(3, 10)]]
        truth = np.count_nonzero(partition.sizes(chosen) == 1) / people
        for i, fraction in enumerate(TARGETS):
            rows = rng.choice(people, max(2, round(fraction * people)), replace=False)
            guess = population.uniqueness([column[rows] for column in chosen], people)
            estimates[i, trial] = truth, guess.estimate, guess.low, guess.high, guess.pitman_yor
    return estimates


def seating_claim(
    rng: np.random.Generator, people: int = 20_000, alpha: float = 0.5, theta: float = 50
) -> report.Claim:
    """Each person opens a group, or joins one in proportion to its size − α."""
    sizes: list[int] = []
    joiners: list[int] = []
    for n, (luck, pick) in enumerate(rng.random((people, 2)).tolist()):
        place = luck * (theta + n)  # a group's weight is its joiners, and 1 − α for its founder
        if place < theta + len(sizes) * alpha:
            sizes.append(1)
        else:
            is_by_joiner = place >= theta + len(sizes)
            joiners.append(
                joiners[int(pick * len(joiners))] if is_by_joiner else int(pick * len(sizes))
            )
            sizes[joiners[-1]] += 1
    fitted = pitman_yor.fit(np.array(sizes)).uniqueness(people)
    name = "Fitted to a Pitman–Yor population, that model gives the share who are unique"
    return claims.simulated_share(name, sizes.count(1) / people, people, fitted)


def draw(estimates: np.ndarray) -> Plot:
    figure, axes = report.panels(len(TARGETS))
    for panel, fraction, (truth, ours, low, high, plain) in zip(
        axes, TARGETS, estimates[:, :60].swapaxes(1, 2), strict=True
    ):
        panel.plot([0, 1], [0, 1], ":", color="0.5")
        panel.plot(truth, plain, "x", color="C1", label="Pitman–Yor alone")
        panel.errorbar(
            truth,
            ours,
            [ours - low, high - ours],
            fmt="o",
            elinewidth=0.8,
            markersize=3,
            label="ours, 90%",
        )
        panel.set(title=f"A {fraction:.0%} sample", xlabel="true share unique")
    axes[0].set_ylabel("estimate")
    axes[-1].legend(loc="upper left")
    return Plot(
        figure, "Each point is one set of columns. A perfect estimate lies on the dotted line."
    )


def run(config: Config) -> Result:
    rng, name = np.random.default_rng(config.seed), config.table or ("adult" if config.full else "")
    columns = (
        [x.distinct[1] for x in sources.load(name).table.columns] if name else simulated_census(rng)
    )
    estimates = examine(rng, columns, config.column_sets)
    truth, ours, low, high, plain = np.moveaxis(estimates, -1, 0)
    errors, covered = np.abs(ours - truth), (low <= truth) & (truth <= high)

    checked = [
        claims.between(f"Mean absolute error from a {fraction:.0%} sample", error.mean(), high=most)
        for (fraction, most), error in zip(TARGETS.items(), errors, strict=True)
    ]
    checked.append(claims.between("The 90% interval covers the truth", covered.mean(), 0.9))
    checked.append(seating_claim(rng))
    measures = errors, np.abs(plain - truth), covered, high - low
    rows = [
        [f"{fraction:.0%}", *(float(x[i].mean()) for x in measures)]
        for i, fraction in enumerate(TARGETS)
    ]
    header = ["sample", "our error", "Pitman–Yor's error", "coverage", "interval's width"]
    table = Table(f"Means over {config.column_sets} sets of columns", header, rows)
    answer = (
        f"Not always, but the share who are can be estimated. From a {rows[-1][0]} sample our "
        f"estimate is off by {100 * errors[-1].mean():.1f} percentage points on average, and from "
        f"a {rows[0][0]} sample by {100 * errors[0].mean():.1f}. Its interval held the truth "
        f"{covered.mean():.0%} of the time."
    )
    return Result(
        checked, [draw(estimates)], [table], name or "a simulated census of 30,000", answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
