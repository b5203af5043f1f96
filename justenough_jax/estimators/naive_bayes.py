"""Naive Bayes for matrices of one kind of feature. Each gives the textbook posterior."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d, validate_data

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.estimators.base import Classifier, readable
from justenough_jax.estimators.columns import spread
from justenough_jax.information import log_softmax, softmax
from justenough_jax.kernels import moments, products, tables
from justenough_jax.kernels.chunks import Scores
from justenough_jax.kernels.moments import Moments
from justenough_jax.kernels.products import Labels, Matrix, Weights
from justenough_jax.kernels.tables import Counts, LogTable


class NaiveBayes(Classifier):
    """What all the likelihoods share. Fitting in batches equals fitting at once.

    A subclass says how to check X, how to count a batch, and how to score one.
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
        return self._posterior(X, None)

    def predict_log_proba(self, X: Any) -> Scores:
        return self._posterior(X, log_softmax)

    def predict_proba(self, X: Any) -> Scores:
        return self._posterior(X, softmax)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_joint_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def class_log_prior_(self) -> Float[np.ndarray, " classes"]:
        return tables.log_prior(self._prior_weights())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _absorb(self, X: Any, y: Any, classes: Any, sample_weight: Any, first: bool) -> Self:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        if y.dtype.kind not in "biu":  # whole numbers are always labels
            check_classification_targets(y)
        x = self._checked(X, reset=first)
        if len(y) != (X if hasattr(X, "shape") else np.asarray(X, object)).shape[0]:
            raise InputError("X and y have different numbers of rows.")
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(y))
        if classes is not None and not np.isin(y, classes).all():
            raise InputError(f"y holds a label that is not among the classes, {classes}.")
        for name in ("alpha", "text_alpha", "var_smoothing"):
            if getattr(self, name, None) is not None:
                checks.within(name, getattr(self, name), 0, 1e100)

        present, codes = np.unique(y, return_inverse=True)
        known = present if classes is None else np.unique(classes)
        known = known if first else np.union1d(known, self.classes_)
        labels = np.searchsorted(known, present)[codes]
        found = self._count(x, labels, len(known), weights)
        sizes = np.bincount(labels, weights, len(known)).astype(float)
        if not first:
            widened = partial(
                spread, places=np.searchsorted(known, self.classes_), classes=len(known)
            )
            found, sizes = self._merged(found, widened), widened(self.class_count_) + sizes
        self.statistics_, self.class_count_, self.classes_ = found, sizes, known
        self._prior_weights()  # so that bad priors are refused now
        return self

    def _posterior(self, X: Any, then: Callable | None) -> Scores:
        check_is_fitted(self, "class_count_")
        x = self._checked(X, reset=False)
        return tables.bayes(self.class_log_prior_, self._log_likelihood(x), then)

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

    def _given_prior(self) -> Any:
        return getattr(self, "class_prior", None)

    def _checked(self, X: Any, reset: bool) -> Any:
        return self._matrix(X, reset, finite="allow-nan")

    def _matrix(self, X: Any, reset: bool, finite: str | bool = False) -> Matrix:
        x = validate_data(self, X, accept_sparse="csr", ensure_all_finite=finite, reset=reset)
        return readable(x)

    def _count(self, x: Any, labels: Labels, classes: int, weights: Weights) -> Any:
        raise NotImplementedError

    def _merged(self, new: Any, widened: Callable[[np.ndarray], np.ndarray]) -> Any:
        """The statistics so far and the `new`. `widened` makes room in an array for new classes."""
        return self.statistics_.over_classes(widened).merge(new)

    def _log_likelihood(self, x: Any) -> Scores:
        raise NotImplementedError


def _checked_weights(sample_weight: Any, rows: int) -> Float[np.ndarray, " rows"]:
    weights = np.asarray(sample_weight, float)
    if weights.shape not in ((), (rows,)) or not weights.any():
        raise InputError(f"sample_weight must be {rows} weights, one for each row, not all zero.")
    checks.within("A row's weight", weights, 0, 1e100)
    return np.broadcast_to(weights, rows).copy()


