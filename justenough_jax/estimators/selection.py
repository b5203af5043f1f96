"""Choose the variant and the smoothing, and calibrate, on held-out folds."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from justenough_jax.estimators import calibration
from justenough_jax.estimators.calibration import Calibration
from justenough_jax.estimators.columns import TEXT, Cells, ColumnStatistics, Smoothing
from justenough_jax.kernels import tables
from justenough_jax.kernels.chunks import Scores
from justenough_jax.kernels.products import Labels

FOLDS = 5
MOST_ROWS_SCORED = 30_000
VARIANTS = (
    ("multinomial", "damped"),
    ("complement", "damped"),
    ("multinomial", "binary"),
    ("multinomial", "counts"),
    ("bernoulli", "binary"),
)
ALPHAS = (1e-5, 3e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
FLOORS = (1e-9, 1e-3, 0.01, 0.03, 0.1, 0.3, 1.0)


class Choice(NamedTuple):
    """`scores` are the held-out scores of the `rows` that were scored, before calibration."""

    text_likelihood: str
    weighting: str
    smoothing: Smoothing
    calibration: Calibration
    log_loss: float
    scores: Scores
    rows: np.ndarray


class Fixed(NamedTuple):
    """What the user has settled, and so is not to be chosen."""

    text_likelihood: str | None = None
    alpha: float | None = None
    calibrate: bool = True
    weighting: str | None = None


def choose(
    table: Mapping[str, Cells],
    likelihoods: Mapping[str, str],
    labels: Labels,
    classes: int,
    folds: Labels,
    fixed: Fixed,
) -> Choice:
    """The settings whose calibrated held-out log loss is lowest, found one at a time."""
    rows = np.arange(0, len(labels), 1 + len(labels) // MOST_ROWS_SCORED)
    held = [rows[folds[rows] == fold] for fold in range(FOLDS)]
    trained = [(folds != fold).astype(float) for fold in range(FOLDS)]
    order = np.argsort(np.concatenate(held), kind="stable")
    priors = [
        np.tile(tables.log_prior(np.bincount(labels, w, classes), 0.5), (len(h), 1))
        for w, h in zip(trained, held, strict=True)
    ]
    texts = tuple(name for name, kind in likelihoods.items() if kind in TEXT)
    counted = tuple(name for name, kind in likelihoods.items() if kind in ("categorical", "binned"))
    gaussian = tuple(name for name, kind in likelihoods.items() if kind == "gaussian")
    learned: dict[str, tuple[tuple[str, str], list[ColumnStatistics]]] = {}

    def by_fold(name: str, variant: tuple[str, str]) -> list[ColumnStatistics]:
        if name not in learned or learned[name][0] != variant:
            learn = partial(ColumnStatistics.learn, table[name], *variant, labels, classes)
            learned[name] = variant, list(map(learn, trained))
        return learned[name][1]

    @cache
    def log_likelihood(
        names: tuple[str, ...], variant: tuple[str, str] | None, smoothing: Smoothing
    ) -> Scores:
        total = np.zeros((len(rows), classes))
        for name in names:
            columns = by_fold(name, variant or (likelihoods[name], "counts"))
            parts = [
                c.log_likelihood(table[name].take(h), smoothing)
                for c, h in zip(columns, held, strict=True)
                if len(h)
            ]
            total += np.concatenate(parts)[order]
        return total

    @cache
    def tried(variant: tuple[str, str], smoothing: Smoothing) -> Choice:
        scores = (
            np.concatenate(priors)[order]
            + log_likelihood(texts, variant, Smoothing(text_alpha=smoothing.text_alpha))
            + log_likelihood(counted, None, Smoothing(alpha=smoothing.alpha))
            + log_likelihood(gaussian, None, Smoothing(var_smoothing=smoothing.var_smoothing))
        )
        fitted = Calibration.none(classes)
        if fixed.calibrate:
            fitted = calibration.fit(scores, labels[rows], offsets=True)
        loss = -fitted.log_probabilities(scores)[np.arange(len(rows)), labels[rows]].mean()
        return Choice(*variant, smoothing, fitted, float(loss), scores, rows)

    def tuned(start: Choice, setting: str, values: Sequence[float]) -> Choice:
        variant = start.text_likelihood, start.weighting
        at = values.index(getattr(start.smoothing, setting))
        smoothings = [start.smoothing._replace(**{setting: value}) for value in values]
        return _descend(lambda i: tried(variant, smoothings[i]), at, len(values))

    alphas = ALPHAS if fixed.alpha is None else (fixed.alpha,)
    smoothing = Smoothing(fixed.alpha or 1.0, fixed.alpha or 0.03, 0.01)
    variants = [each for each in VARIANTS if fixed.text_likelihood in (None, each[0])]
    variants = [each for each in variants if fixed.weighting in (None, each[1])]
    if texts:
        best = min(
            (tuned(tried(each, smoothing), "text_alpha", alphas) for each in variants),
            key=lambda x: x.log_loss,
        )
    else:
        best = tried(variants[0], smoothing)
    best = tuned(best, "alpha", alphas) if counted else best
    return tuned(best, "var_smoothing", FLOORS) if gaussian else best


def _descend(choice_at: Callable[[int], Choice], at: int, size: int) -> Choice:
    """Step along a list for as long as the loss falls by more than a thousandth of itself."""
    for step in (-1, 1):
        start = at
        while (
            0 <= at + step < size and choice_at(at + step).log_loss < 0.999 * choice_at(at).log_loss
        ):
            at += step
        if at != start:
            break
    return choice_at(at)


def threshold(margins: np.ndarray, tolerated: float) -> float | None:
    """The margin that a new row exceeds with chance at most `tolerated`, given held-out margins.

    It is the k-th largest of n, where k = ⌊tolerated × (n + 1)⌋. With k = 0, there is none.
    """
    k = int(tolerated * (len(margins) + 1))
    return float(np.sort(margins)[-k]) if k else None
