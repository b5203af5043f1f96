"""A multi-layer perceptron, trained on the hand-derived gradients."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax._support.errors import Diverged, InputError
from justenough_jax.data import splits
from justenough_jax.estimators import calibration, fitting
from justenough_jax.estimators.base import Classifier
from justenough_jax.estimators.ensemble import Ensemble
from justenough_jax.network import ACTIVATIONS, training
from justenough_jax.sampling import key_from_seed

STEPS = 9000
FEWEST_EPOCHS = 3
MOST_EPOCHS = 200
AUGMENTED_EPOCHS = 4
MOST_VALIDATION_ROWS = 5000
FEWEST_TO_CALIBRATE = 10
MOST_PARAMETERS = 100_000_000
EXPLODED = 100  # a cost this many times the first has diverged, even if it is still finite
DTYPES = [np.float32, np.uint8]


class Progress(NamedTuple):
    """All that is needed to carry on after an epoch."""

    fit: fitting.Fit
    history: tuple[fitting.Measures, ...]


class MLPClassifier(Classifier):
    """Parameters that scikit-learn's `MLPClassifier` also has mean the same here. See the manual.

    A share of the rows validates: it picks the best epoch, and the temperature that makes the
    probabilities honest. Inputs should be scaled to about 1, beforehand or with `input_scale`.
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (128, 64),
        activation: str = "relu",
        *,
        cost: str = "xe",
        solver: str = "adamw",
        learning_rate_init: float | None = None,
        schedule: str = "one-cycle",
        batch_size: int = 128,
        max_iter: int | None = None,
        weight_decay: float | None = None,
        label_smoothing: float = 0.0,
        dropout: float = 0.0,
        class_weight: dict | str | None = None,
        n_estimators: int = 1,
        augment: Sequence[int] | None = None,
        input_scale: float = 1.0,
        bfloat16: bool = False,
        validation_fraction: float = 0.1,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.cost = cost
        self.solver = solver
        self.learning_rate_init = learning_rate_init
        self.schedule = schedule
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.weight_decay = weight_decay
        self.label_smoothing = label_smoothing
        self.dropout = dropout
        self.class_weight = class_weight
        self.n_estimators = n_estimators
        self.augment = augment
        self.input_scale = input_scale
        self.bfloat16 = bfloat16
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train, and keep the best epoch. If training diverges after a good epoch, warn."""
        for _ in self.epochs(X, y):
            pass
        if self.advice_:
            warnings.warn(self.advice_, ConvergenceWarning, stacklevel=2)
        return self

    def epochs(
        self, X: Any, y: Any, restore: Callable[[Progress], Progress] | None = None
    ) -> Iterator[Progress]:
        """`fit`, pausing after each epoch. `restore` turns the starting point into a saved one."""
        X, y = validate_data(self, X, y, dtype=DTYPES, ensure_min_samples=2)
        labels, seed = self._learn_classes(y), self._seed()
        if len(self.classes_) < 2:
            raise InputError("There is only one class, so there is nothing to tell apart.")
        checks.within("validation_fraction", self.validation_fraction, 0, 0.49)
        share = min(self.validation_fraction, MOST_VALIDATION_ROWS / len(X))
        kept, held = splits.hold_out(labels, share, seed)
        self.hyperparameters_ = settings = self._hyperparameters(len(kept), X.shape[1])
        checked = held if len(held) else kept[:MOST_VALIDATION_ROWS]
        validation, weights = devices.put(
            (fitting.Validation(X[checked], labels[checked]), self._class_weights(y))
        )
        state_key, bag_key = jax.random.split(key_from_seed(seed))
        parts, steps = _parts(bag_key, X, labels, kept, settings)

        progress = Progress(fitting.begin(state_key, steps, settings), ())
        limit = EXPLODED * max(fitting.first_cost(progress.fit, validation, weights, settings), 1)
        progress, self.advice_ = restore(progress) if restore else progress, ""
        while len(progress.history) < settings.epochs:
            fit, measures = fitting.advance(progress.fit, parts(), validation, weights, settings)
            if self._diverged(measures, progress.history, limit):
                break
            progress = Progress(fit, (*progress.history, measures))
            yield progress
        self._finish(progress, X[held], labels[held])

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        """The calibrated probability of each class."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        check_is_fitted(self, "ensemble_")
        return self.ensemble_.log_probabilities(validate_data(self, X, dtype=DTYPES, reset=False))

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return checks.whole_number("The seed", self.random_state, 0, 2**64 - 1)
        return int(check_random_state(self.random_state).randint(2**31))

    def _class_weights(self, y: np.ndarray) -> np.ndarray | None:
        if self.class_weight is None:
            return None
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        checks.within("A class's weight", weights, 1e-12, 1e12)
        return np.float32(weights / weights[np.searchsorted(self.classes_, y)].mean())  # type: ignore[return-value]

    def _hyperparameters(self, rows: int, inputs: int) -> fitting.Hyperparameters:
        hidden = [
            checks.whole_number("A layer's size", n) for n in np.atleast_1d(self.hidden_layer_sizes)
        ]
        sizes = inputs, *hidden, len(self.classes_)
        members = checks.whole_number("The number of networks", self.n_estimators, high=1000)
        parameters = members * sum(map(math.prod, zip(sizes, sizes[1:], strict=False)))  # noqa: RUF007
        checks.whole_number("The number of weights", parameters, high=MOST_PARAMETERS)
        activation = "sigmoid" if self.activation == "logistic" else self.activation
        checks.choice("activation", activation, ACTIVATIONS)
        checks.choice("cost", self.cost, dict.fromkeys(("xe", "tse")))  # those that give logits
        checks.choice("schedule", self.schedule, fitting.SCHEDULES)
        usual = checks.choice("optimiser", self.solver, fitting.OPTIMISERS)
        rate = usual.rate if self.learning_rate_init is None else self.learning_rate_init
        decay = usual.weight_decay if self.weight_decay is None else self.weight_decay
        checks.within("The learning rate", rate, 1e-12, 1e30)
        checks.within("Weight decay", decay, 0, 1e6)
        checks.within("Label smoothing", self.label_smoothing, 0, 0.9)
        checks.within("Dropout", self.dropout, 0, 0.95)
        if self.augment and (math.prod(self.augment) != inputs or min(self.augment[:2]) < 2):
            raise InputError(f"Images of shape {self.augment} do not have {inputs} values.")

        batch_size = min(checks.whole_number("The batch size", self.batch_size), rows)
        epochs = self.max_iter
        if epochs is None:  # a small set needs many passes to make enough steps
            epochs = STEPS // training.steps_per_epoch(rows, batch_size)
            epochs = min(max(epochs, FEWEST_EPOCHS), MOST_EPOCHS)
            epochs *= AUGMENTED_EPOCHS if self.augment else 1
        return fitting.Hyperparameters(
            sizes=sizes,
            activation=activation,
            cost=self.cost,
            optimiser=self.solver,
            rate=float(rate),
            schedule=self.schedule,
            weight_decay=float(decay),
            batch_size=batch_size,
            epochs=checks.whole_number("The number of epochs", epochs, high=100_000),
            label_smoothing=float(self.label_smoothing),
            dropout=float(self.dropout),
            members=members,
            input_scale=float(self.input_scale),
            augment=tuple(self.augment) if self.augment else None,
            bfloat16=bool(self.bfloat16),
        )

    def _diverged(
        self, measures: fitting.Measures, history: Sequence[fitting.Measures], limit: float
    ) -> bool:
        if np.isfinite(measures).all() and measures.training_cost <= limit:
            return False
        self.advice_ = (
            f"Training diverged in epoch {len(history) + 1}: the cost reached "
            f"{measures.training_cost:.3g}. Try a learning rate below "
            f"{self.hyperparameters_.rate / 10:g}."
        )
        if not history:
            raise Diverged(f"{self.advice_} No epoch gave a model to keep.")
        return True

    def _finish(self, progress: Progress, x: np.ndarray, labels: np.ndarray) -> None:
        settings, self.history_ = self.hyperparameters_, progress.history
        self.n_iter_ = len(self.history_)
        self.best_epoch_ = 1 + int(np.argmin([measures.brier for measures in self.history_]))
        plain = calibration.Calibration.none(len(self.classes_))
        members = jax.device_get(progress.fit.best)
        found = Ensemble(members, settings.activation, settings.cost, settings.input_scale, plain)
        if len(x) >= FEWEST_TO_CALIBRATE:
            found = found._replace(
                calibration=calibration.fit(found.scores(x), labels, offsets=False)
            )
        self.ensemble_ = found


def _parts(
    key: jax.Array,
    x: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    settings: fitting.Hyperparameters,
) -> tuple[Callable[[], Iterable[fitting.Part]], int]:
    """What gives an epoch's parts, and an epoch's steps. Data that fits stays on the device."""
    count = max(1, math.ceil(x.nbytes / devices.memory_budget()))
    if count == 1:
        whole = fitting.Part(*devices.put((x, labels, fitting.bags(key, rows, settings.members))))
        return lambda: [whole], training.steps_per_epoch(len(rows), settings.batch_size)
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    mixed = rng.permutation(rows)  # they may be sorted
    shares = [np.sort(share) for share in np.array_split(mixed, min(count, len(rows)))]

    def stream() -> Iterator[fitting.Part]:
        for i, share in enumerate(shares):
            bags = fitting.bags(jax.random.fold_in(key, i), np.arange(len(share)), settings.members)
            yield fitting.Part(*devices.put((x[share], labels[share], bags)))

    return stream, sum(
        training.steps_per_epoch(len(share), settings.batch_size) for share in shares
    )
