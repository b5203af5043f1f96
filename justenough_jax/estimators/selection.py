"""Choose the variant and the smoothing, and calibrate, on held-out folds."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from justenough_jax.data import splits
from justenough_jax.estimators import calibration, words
from justenough_jax.estimators.calibration import Calibration
from justenough_jax.estimators.columns import Cells, ColumnStatistics, Smoothing
from justenough_jax.estimators.kernels import chunks, products
from justenough_jax.estimators.kernels.chunks import Scores
from justenough_jax.estimators.kernels.densities import Density, class_moments
from justenough_jax.estimators.kernels.products import Labels
from justenough_jax.estimators.kernels.tables import CodeTable
from justenough_jax.estimators.mixed_statistics import by_kind
from justenough_jax.naive_bayes.counting import log_frequencies

FOLDS = 5
MOST_ROWS_SCORED = 30_000
MOST_SCORES_TO_SEARCH = 2**20  # rows × classes
MOST_SCORES_TO_CALIBRATE = 2**23
HOPELESS = 1.5  # times the best loss so far, which no pseudocount is likely to make up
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


class _Folds:
    """Each fold's statistics of the other folds' rows, and the scores that they give its own.

    Which bins a column has is settled on all the rows, since their labels play no part in that.
    """

    def __init__(
        self,
        table: Mapping[str, Cells],
        columns: Mapping[str, ColumnStatistics],
        labels: Labels,
        classes: int,
        folds: Labels,
    ) -> None:
        self.labels, self.classes, self.folds = labels, classes, folds
        self.order = np.argsort(splits.positions(labels, seed=2**64), kind="stable")
        self.trained = [(folds != fold).astype(float) for fold in range(FOLDS)]
        _, counted, gaussian = by_kind(columns)
        self.texts: list[Any] = [x.matrix for name, x in table.items() if name not in columns]
        self.codes = [columns[name].categories()[1](table[name])[:, None] for name in counted]
        self.counts = [
            [
                products.code_counts(x, int(x.max(initial=0)) + 1, labels, classes, w)[0, :-2].T
                for x in self.codes
            ]
            for w in self.trained
        ]
        self.numbers = np.array([table[name].numbers for name in gaussian]).T
        self.moments = [
            class_moments(self.numbers, labels, classes, w) for w in self.trained if gaussian
        ]
        self.words, self.part = cache(self._words), lru_cache(6)(self._part)

    def rows(self, count: int) -> np.ndarray:
        """Each class has its share of these, or its offset would learn the luck of the draw."""
        return np.sort(self.order[:count])

    def scores(self, count: int, variant: tuple[str, str], smoothing: Smoothing) -> Scores:
        """The log joint probabilities of this many `rows`."""
        parts = [
            (self._prior, 0.5),
            (self._of_words, variant, smoothing.text_alpha) if self.texts else (),
            (self._of_codes, smoothing.alpha) if self.codes else (),
            (self._of_numbers, smoothing.var_smoothing) if self.moments else (),
        ]
        return sum(self.part(count, *part) for part in parts if part)  # type: ignore[return-value]

    def _part(self, count: int, score: Callable, *settings: Any) -> Scores:
        rows = self.rows(count)
        scores = np.empty((len(rows), self.classes))
        if score == self._of_words:
            self.words(settings[0][1])  # once, before the threads ask

        def fill(fold: int) -> None:
            if (is_held := self.folds[rows] == fold).any():
                scores[is_held] = score(fold, rows[is_held], *settings)

        chunks.on_cores(fill, range(FOLDS))
        return scores

    def _prior(self, fold: int, rows: np.ndarray, pseudocount: float) -> Any:
        sizes: Any = np.bincount(self.labels, self.trained[fold], self.classes)
        return log_frequencies(sizes, pseudocount)

    def _words(self, weighting: str) -> list[tuple[Any, list[words.Words]]]:
        """For each column, its weighted messages and each fold's counts."""

        def of_column(counts: Any) -> tuple[Any, list[words.Words]]:
            matrix = words.weighted(counts, "multinomial", weighting)
            count = partial(words.count, matrix, self.labels, self.classes)
            return matrix, chunks.on_cores(lambda w: words.Words.of("", *count(w)), self.trained)

        return list(map(of_column, self.texts))

    def _of_words(self, fold: int, rows: np.ndarray, variant: tuple[str, str], alpha: float) -> Any:
        scores: Any = 0
        for matrix, learned in self.words(variant[1]):
            own, held = learned[fold]._replace(likelihood=variant[0]), matrix[rows]
            scores += own.log_likelihood(held, np.diff(held.indptr) > 0, alpha)
        return scores

    def _of_codes(self, fold: int, rows: np.ndarray, alpha: float) -> Scores:
        codes = np.hstack([x[rows] for x in self.codes])
        return CodeTable(self.counts[fold], alpha).log_likelihood(codes)

    def _of_numbers(self, fold: int, rows: np.ndarray, floor: float) -> Scores:
        return Density(self.moments[fold], floor).log_likelihood(self.numbers[rows])


def choose(
    table: Mapping[str, Cells],
    columns: Mapping[str, ColumnStatistics],
    labels: Labels,
    classes: int,
    folds: Labels,
    fixed: Fixed,
) -> Choice:
    """The settings whose calibrated held-out log loss is lowest, found one at a time.

    `columns` holds what all the rows say of each column of the table that is not text.
    """
    held_out = _Folds(table, columns, labels, classes, folds)
    searched, calibrated = (
        min(len(labels), MOST_ROWS_SCORED, scores // classes)
        for scores in (MOST_SCORES_TO_SEARCH, MOST_SCORES_TO_CALIBRATE)
    )

    @cache
    def tried(variant: tuple[str, str], smoothing: Smoothing, count: int = searched) -> Choice:
        scores, rows = held_out.scores(count, variant, smoothing), held_out.rows(count)
        fitted = Calibration.none(classes)
        if fixed.calibrate:
            fitted = calibration.fit(scores, labels[rows], offsets=True)
        loss = -fitted.log_probabilities(scores)[np.arange(len(rows)), labels[rows]].mean()
        return Choice(*variant, smoothing, fitted, float(loss), scores, rows)

    def tuned(start: Choice, setting: str, values: Sequence[Any]) -> Choice:
        variant = start.text_likelihood, start.weighting
        at = values.index(getattr(start.smoothing, setting))
        smoothings = [start.smoothing._replace(**{setting: value}) for value in values]
        return _descend(lambda i: tried(variant, smoothings[i]), at, len(values))

    alphas = ALPHAS if fixed.alpha is None else (fixed.alpha,)
    smoothing = Smoothing(fixed.alpha or 1.0, fixed.alpha or 0.03, 0.01)
    variants = [each for each in VARIANTS if fixed.text_likelihood in (None, each[0])]
    variants = [each for each in variants if fixed.weighting in (None, each[1])]
    if held_out.texts:
        first, *others = (tried(each, smoothing) for each in variants)
        best = tuned(first, "text_alpha", alphas)
        for other in others:
            if other.log_loss < HOPELESS * best.log_loss:
                best = min(best, tuned(other, "text_alpha", alphas), key=lambda x: x.log_loss)
    else:
        best = tried(variants[0], smoothing)
    best = tuned(best, "alpha", alphas) if held_out.codes else best
    best = tuned(best, "var_smoothing", FLOORS) if held_out.moments else best
    return tried(best[:2], best.smoothing, calibrated) if calibrated > searched else best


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
