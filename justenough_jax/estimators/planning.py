"""What an `MLPClassifier`'s parameters ask for, with those left at None filled in.

A parameter that scikit-learn has too means what it does there. One that is not given follows our
own recipe, unless the solver is one of scikit-learn's, or another parameter rules that out.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.estimators.fitting import (
    OPTIMISERS,
    SCHEDULES,
    Design,
    Hyperparameters,
    Measures,
)
from justenough_jax.network import ACTIVATIONS, training

STEPS = 9000
FEWEST_EPOCHS = 3
MOST_EPOCHS = 200
AUGMENTED_EPOCHS = 4
MOST_VALIDATION_ROWS = 5000
MOST_PARAMETERS = 100_000_000
KEEP_BEST = "keep-best"
THEIR_SOLVERS = "sgd", "adam", "lbfgs"


class Patience(NamedTuple):
    """Training has stalled after so many `epochs` in a row that gain less than `tolerance`."""

    epochs: float
    tolerance: float


class Plan(NamedTuple):
    """`stopping` is the estimator's `early_stopping`. `policy` is how the host changes the rate."""

    design: Design
    hyper: Hyperparameters
    epochs: int
    stopping: bool | str
    patience: Patience
    policy: str

    def score(self, epoch: Measures) -> float:
        """What the epoch that is kept has most of. With no validation, that is the last."""
        return -epoch.brier if self.stopping == KEEP_BEST else epoch.validation_accuracy


def stopping_of(asked: Any) -> bool | str:
    if asked.early_stopping is None:
        return False if asked.solver in THEIR_SOLVERS else KEEP_BEST
    if asked.early_stopping not in (True, False, KEEP_BEST):
        raise InputError(f"early_stopping must be True, False, {KEEP_BEST!r} or None.")
    is_batched = asked.solver != "lbfgs"
    return is_batched and (
        KEEP_BEST if asked.early_stopping == KEEP_BEST else bool(asked.early_stopping)
    )


def validation_share(asked: Any, rows: int) -> float:
    if (stopping := stopping_of(asked)) == KEEP_BEST:
        checks.within("validation_fraction", asked.validation_fraction, 0, 0.49)
        return min(asked.validation_fraction, MOST_VALIDATION_ROWS / rows)
    checks.within("validation_fraction", asked.validation_fraction, 0, 0.99)
    return asked.validation_fraction * stopping


def plan(asked: Any, rows: int, inputs: int, classes: int, is_partial: bool) -> Plan:
    """For training on this many rows. A partial fit has no end in sight, and so no schedule."""
    stopping, policy = stopping_of(asked), asked.learning_rate or "constant"
    checks.choice("learning_rate", policy, dict.fromkeys(("constant", "invscaling", "adaptive")))
    stops = (
        stopping is True
        or policy == "adaptive"
        or (asked.tol, asked.n_iter_no_change) != (None, None)
    )
    has_own_rate = (asked.learning_rate_init, asked.learning_rate) != (None, None)
    schedule = asked.schedule or ("constant" if has_own_rate or stops else "one-cycle")
    checks.choice("schedule", schedule, SCHEDULES)
    stops |= stopping is False and (schedule == "constant" or asked.solver == "lbfgs")
    allowed = _number("n_iter_no_change", asked.n_iter_no_change, 10, 1, math.inf)
    tolerance = _number("tol", asked.tol, 1e-4, 0, math.inf) - 1e-15  # a gain of tol is enough
    patience = Patience(np.floor(allowed) + 1 if stops else math.inf, tolerance)

    checks.choice("solver", asked.solver, dict.fromkeys([*OPTIMISERS, "lbfgs"]))
    optimiser, momentum = asked.solver, _number("momentum", asked.momentum, 0.9, 0, 1)
    if optimiser == "lbfgs":
        if asked.n_estimators != 1 or asked.dropout or asked.augment:
            raise InputError("L-BFGS trains one network, with no dropout and no augmentation.")
        optimiser = "sgd"
    elif optimiser == "sgd" and momentum:
        optimiser = "nesterov" if asked.nesterovs_momentum else "momentum"

    is_auto = isinstance(asked.batch_size, str) and asked.batch_size == "auto"
    batch_size = 200 if is_auto else checks.whole_number("The batch size", asked.batch_size)
    steps = 1 if asked.solver == "lbfgs" else training.steps_per_epoch(rows, batch_size)
    epochs = asked.max_iter
    if epochs is None:  # a small set needs many passes to make enough steps
        epochs = MOST_EPOCHS if stops else min(max(STEPS // steps, FEWEST_EPOCHS), MOST_EPOCHS)
        epochs *= AUGMENTED_EPOCHS if asked.augment else 1
    epochs = checks.whole_number("The number of epochs", epochs, high=10**7)

    usual, alpha = OPTIMISERS[optimiser], 1e-4 * (asked.solver in THEIR_SOLVERS)
    hyper = Hyperparameters(
        rate=_number("The learning rate", asked.learning_rate_init, usual.rate, 1e-12, 1e30),
        weight_decay=_number("Weight decay", asked.weight_decay, usual.weight_decay, 0, 1e6),
        penalty=_number("alpha", asked.alpha, alpha, 0, 1e30) * steps / rows,  # for each batch
        momentum=momentum,
        beta_1=_number("beta_1", asked.beta_1, 0.9, 0, 1 - 1e-7),
        beta_2=_number("beta_2", asked.beta_2, 0.999, 0, 1 - 1e-7),
        epsilon=_number("epsilon", asked.epsilon, 1e-8, 1e-37, 1e30),
        steps=epochs * steps,
    )
    design = Design(
        **_network(asked, inputs, classes),
        optimiser=optimiser,
        schedule="constant" if is_partial else schedule,
        batch_size=batch_size,
        decay=batch_size > 1 or hyper.weight_decay + hyper.penalty > 0,
    )
    policy = "constant" if asked.solver == "adam" else policy  # as in scikit-learn
    return Plan(design, hyper, epochs, stopping, patience, policy)


def _network(asked: Any, inputs: int, classes: int) -> dict[str, Any]:
    hidden = np.atleast_1d(asked.hidden_layer_sizes)
    sizes = inputs, *(checks.whole_number("A layer's size", n) for n in hidden), classes
    members = checks.whole_number("The number of networks", asked.n_estimators, high=1000)
    parameters = members * sum(map(math.prod, pairwise(sizes)))
    checks.whole_number("The number of weights", parameters, high=MOST_PARAMETERS)
    activation = "sigmoid" if asked.activation == "logistic" else asked.activation
    checks.choice("activation", activation, ACTIVATIONS)
    checks.choice("cost", asked.cost, dict.fromkeys(("xe", "tse")))  # those that give logits
    if asked.augment and (math.prod(asked.augment) != inputs or min(asked.augment[:2]) < 2):
        raise InputError(f"Images of shape {asked.augment} do not have {inputs} values.")
    return {
        "sizes": sizes,
        "activation": activation,
        "cost": asked.cost,
        "label_smoothing": _number("Label smoothing", asked.label_smoothing, 0, 0, 0.9),
        "dropout": _number("Dropout", asked.dropout, 0, 0, 0.95),
        "members": members,
        "input_scale": float(asked.input_scale),
        "augment": tuple(asked.augment) if asked.augment else None,
        "bfloat16": bool(asked.bfloat16),
    }


def _number(name: str, given: Any, usual: float, low: float, high: float) -> float:
    checks.within(name, usual if given is None else given, low, high)
    return float(usual if given is None else given)
