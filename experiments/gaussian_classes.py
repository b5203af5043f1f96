"""How does naive Bayes handle measurements, where no value ever occurs twice?

It fits a normal curve to each measurement within each class, and puts the curve's height where a
word's probability stood. That height is a density, not a probability: it can be more than 1. The
posterior is the prior times the densities, scaled to sum to 1.
"""

from dataclasses import dataclass
from functools import partial
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from matplotlib.colors import to_rgba_array
from scipy import stats

from justenough_jax import figures, report
from justenough_jax.data import examples, sources
from justenough_jax.data.examples import Dataset, Examples
from justenough_jax.naive_bayes import categorical, gaussian
from justenough_jax.naive_bayes.posterior import log_posterior
from justenough_jax.report import Formula, Lesson, Plot, Result, claims, setting

LESSON = Lesson(
    110,
    "Gaussian classes",
    "Pearson",
    [
        Formula(
            r"\log p(x \mid c) = -\dfrac{z^2 + \log 2\pi\sigma^2}{2}",
            gaussian.log_density,
            ["return"],
        ),
        Formula(
            r"z = \dfrac{x - \mu}{\sigma}",
            gaussian.log_density,
            ["z = "],
            "That is the log of the normal density. μ is the mean of the measurement x within "
            "the class c, and σ² is its variance there. xp is NumPy or JAX.",
        ),
        Formula(
            r"\log P(c \mid x) = \log P(c) + \sum_i \log P(x_i \mid c) - \log P(x)",
            log_posterior,
            ["log_likelihood =", "return"],
            "c is a class, P(c) its prior, and xᵢ one measurement. log_joint adds the first "
            "two terms. The third is the same for every class, and makes the probabilities "
            "sum to 1.",
        ),
    ],
)
GRID = 120
ADULT_NUMBERS = "age", "fnlwgt", "education-num", "capital-gain", "capital-loss", "hours-per-week"
BINS = 10, 20, 50, 100, 200  # one of which is chosen on validation rows


@dataclass(frozen=True)
class Config(report.Settings):
    across: int = setting(6, "the measurement drawn across, counted from 0", 0, 12)
    up: int = setting(0, "the measurement drawn upwards", 0, 12)


@jax.jit
def classify(train: Examples, queries: Array) -> tuple[Array, Array]:
    """Each query's posterior, and its density in each class and feature."""
    model = gaussian.fit(gaussian.statistics(*train, classes=3), var_smoothing=0)
    log_densities = jax.vmap(partial(gaussian.log_likelihoods, model))(queries)
    log_posteriors = jax.vmap(partial(gaussian.log_posterior, model))(queries)
    return jnp.exp(log_posteriors), jnp.exp(log_densities)


def by_the_book(train: Examples, queries: np.ndarray) -> np.ndarray:
    """Prior times densities, with SciPy and no logarithms."""
    groups = [train.x[train.labels == c].astype(float) for c in range(3)]
    joint = [len(g) * stats.norm.pdf(queries, g.mean(0), g.std(0)).prod(axis=1) for g in groups]
    return np.transpose(joint / np.sum(joint, axis=0))


@partial(jax.jit, static_argnums=(0, 1))
def error(kind: ModuleType, seen: int, numbers: Array, categories: Array, labels: Array) -> Array:
    """Learn from the first rows, with this likelihood for the numbers, and test on the rest."""

    def evidence(kind: ModuleType, x: Array) -> tuple[Array, Array]:
        values = [max(BINS)] if kind is categorical else []
        model = kind.fit(kind.statistics(x[:seen], labels[:seen], 2, *values))
        return model.log_prior, jax.vmap(partial(kind.log_likelihoods, model))(x[seen:])

    log_prior, of_numbers = evidence(kind, numbers)
    terms = jnp.concatenate([of_numbers, evidence(categorical, categories)[1]], axis=2)
    return jnp.mean(
        jax.vmap(partial(log_posterior, log_prior))(terms).argmax(axis=1) != labels[seen:]
    )


def in_bins(numbers: np.ndarray, seen: int, bins: int) -> np.ndarray:
    """Each bin holds as many of the different values that the first rows have."""
    edges = [np.quantile(np.unique(x[:seen]), np.arange(1, bins) / bins) for x in numbers.T]
    return np.column_stack(list(map(np.searchsorted, edges, numbers.T)))


