"""A multi-layer perceptron, trained on the hand-derived gradients."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from justenough_jax._support import checks
from justenough_jax._support.errors import Diverged, InputError
from justenough_jax.data import splits
from justenough_jax.estimators import calibration, feeding, fitting, planning
from justenough_jax.estimators.base import Classifier, Labels
from justenough_jax.estimators.ensemble import Ensemble
from justenough_jax.estimators.feeding import Feed
from justenough_jax.estimators.fitting import Measures
from justenough_jax.estimators.kernels import chunks
from justenough_jax.estimators.kernels.chunks import Matrix, Scores
from justenough_jax.network import loop
from justenough_jax.sampling import key_from_seed

FEWEST_TO_CALIBRATE = 10
EXPLODED = 100  # a cost this many times the first has diverged, even if it is still finite
SLOWEST_RATE = 1e-6


class Progress(NamedTuple):
    """All that is needed to carry on after an epoch. The run's weights are an ensemble's."""

    run: loop.Run
    history: tuple[Measures, ...]


@dataclass(eq=False, repr=False)
class MLPClassifier(Classifier):
    """Parameters that scikit-learn's `MLPClassifier` also has mean the same here. See the manual.

    By default a share of the rows validates: it picks the best epoch, and the temperature that
    makes the probabilities honest. Scale the inputs to about 1, beforehand or with `input_scale`.
    """

    hidden_layer_sizes: Sequence[int] | int = (128, 64)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adamw"
    alpha: float | None = None
    batch_size: int | str = 128
    learning_rate: str | None = None
    learning_rate_init: float | None = None
    power_t: float = 0.5
    max_iter: int | None = None
    shuffle: bool = True
    random_state: Any = None
    tol: float | None = None
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool | str | None = None
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-08
    n_iter_no_change: int | None = None
    cost: str = "xe"
    schedule: str | None = None
    weight_decay: float | None = None
    label_smoothing: float = 0.0
    dropout: float = 0.0
    class_weight: dict | str | None = None
    n_estimators: int = 1
    augment: Sequence[int] | None = None
    input_scale: float = 1.0
    bfloat16: bool = False

    def fit(self, X: Any, y: Any) -> Self:
        """Train. If training diverges after a good epoch, keep the best before that, and warn."""
        return self._run(self.epochs(X, y))

    @available_if(lambda self: self.solver != "lbfgs")
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """One more pass, over all these rows. The first call must name all the classes."""
        if planning.stopping_of(self) is True:
            raise InputError("partial_fit does not support early_stopping=True.")
        if classes is None and not hasattr(self, "ensemble_"):
            raise InputError("classes must be passed on the first call to partial_fit.")
        return self._run(self._epochs(X, y, None, classes, is_partial=True))

    def epochs(
        self, X: Any, y: Any, restore: Callable[[Progress], Progress] | None = None
    ) -> Iterator[Progress]:
        """`fit`, pausing after each epoch. `restore` turns the starting point into a saved one."""
        return self._epochs(X, y, restore, None, is_partial=False)

    def predict_proba(self, X: Any) -> Scores:
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Scores:
        scores = self._scores(X)
        return self.ensemble_.calibration.log_probabilities(scores)

    def predict(self, X: Any) -> np.ndarray:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def coefs_(self) -> list[Float[np.ndarray, "fan_in fan_out"]]:
        """Each layer's weights, to be read. As in scikit-learn, two classes have one output."""
        return [layer.weights for layer in self.ensemble_.as_one_network()]  # type: ignore[misc]

    @property
    def intercepts_(self) -> list[Float[np.ndarray, " fan_out"]]:
        return [layer.bias for layer in self.ensemble_.as_one_network()]  # type: ignore[misc]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _run(self, epochs: Iterator[Progress]) -> Self:
        for progress in epochs:
            if self.verbose:
                cost = progress.history[-1].training_cost
                print(f"Iteration {len(progress.history)}, loss = {cost:.8f}")
        if self.advice_:
            warnings.warn(self.advice_, ConvergenceWarning, stacklevel=3)
        return self

    def _epochs(
        self, X: Any, y: Any, restore: Callable | None, classes: Any, is_partial: bool
    ) -> Iterator[Progress]:
        goes_on = (is_partial or self.warm_start) and hasattr(self, "ensemble_")
        x, seed = self._inputs(X, reset=not goes_on), self._seed()
        own_classes, labels = self._labels(
            y, x.shape[0], self.classes_ if goes_on and classes is None else classes
        )
        if len(own_classes) < 2:
            raise InputError("There is only one class, so there is nothing to tell apart.")
        if goes_on and not np.array_equal(own_classes, self.classes_):
            raise InputError(f"The classes must stay as they were: {self.classes_}.")
        rows, held = np.arange(len(labels)), np.arange(0)
        if not is_partial and (share := planning.validation_share(self, len(labels))):
            rows, held = splits.hold_out(labels, share, seed, feeding.copies(x))
        plan = planning.plan(self, max(len(rows), 1), x.shape[1], len(own_classes), is_partial)
        design, importance = plan.design, self._importance(own_classes, labels)
        bags = rows[None]
        if design.members > 1:  # each sees its own bootstrap sample: bagging
            bags = np.random.default_rng(seed).choice(rows, (design.members, len(rows)))
        scale = None if design.augment else design.input_scale
        feed = feeding.Feed(x, labels, importance, bags, design.batch_size, scale)
        self.plan_, self.advice_ = plan, ""
        first = self._start(seed, feed, goes_on, is_partial)
        if self.solver == "lbfgs":
            limits = plan.epochs, max(plan.patience.tolerance, 0)
            hyper = feed.send(_in_float32(plan.hyper))
            kept, costs = fitting.by_lbfgs(
                first.run.kept, list(feed.parts(None)), hyper, design, *limits
            )
            last = Progress(first.run._replace(kept=kept), (*first.history, *map(Measures, costs)))
        else:
            validation = None
            if plan.stopping and not is_partial:  # with no rows to spare, some do both jobs
                validation = feed.of(held if len(held) else rows[: planning.MOST_VALIDATION_ROWS])
            last = restore(first) if restore else first
            epochs = 1 if is_partial else plan.epochs
            for last in self._trained(first, last, epochs, feed, validation, seed):  # noqa: B020
                yield last
        self.classes_, self.n_iter_ = own_classes, len(last.history) - len(first.history)
        self._finish(last, chunks.take(x, held) if len(held) else None, labels[held])

    def _start(self, seed: int, feed: Feed, goes_on: bool, is_partial: bool) -> Progress:
        """A partial fit keeps the optimiser's state too, if that is of the same optimiser."""
        design, members = self.plan_.design, self.ensemble_.members if goes_on else None
        if goes_on and (design.sizes, design.members) != (self._design.sizes, self._design.members):
            raise InputError("To go on training, the networks' sizes must stay as they were.")
        if goes_on and is_partial and design.optimiser == self._design.optimiser:
            states = feed.send(self._states)
        else:
            states = fitting.first_states(*feed.send((key_from_seed(seed), members)), design)
            self.t_: int = self.t_ if goes_on else 0
        history = self.history_ if goes_on else ()
        earlier = [] if self.plan_.stopping else [epoch.training_cost for epoch in history]
        return Progress(
            loop.Run(states, states.params, record=min(earlier, default=math.inf)), history
        )

    def _trained(
        self,
        first: Progress,
        now: Progress,
        epochs: int,
        feed: Feed,
        validation: Feed | None,
        seed: int,
    ) -> Iterator[Progress]:
        """Each epoch, until there have been so many, or training stalls or diverges."""
        plan, (run, history), peak = self.plan_, now, self.plan_.hyper.rate

        @cache
        def limit() -> float:
            """At the start, Σ W² is less than twice the layers' sizes."""
            cost, *_ = fitting.measure(
                first.run.kept, (validation or feed).parts(None), plan.design
            )
            return EXPLODED * max(cost, 1) + plan.hyper.penalty * sum(plan.design.sizes)

        @lru_cache(1)
        def with_rate(rate: float) -> fitting.Hyperparameters:
            return feed.send(_in_float32(plan.hyper._replace(rate=rate)))

        def advance(run: loop.Run) -> loop.Epoch:
            rate = peak / (self.t_ + 1) ** self.power_t if plan.policy == "invscaling" else peak
            rng = np.random.default_rng([seed, len(history)]) if self.shuffle else None
            states, cost = fitting.advance(run.state, feed.parts(rng), with_rate(rate), plan.design)
            checked: tuple[float, ...] = ()
            if validation:
                checked = fitting.measure(states.params, validation.parts(None), plan.design)
            if not all(map(math.isfinite, (cost, *checked))) or (
                cost > EXPLODED and cost > limit()
            ):
                raise Diverged(
                    f"Training diverged in epoch {len(history) + 1}: the cost reached {cost:.3g}. "
                    f"Try a learning rate below {plan.hyper.rate / 10:g}."
                )
            measures, self.t_ = Measures(cost, *checked), self.t_ + feed.bags.shape[1]
            judged = -plan.score(measures) if validation else None
            watched = -measures.validation_accuracy if plan.stopping is True else cost
            return loop.Epoch(states, states.params, measures, judged, watched)

        try:
            while True:
                left = epochs - run.epochs
                for run, measures in loop.each_epoch(run, advance, left, *plan.patience):  # noqa: B020
                    history = (*history, measures)
                    yield Progress(run, history)
                if run.epochs >= epochs or plan.policy != "adaptive" or peak <= SLOWEST_RATE:
                    return
                run, peak = run._replace(waited=0), peak / 5
        except Diverged as error:
            self.advice_ = str(error)
            if not history:
                raise Diverged(f"{error} No epoch gave a model to keep.") from None

    def _finish(self, last: Progress, held: Matrix, labels: Labels) -> None:
        design = self.plan_.design
        self._record(last.history)
        self._states, self._design = last.run.state._replace(params=last.run.kept), design
        is_binary = design.sizes[-1] == 2
        self.n_layers_ = len(design.sizes)
        self.n_outputs_ = 1 if is_binary else design.sizes[-1]
        self.out_activation_ = "logistic" if is_binary else "softmax"
        plain, members = (
            calibration.Calibration.none(design.sizes[-1]),
            jax.device_get(last.run.kept),
        )
        ensemble = Ensemble(members, design.activation, design.cost, design.input_scale, plain)
        self._resident = ensemble.resident()
        if self.plan_.stopping == planning.KEEP_BEST and len(labels) >= FEWEST_TO_CALIBRATE:
            scores = ensemble.scores(held, self._resident)
            ensemble = ensemble._replace(calibration=calibration.fit(scores, labels, offsets=False))
        self.ensemble_ = ensemble

    def _record(self, history: tuple[Measures, ...]) -> None:
        """The course of training, under scikit-learn's names."""
        self.history_ = history
        self.loss_curve_ = [epoch.training_cost for epoch in history]
        self.loss_, self.best_loss_ = self.loss_curve_[-1], min(self.loss_curve_)
        scores = np.nan_to_num(list(map(self.plan_.score, history)), nan=-np.inf)
        is_validated = np.isfinite(scores[-1])
        self.best_epoch_ = 1 + int(scores.argmax()) if is_validated else len(scores)
        accuracies = [epoch.validation_accuracy for epoch in history]
        self.validation_scores_ = accuracies if is_validated else None
        self.best_validation_score_ = accuracies[self.best_epoch_ - 1] if is_validated else None

    def _scores(self, X: Any) -> Scores:
        self._require_fitted()
        return self.ensemble_.scores(self._inputs(X, reset=False), self._resident)

    def _inputs(self, X: Any, reset: bool) -> Matrix:
        """Images of bytes stay bytes, and a JAX array stays as it is."""
        x = self._matrix(X, reset)
        if not isinstance(x, jax.Array) and x.dtype != np.uint8:
            with np.errstate(over="ignore"):
                x = x.astype(np.float32, copy=False)
        checks.finite("X, in float32,", x.data if sparse.issparse(x) else x)
        return x

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return checks.whole_number("The seed", self.random_state, 0, 2**64 - 1)
        return int(check_random_state(self.random_state).randint(2**31))

    def _importance(self, classes: np.ndarray, labels: Labels) -> np.ndarray | None:
        if self.class_weight is None:
            return None
        weights = compute_class_weight(self.class_weight, classes=classes, y=classes[labels])
        checks.within("A class's weight", weights, 1e-12, 1e12)
        return (weights[labels] / weights[labels].mean()).astype(np.float32)


def _in_float32(hyper: fitting.Hyperparameters) -> fitting.Hyperparameters:
    return fitting.Hyperparameters(*np.array(hyper, np.float32))
