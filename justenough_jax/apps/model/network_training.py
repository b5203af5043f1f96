"""Train the command's networks. Only this needs scikit-learn, which takes a second to import."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.apps.model import checkpoint
from justenough_jax.apps.model.encoder import Encoder
from justenough_jax.apps.model.kinds import Model, Networks
from justenough_jax.apps.model.training import Task
from justenough_jax.estimators import MLPClassifier
from justenough_jax.estimators.fitting import OPTIMISERS
from justenough_jax.estimators.mlp import Progress
from justenough_jax.estimators.planning import KEEP_BEST

FOR_ALL = {"schedule": "one-cycle", "early_stopping": KEEP_BEST, "alpha": 0}
FOR_TABLES = {"hidden_layer_sizes": (128, 64), "dropout": 0.2}
FOR_IMAGES = {"hidden_layer_sizes": (500, 200), "label_smoothing": 0.1}
ADAMW_FOR_IMAGES = {"learning_rate_init": 0.002, "weight_decay": 0.1}
ADAMW_FOR_DISTORTED = {"learning_rate_init": 0.002}


def train(
    task: Task,
    options: dict[str, Any],
    seed: int,
    saved: Path | None = None,
    resume: bool = False,
    on_epoch: Callable[[Progress, int], None] | None = None,
) -> tuple[Model, MLPClassifier]:
    """`options` are the estimator's. Progress is written to `saved` as it is made."""
    encoder = Encoder.fit(task.schema, task.features)
    x, shape = encoder.matrix(task.features), task.schema.image_shape
    settings: dict[str, Any] = {**(FOR_IMAGES if shape else FOR_TABLES), "random_state": seed}
    if options.get("augment"):
        if not shape:
            raise InputError(
                "--augment distorts images, and these columns are not an image's pixels."
            )
        options = {**options, "augment": shape}
    if shape:
        if options.get("solver", "adamw") == "adamw":
            settings |= ADAMW_FOR_DISTORTED if options.get("augment") else ADAMW_FOR_IMAGES
        settings["input_scale"] = 1 / (max(float(x.max()), -float(x.min())) or 1)
    solver = options.get("solver", "adamw")
    checks.choice("optimiser", solver, OPTIMISERS)
    settings |= {**FOR_ALL, "momentum": 0 if solver == "sgd" else 0.9, **options}
    estimator, run = MLPClassifier(**settings), checkpoint.fingerprint(settings, x, task.y)
    restore = (lambda start: checkpoint.load(saved, start, run)) if saved and resume else None
    epochs = estimator.epochs(x, task.y, restore)
    for progress in checkpoint.saving(epochs, saved, run) if saved else epochs:
        if on_epoch:
            on_epoch(progress, estimator.plan_.epochs)

    baseline = np.zeros(x.shape[1]) if shape else x.mean(axis=0, dtype=np.float64)
    learned = Networks(encoder, estimator.ensemble_, baseline.astype(np.float32))
    design, hyper, passes, *_ = estimator.plan_
    record = {name: value for name, value in design._asdict().items() if name != "decay"}
    record |= {"rate": hyper.rate, "weight_decay": hyper.weight_decay, "epochs": passes}
    record |= {"best_epoch": estimator.best_epoch_, "seed": seed}
    return task.model("mlp", learned, record), estimator