def census() -> list[report.Claim]:
    """Incomes and ages are far from normal, so it is better to count them in bins."""
    train, test, _ = sources.load("adult")
    assert test is not None
    cells = {
        name: np.array(
            [part.column(name).cell(i) for part in (train, test) for i in range(len(part))]
        )
        for name in train.names
    }
    labels = np.strings.startswith(cells.pop("income"), ">").astype(np.int32)
    numbers = np.column_stack([cells.pop(name).astype(np.float32) for name in ADULT_NUMBERS])
    codes = [
        np.where(x == "?", np.nan, np.unique(x, return_inverse=True)[1]) for x in cells.values()
    ]
    categories, seen = np.column_stack(codes), len(train)

    def validation_error(bins: int) -> Array:
        binned = in_bins(numbers[:seen], seen * 3 // 4, bins)
        return error(categorical, seen * 3 // 4, binned, categories[:seen], labels[:seen])

    bins = min(BINS, key=validation_error)
    with_bins = error(categorical, seen, in_bins(numbers, seen, bins), categories, labels)
    with_curves = error(gaussian, seen, numbers, categories, labels)
    return [
        claims.between(
            f"Adult's numbers are not normal. With {bins} bins in place of curves: test error",
            with_bins,
            high=0.1612,
            lecture="0.1612 (naive Bayes, in adult.names)",
        ),
        claims.between("Curves do worse: the rise in test error", with_curves - with_bins, 0),
    ]


def draw(data: Dataset, pair: list[int]) -> Plot:
    x, labels = data.train.x[:, pair], data.train.labels
    margin = 0.12 * np.ptp(x, axis=0)
    across, up = np.linspace(x.min(0) - margin, x.max(0) + margin, GRID, dtype=np.float32).T
    plane = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    posterior, density = jax.device_get(classify(Examples(x, labels), plane))
    colours, names = to_rgba_array(figures.COLOURS[:3])[:, :3], [data.features[i] for i in pair]

    figure, (left, right) = report.panels(2, height=3.4)
    tint = np.clip(0.72 + 0.28 * posterior @ colours, 0, 1).reshape(GRID, GRID, 3)
    right.imshow(tint, extent=(across[0], across[-1], up[0], up[-1]), origin="lower", aspect="auto")
    for c, name in enumerate(data.classes):
        left.hist(x[labels == c, 0], 10, density=True, color=f"C{c}", alpha=0.25)
        left.plot(across, density[:GRID, c, 0], color=f"C{c}", label=name)
        right.plot(*x[labels == c].T, "os^"[c], color=f"C{c}")
    left.set(title="One measurement", xlabel=names[0], ylabel="density")
    right.set(title="The posterior from two", xlabel=names[0], ylabel=names[1])
    left.legend()
    return Plot(
        figure,
        "The training wines and the fitted curves. Classes of unequal spread meet along curved "
        "boundaries. The claims below use all thirteen measurements.",
    )


def run(config: Config) -> Result:
    data = examples.wine(config.seed)
    posterior, density = jax.device_get(classify(data.train, data.test.x))
    gap = np.abs(posterior - by_the_book(data.train, data.test.x)).max()
    accuracy = np.mean(posterior.argmax(axis=1) == data.test.labels)
    checked = [
        claims.between(
            "The posterior is prior × density, scaled: largest gap to SciPy",
            gap,
            high=1e-4,
            lecture="leaves out the prior",
        ),
        claims.between(
            "A density can exceed 1: the largest met", density.max(), 1, lecture="P(x = a)"
        ),
        claims.between("Accuracy on held-out wines", accuracy, 0.85),
    ]
    figure = draw(data, [config.across, config.up])
    answer = (
        f"With a bell curve for each class and measurement. From {data.train.x.shape[1]} "
        f"measurements it names the right cultivar for {accuracy:.0%} of {len(data.test.x)} new "
        f"wines. The highest density that it met was {density.max():.1f}."
    )
    if not config.full:
        return Result(checked, [figure], data=data.credit, answer=answer)
    credit = f"{data.credit}; and Adult (Becker and Kohavi)"
    return Result([*checked, *census()], [figure], data=credit, answer=answer)


if __name__ == "__main__":
    report.run_as_script()