class GaussianNB(NaiveBayes):
    """Normal features.

    The variance floor is `var_smoothing` times each feature's *own* variance.
    """

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    @property
    def theta_(self) -> Counts:
        return self.statistics_.mean

    @property
    def var_(self) -> Counts:
        model = self.statistics_.fit(self.var_smoothing)
        return np.where(model.varies, model.variance, 0)

    @property
    def class_prior_(self) -> Float[np.ndarray, " classes"]:
        return np.exp(self.class_log_prior_)

    def _given_prior(self) -> Any:
        return self.priors

    def _checked(self, X: Any, reset: bool) -> Matrix:
        """Infinity shows in the sums, so there is no need to pass over the rows to look for it."""
        return self._matrix(X, reset)

    _count = staticmethod(Moments.of)

    def _log_likelihood(self, x: Matrix) -> Scores:
        return moments.log_likelihood(self.statistics_.fit(self.var_smoothing), x)


class _WordCounts(NaiveBayes):
    """The statistics are a list of arrays of counts, which add up."""

    likelihood: str

    def __init__(
        self, *, alpha: Any = 1.0, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        self.alpha = alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    @property
    def feature_count_(self) -> Counts:
        return self.statistics_[0]

    @property
    def feature_log_prob_(self) -> Counts:
        return self._table().present

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on measurements, which are not counts
        tags.input_tags.positive_only = self.likelihood != "bernoulli"
        return tags

    def _merged(self, new: list[Counts], widened: Callable) -> list[Counts]:
        return [widened(old) + more for old, more in zip(self.statistics_, new, strict=True)]

    def _table(self) -> LogTable:
        return tables.fit(self.likelihood, self.statistics_, self.alpha)


class MultinomialNB(_WordCounts):
    """Counts of words. `alpha`, a number or one for each word, is added to every count."""

    likelihood = "multinomial"

    def _checked(self, X: Any, reset: bool) -> Matrix:
        x = self._matrix(X, reset)
        values = x.data if sparse.issparse(x) else x
        if np.fmin.reduce(values, axis=None, initial=0) < 0:
            raise InputError(
                f"Negative values in data passed to {type(self).__name__}: these are counts."
            )
        if np.fmax.reduce(values, axis=None, initial=0) == np.inf:
            raise InputError("A count must not be infinity.")
        return x

    def _count(self, x: Matrix, labels: Labels, classes: int, weights: Weights) -> list[Counts]:
        return [products.class_totals(x, labels, classes, weights)]

    def _log_likelihood(self, x: Matrix) -> Scores:
        return self._table().log_likelihood(x)


class ComplementNB(MultinomialNB):
    """Counts of words, weighed by their rarity in the other classes.

    As in scikit-learn, the classes' sizes are not used as a prior. A given `class_prior` is.
    """

    likelihood = "complement"

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
    ) -> None:
        super().__init__(alpha=alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.norm = norm

    def _table(self) -> LogTable:
        weights = super()._table().present
        return LogTable(weights / weights.sum(axis=1, keepdims=True) if self.norm else weights)

    def _log_likelihood(self, x: Matrix) -> Scores:
        scores = super()._log_likelihood(x)
        if self.class_prior is None:
            scores -= np.nan_to_num(self.class_log_prior_, neginf=0)
        return scores


class BernoulliNB(_WordCounts):
    """Words that are present, meaning above `binarize`, or absent. Absence is evidence too."""

    likelihood = "bernoulli"

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        super().__init__(alpha=alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.binarize = binarize

    def _checked(self, X: Any, reset: bool) -> tuple[Matrix, Matrix | None]:
        """Which entries are present, and which are unknown."""
        x, threshold = super()._checked(X, reset), self.binarize or 0
        if sparse.issparse(x):
            checks.within("For sparse input, binarize", threshold, 0)
            x = x if x.has_canonical_format else sparse.csr_array(x.tocoo())
        has_gaps = np.isnan(x.data if sparse.issparse(x) else x).any()
        unknown = products.entries(x, np.isnan) if has_gaps else None
        return products.entries(x, lambda values: values > threshold), unknown

    def _count(self, x: Any, labels: Labels, classes: int, weights: Weights) -> list[Counts]:
        present = products.class_totals(x[0], labels, classes, weights)
        unknown = 0 if x[1] is None else products.class_totals(x[1], labels, classes, weights)
        return [
            present,
            (np.bincount(labels, weights, classes)[:, None] - present - unknown).clip(0),
        ]

    def _log_likelihood(self, x: Any) -> Scores:
        return self._table().log_likelihood(*x)
