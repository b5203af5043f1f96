"""Why do nearest neighbours stop working in many dimensions?

Because nothing is near any more. Distances between random points bunch together, so the nearest
point is hardly closer than the farthest, and a box must span most of every axis to hold even 1% of
the data. Dimensions of pure noise therefore drown the few that matter. Time is not the trouble: a
query touches each of N points once in each of d coordinates, so the cost is linear in both.
"""

import time
from dataclasses import dataclass

import jax
import numpy as np
from scipy.stats import norm

from justenough_jax import geometry, report
from justenough_jax.data import examples
from justenough_jax.data.examples import Dataset
from justenough_jax.geometry import neighbours
from justenough_jax.report import Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    130,
    "The curse of dimensionality",
    "Shaw",
    [
        Formula(
            r"\dfrac{\mathrm{SD}}{\mathrm{mean}} \approx \sqrt{\dfrac{7}{20\,d}}",
            geometry.relative_spread,
            ["return"],
            "Both are of the distance between two random points of a cube in d dimensions.",
        ),
        Formula(
            r"\mathrm{side} = \mathrm{share}^{1/d}",
            geometry.neighbourhood_side,
            ["return"],
            "A box with that side holds that share of the unit cube.",
        ),
        Formula(r"\mathrm{time} = \Theta(N d)", where="That is for one query among N points."),
    ],
)
DIMENSIONS = (2, 30, 1000)
PAIRS = 2000
CLOUD = 100
BOX_POINTS = 50_000
GROWTH = np.array([1, 4, 16])
TIMED_POINTS = 4096
TIMED_DIMENSION = 128
TIMED_QUERIES = 8


@dataclass(frozen=True)
class Config(report.Settings):
    k: int = setting(5, "neighbours that vote", 1, 100)
    p: float = setting(2.0, "the p of the p-norm", 0.5, 1000)
    noise_dimensions: tuple[int, ...] = setting(
        (30, 300, 3000), "numbers of noise columns to add", 1, 20_000
    )


def accuracies(
    rng: np.random.Generator, data: Dataset, config: Config
) -> tuple[list[float], list[float]]:
    """With no noise, and each number of noise columns: accuracy, and agreement with a sort."""
    cut, most = len(data.train.x), max(config.noise_dimensions)
    x = (np.r_[data.train.x, data.test.x] - data.train.x.mean(axis=0)) / data.train.x.std(axis=0)
    noisy = np.c_[x, rng.standard_normal((len(x), most), np.float32)]
    vote = jax.jit(jax.vmap(lambda labels: neighbours.vote(labels, classes=3).argmax()))
    scores, agreement = [], []
    for extra in (0, *sorted(config.noise_dimensions)):
        used = (
            np.arange(noisy.shape[1]) < x.shape[1] + extra
        )  # zeros add no distance, and keep one shape
        points, queries = np.split(noisy * used, [cut])
        nearest = neighbours.search(points, queries, config.k, config.p)
        guesses = np.asarray(vote(data.train.labels[np.asarray(nearest.indices)]))
        scores.append(float(np.mean(guesses == data.test.labels)))
        plain = [sorted_distances(points[:, used], x[used], config.p) for x in queries[::10]]
        are_close = np.isclose(nearest.distances[::10], np.array(plain)[:, : config.k], rtol=1e-3)
        agreement.append(float(are_close.mean()))
    return scores, agreement


def sorted_distances(points: np.ndarray, query: np.ndarray, p: float) -> np.ndarray:
    """Each pair is scaled by its widest gap, so that no power overflows or vanishes."""
    gaps = np.abs(points - query)
    widest = gaps.max(axis=1, initial=1e-30)
    return np.sort(widest * np.linalg.norm(gaps / widest[:, None], p, axis=1))


def query_times(rng: np.random.Generator, sizes: list[tuple[int, int]]) -> np.ndarray:
    """Seconds for one query at each (N, d): the best of several rounds, after compiling."""

    @jax.jit
    def search(points: jax.Array) -> jax.Array:
        """By the definition: measure every point, and take the nearest."""
        queries = 1 - points[:TIMED_QUERIES]
        return jax.lax.map(lambda x: ((points - x[None]) ** 2).sum(axis=1).argmin(), queries)

    clouds = [jax.device_put(rng.random(size, np.float32)) for size in sizes]
    seconds = np.empty((4, len(sizes)))
    for attempt, size in np.ndindex(seconds.shape):
        start = time.perf_counter()
        jax.block_until_ready(search(clouds[size]))
        seconds[attempt, size] = time.perf_counter() - start
    return seconds[1:].min(axis=0) / TIMED_QUERIES


