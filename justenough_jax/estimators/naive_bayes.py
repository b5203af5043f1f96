"""Naive Bayes for matrices of one kind of feature. Each gives the textbook posterior."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse
from sklearn.utils import Tags

from justenough_jax import moments
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.estimators.base import Classifier, row_weights
from justenough_jax.estimators.columns import spread
from justenough_jax.estimators.kernels import chunks, on_device, products, tables
from justenough_jax.estimators.kernels.chunks import Matrix, Scores
from justenough_jax.estimators.kernels.densities import Density, class_moments
from justenough_jax.estimators.kernels.products import Counts, Labels, Weights
from justenough_jax.estimators.kernels.tables import LogTable
from justenough_jax.naive_bayes import bernoulli, multinomial
from justenough_jax.naive_bayes.counting import log_frequencies
from justenough_jax.tuned.softmax import log_normalised

SMOOTHING = "alpha", "text_alpha", "var_smoothing"
OTHER_SETTINGS = "class_prior", "fit_prior", "min_categories", "norm", "priors", "widen_constants"


class NaiveBayes(Classifier):
    """What all the likelihoods share. Fitting in batches equals fitting at once.

    A subclass says how to check X, count a batch, smooth the counts into a model, and score rows.
    """

    class_count_: Float[np.ndarray, " classes"]
    statistics_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, and learn these rows."""
        return self._absorb(X, y, None, sample_weight, first=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. `classes` may be left out, and a new class may come at any time."""
        return self._absorb(X, y, classes, sample_weight, first=not hasattr(self, "class_count_"))

    def predict_joint_log_proba(self, X: Any) -> Scores:
        """log P(c) + log P(x | c), up to a constant for each row."""
        return self._posterior(X, np.asarray)

    def predict_log_proba(self, X: Any) -> Scores:
        return self._posterior(X, log_normalised)

    def predict_proba(self, X: Any) -> Scores:
        return self._posterior(X, lambda joint: np.exp(log_normalised(joint)))

    def predict(self, X: Any) -> np.ndarray:
        best = self._posterior(X, lambda joint: joint.argmax(axis=1))
        return self.classes_[best]

    @property
    def class_log_prior_(self) -> Float[np.ndarray, " classes"]:
        return log_frequencies(self._prior_weights())  # type: ignore[arg-type,return-value]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _absorb(self, X: Any, y: Any, classes: Any, sample_weight: Any, first: bool) -> Self:
        x = self._checked(X, reset=first)
        rows = (X if hasattr(X, "shape") else np.asarray(X, object)).shape[0]
        known, labels = self._labels(y, rows, classes)
        weights = row_weights(sample_weight, rows)
        for name in SMOOTHING:
            if getattr(self, name, None) is not None:
                checks.within(name, getattr(self, name), 0, 1e100)
        if not first:
            own, known = known, np.union1d(known, self.classes_)
            labels = np.searchsorted(known, own).astype(np.int32)[labels]
        statistics = self._count(x, labels, len(known), weights)
        sizes = np.bincount(labels, weights, len(known)).astype(float)
        if not first:
            widened = partial(
                spread, places=np.searchsorted(known, self.classes_), classes=len(known)
            )
            statistics, sizes = (
                self._merged(statistics, widened),
                widened(self.class_count_) + sizes,
            )
        self.statistics_, self.class_count_, self.classes_ = statistics, sizes, known
        self._models: dict[bytes, Any] = {}
        self._prior_weights()  # so that bad priors are refused now
        return self

    def _posterior(self, X: Any, then: Callable) -> Any:
        """The model is kept from call to call, until a parameter changes."""
        self._require_fitted()
        x = self._checked(X, reset=False)
        key = pickle.dumps([getattr(self, name, None) for name in SMOOTHING + OTHER_SETTINGS])
        if (fitted := self._models.get(key)) is None:
            self._models.clear()
            fitted = self._models[key] = self._log_prior_in_use(), self._model()
        return tables.bayes(fitted[0], self._log_likelihood(fitted[1], x), then)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {**state, "_models": {}} if "_models" in state else state

    def _prior_weights(self) -> Float[np.ndarray, " classes"]:
        """A class with no rows yet has no likelihood, and so probability 0 whatever its prior."""
        given, seen = self._given_prior(), self.class_count_ > 0
        if given is None:
            return self.class_count_ if getattr(self, "fit_prior", True) else 1.0 * seen
        prior = np.asarray(given, float)
        if prior.shape != seen.shape or (prior < 0).any() or not np.isclose(prior.sum(), 1):
            raise InputError(
                f"The priors must be {len(seen)} numbers, one for each class, that sum to 1."
            )
        return prior * seen

    def _log_prior_in_use(self) -> Float[np.ndarray, " classes"]:
        return self.class_log_prior_

    def _given_prior(self) -> Any:
        return getattr(self, "class_prior", None)

    def _checked(self, X: Any, reset: bool) -> Any:
        """A bad value shows in the sums, so there is no need to pass over the rows for it."""
        return self._matrix(X, reset)

    def _count(self, x: Any, labels: Labels, classes: int, weights: Weights) -> Any:
        raise NotImplementedError

    def _merged(self, new: Any, widened: Callable[[np.ndarray], np.ndarray]) -> Any:
        """The statistics so far and the `new`. `widened` makes room in an array for new classes."""
        raise NotImplementedError

    def _model(self) -> Any:
        raise NotImplementedError

    def _log_likelihood(self, model: Any, x: Any) -> Scores:
        return model.log_likelihood(x)


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianNB(NaiveBayes):
    """Normal features.

    The variance floor is `var_smoothing` times each feature's *own* variance. With
    `widen_constants`, a feature that is constant in a class of n rows gets that variance / (n + 1).
    """

    priors: Any = None
    var_smoothing: float = 1e-09
    widen_constants: bool = True

    @property
    def theta_(self) -> Counts:
        return self.statistics_.mean

    @property
    def var_(self) -> Counts:
        model = self._model().model
        return np.where(model.varies, model.variance, 0)

    @property
    def class_prior_(self) -> Float[np.ndarray, " classes"]:
        return np.exp(self.class_log_prior_)

    def _given_prior(self) -> Any:
        return self.priors

    _count = staticmethod(class_moments)

    def _merged(self, new: moments.Moments, widened: Callable) -> moments.Moments:
        return moments.merge(moments.Moments(*map(widened, self.statistics_)), new)

    def _model(self) -> Density:
        return Density(self.statistics_, self.var_smoothing, self.widen_constants)


@dataclass(eq=False, repr=False, kw_only=True)
class _WordCounts(NaiveBayes):
    """The statistics are a list of arrays of counts, which add up."""

    likelihood: ClassVar[str]

    alpha: Any = 1.0
    fit_prior: bool = True
    class_prior: Any = None

    @property
    def feature_count_(self) -> Counts:
        return self.statistics_[0]

    @property
    def feature_log_prob_(self) -> Counts:
        return self._model().present

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on measurements, which are not counts
        tags.input_tags.positive_only = self.likelihood != "bernoulli"
        return tags

    def _merged(self, new: list[Counts], widened: Callable) -> list[Counts]:
        return [widened(old) + more for old, more in zip(self.statistics_, new, strict=True)]

    def _model(self) -> LogTable:
        return tables.fit(self.likelihood, self.statistics_, self.alpha)


class MultinomialNB(_WordCounts):
    """Counts of words. `alpha`, a number or one for each word, is added to every count."""

    likelihood = "multinomial"

    def _count(self, x: Matrix, labels: Labels, classes: int, weights: Weights) -> list[Counts]:
        if chunks.is_for_host(x):
            return [self._verified(products.class_totals(x, labels, classes, weights), x)]
        counts = on_device.statistics(multinomial, x, labels, weights, classes).counts
        return [self._verified(counts.value + counts.remainder, x)]

    def _log_likelihood(self, model: LogTable, x: Matrix) -> Scores:
        if not chunks.is_for_host(x):
            self._check_counts(x)
        scores = model.log_likelihood(x) if chunks.is_for_host(x) else model.on_device(x)
        self._verified(scores.max(), x)
        return scores

    def _verified(self, sums: np.ndarray, x: Matrix) -> np.ndarray:
        """A bad count shows in the sums, and only then is it looked for."""
        if not (sums < np.inf).all():
            self._check_counts(x)
            raise InputError("A count is too large to add up.")
        return sums

    def _check_counts(self, x: Matrix) -> None:
        name = type(self).__name__
        message = f"Negative values in data passed to {name}: these are counts."
        checks.none(_is_negative, _entries(x), message)
        checks.none(checks.is_infinite, _entries(x), "A count must not be infinity.")


@dataclass(eq=False, repr=False, kw_only=True)
class ComplementNB(MultinomialNB):
    """Counts of words, weighed by their rarity in the other classes.

    As in scikit-learn, the classes' sizes are not used as a prior. A given `class_prior` is.
    """

    likelihood = "complement"

    norm: bool = False

    def _model(self) -> LogTable:
        table = super()._model()
        return LogTable(table.present / table.present.sum(axis=1)[:, None]) if self.norm else table

    def _log_prior_in_use(self) -> Float[np.ndarray, " classes"]:
        is_given = self.class_prior is not None
        return self.class_log_prior_ if is_given else np.where(self.class_count_ > 0, 0, -np.inf)


@dataclass(eq=False, repr=False, kw_only=True)
class BernoulliNB(_WordCounts):
    """Words that are present, meaning above `binarize`, or absent. Absence is evidence too."""

    likelihood = "bernoulli"

    binarize: float | None = 0.0

    def _checked(self, X: Any, reset: bool) -> Matrix:
        x = self._matrix(X, reset)
        if sparse.issparse(x):
            checks.within("For sparse input, binarize", self.binarize or 0, 0)
            return x if x.has_canonical_format else sparse.csr_array(x.tocoo())
        return x

    def _count(self, x: Matrix, labels: Labels, classes: int, weights: Weights) -> list[Counts]:
        is_unknown, threshold = self._gaps(x), float(self.binarize or 0)
        if not chunks.is_for_host(x):
            seen = on_device.statistics(bernoulli, x, labels, weights, classes, origin=threshold)
            return [seen.present.value, seen.absent.value]
        totals = partial(products.class_totals, x, labels, classes, weights)
        present, unknown = totals(self._is_present), totals(is_unknown) if is_unknown else 0
        return [
            present,
            (np.bincount(labels, weights, classes)[:, None] - present - unknown).clip(0),
        ]

    def _log_likelihood(self, model: LogTable, x: Matrix) -> Scores:
        is_unknown = self._gaps(x)
        if not chunks.is_for_host(x):
            return model.on_device(x, origin=float(self.binarize or 0))
        return model.log_likelihood(x, self._is_present, is_unknown)

    def _is_present(self, x: np.ndarray) -> np.ndarray:
        return (x > float(self.binarize or 0)).astype(float)

    def _gaps(self, x: Matrix) -> Callable | None:
        """What marks the unknown entries, if there are any."""
        if checks.is_whole(x) or np.isfinite(checks.extremes(_entries(x))).all():
            return None
        checks.none(checks.is_infinite, _entries(x), "X must not hold infinity.")
        return lambda x: np.isnan(x).astype(float)


def _entries(x: Matrix) -> Any:
    return x.data if sparse.issparse(x) else x


def _is_negative(x: Any) -> Any:
    return x < 0