def draw(
    contrast: list[float], scores: list[float], times: dict[str, np.ndarray], config: Config
) -> Plot:
    figure, (left, middle, right) = report.panels(3)
    d = np.logspace(0, 3, 60)
    left.semilogx(DIMENSIONS, contrast, "o-", label="nearest / farthest")
    left.semilogx(d, geometry.neighbourhood_side(0.01, d), label="side of a 1% box")
    left.set(title="Nothing is near", xlabel="dimension d", ylim=(0, 1.02))
    middle.plot(list(map(str, (0, *sorted(config.noise_dimensions)))), scores, "o-")
    middle.set(title=f"{config.k}-NN on wine", xlabel="noise columns added", ylim=(0, 1.02))
    middle.set_ylabel("accuracy")
    for name, seconds in times.items():
        power = np.polyfit(np.log(GROWTH), np.log(seconds), 1)[0]
        right.loglog(GROWTH, seconds / seconds[0], "o-", label=f"{name}: power {power:.1f}")
    right.loglog(GROWTH, GROWTH**2, "k:", label="a square law")
    right.set(title="Time for a query", xlabel="size, relative", ylabel="time, relative")
    right.set_xticks(GROWTH, [f"{times}×" for times in GROWTH])
    right.minorticks_off()
    left.legend(loc="lower right")
    right.legend()
    return Plot(
        figure,
        "Left: a query among 100 random points of the unit cube. Middle: the thirteen real "
        "measurements are still there, but no longer decide who is near. Right: measured times, "
        "which rise more slowly on a device that small searches cannot keep busy.",
    )


def run(config: Config) -> Result:
    rng, data = np.random.default_rng(config.seed), examples.wine(config.seed)
    pair_key, box_key, *keys = jax.random.split(key_from_seed(config.seed), 2 + len(DIMENSIONS))
    far = DIMENSIONS[-1]
    distance = jax.device_get(geometry.simulate_distance(pair_key, far, PAIRS))
    contrasts = [
        geometry.simulate_contrast(key, d, CLOUD, trials=40)
        for key, d in zip(keys, DIMENSIONS, strict=True)
    ]
    contrast, side = (
        [float(each.mean) for each in contrasts],
        float(geometry.neighbourhood_side(0.01, 100)),
    )
    outside = geometry.simulate_shell_share(box_key, 1 - side, 100, BOX_POINTS)
    # From one query, distances have a relative SD of √(3 / 10d). Blom's rule places the extremes.
    reach = norm.ppf((CLOUD - 3 / 8) / (CLOUD + 1 / 4)) * (3 / (10 * far)) ** 0.5
    scores, agreement = accuracies(rng, data, config)
    sizes = [(TIMED_POINTS * times, TIMED_DIMENSION) for times in GROWTH]
    seconds = query_times(
        rng, sizes + [(TIMED_POINTS, TIMED_DIMENSION * times) for times in GROWTH]
    )
    times = dict(zip("Nd", np.split(seconds, 2), strict=True))

    spread, law = distance.variance**0.5 / distance.mean, float(geometry.relative_spread(far))
    checked = [
        claims.simulated(
            f"Distances concentrate: SD / mean at d = {far}", spread, law / (2 * PAIRS) ** 0.5, law
        ),
        claims.between(
            "Nearest / farthest rises with d: the least rise", min(np.diff(contrast)), 0
        ),
        claims.simulated(
            f"Nearest / farthest at d = {far} is that of near-normal distances",
            *contrasts[-1][:2],
            (1 - reach) / (1 + reach),
        ),
        claims.simulated_share(
            f"Nothing is local: at d = 100, a box of side {side:.3f} holds 1% of the data",
            1 - outside.mean,
            BOX_POINTS,
            0.01,
        ),
        claims.equal(
            "k-NN's neighbours are those of a full sort: the share",
            np.mean(agreement),
            1,
            tolerance=0.001,
        ),
        claims.between("k-NN accuracy with no noise", scores[0], 0.85),
        claims.between("The accuracy lost to the most noise", scores[0] - scores[-1], 0.15),
    ]
    answer = (
        f"In {DIMENSIONS[0]} dimensions the nearest of {CLOUD} points is {contrast[0]:.0%} as far "
        f"away as the farthest. In {far:,} it is {contrast[-1]:.0%}. Adding "
        f"{max(config.noise_dimensions):,} columns of noise takes the accuracy on wines from "
        f"{scores[0]:.0%} to {scores[-1]:.0%}."
    )
    return Result(checked, [draw(contrast, scores, times, config)], data=data.credit, answer=answer)


if __name__ == "__main__":
    report.run_as_script()
