"""Training naive Bayes for the command, and teaching a saved model more."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.apps.model import bayes, evaluation, reading, schema, storage, usage
from justenough_jax.apps.model.bayes import Bayes, Threshold
from justenough_jax.apps.model.kinds import Model
from justenough_jax.apps.model.training import Task
from justenough_jax.data import splits
from justenough_jax.data.table import Column, DataTable
from justenough_jax.estimators import columns, selection
from justenough_jax.estimators.columns import TEXT
from justenough_jax.estimators.mixed_statistics import MixedStatistics

FEWEST_TO_CALIBRATE = 30


def train(
    task: Task,
    fixed: selection.Fixed,
    priors: dict[int, float],
    tolerated: dict[int, float],
    seed: int,
) -> Model:
    """`priors` are the classes' shares where the model will be used.

    `tolerated` has one class or none.
    """
    classes, likelihoods = len(task.labels), bayes.first_likelihoods(task.schema)
    if fixed.text_likelihood is not None:
        checks.choice("variant", fixed.text_likelihood, dict.fromkeys(TEXT))
    if fixed.alpha is not None:
        checks.within("--alpha", fixed.alpha, 1e-10, 1e10)
    if priors and (len(priors) < classes or not all(0 < x < math.inf for x in priors.values())):
        raise InputError("--priors needs a number above 0 for every label.")
    if len(tolerated) > 1 or not all(0 < share < 1 for share in tolerated.values()):
        raise InputError(
            "--tolerate takes one label and a share between 0 and 1, such as ham=0.001."
        )
    table = bayes.as_cells(task.features, likelihoods)

    def learn(name: str, kind: str, weighting: str = "counts") -> columns.ColumnStatistics:
        column = columns.ColumnStatistics.learn(table[name], kind, weighting, task.y, classes)
        kind = likelihoods[name] = column.chosen
        return column._replace(
            likelihood=kind, moments=column.moments if kind == "gaussian" else None
        )

    plain = {name: learn(name, kind) for name, kind in likelihoods.items() if kind not in TEXT}
    fixed = fixed._replace(calibrate=fixed.calibrate and len(task.y) >= FEWEST_TO_CALIBRATE)
    folds = splits.folds(task.y, selection.FOLDS, seed, task.groups)
    choice = selection.choose(table, plain, task.y, classes, folds, fixed)
    learned = {x: plain.get(x) or learn(x, choice.text_likelihood, choice.weighting) for x in table}
    mixed = MixedStatistics(np.bincount(task.y, minlength=classes).astype(float), learned)

    calibration = choice.calibration
    if priors:
        shift = np.log([priors[c] for c in range(classes)] / mixed.sizes)
        calibration = calibration._replace(offsets=calibration.offsets + shift - shift.mean())
    threshold = None
    for protected, share in tolerated.items():
        held_out = np.exp(
            calibration.log_probabilities(choice.scores[task.y[choice.rows] == protected])
        )
        margin = selection.threshold(bayes.margins(held_out, protected)[0], share)
        if margin is None:
            raise InputError(
                f"To promise a loss of at most {share:g} takes {math.ceil(1 / share) - 1:,} "
                f"training rows of {task.labels[protected]!r}, and there are {len(held_out):,}."
            )
        threshold = Threshold(protected, margin)

    kinds, smoothing = set(likelihoods.values()), choice.smoothing
    settings: dict[str, Any] = {}
    if kinds & set(TEXT):
        settings |= {"text_likelihood": choice.text_likelihood, "weighting": choice.weighting}
        settings["text_alpha"] = smoothing.text_alpha
    if kinds & {"categorical", "binned"}:
        settings["alpha"] = smoothing.alpha
    if "gaussian" in kinds:
        settings["var_smoothing"] = smoothing.var_smoothing
    settings |= {
        "temperature": calibration.temperature,
        "threshold": threshold and threshold.margin,
        "held_out_log_loss": choice.log_loss,
        "seed": seed,
    }
    return task.model("naive-bayes", Bayes(mixed, smoothing, calibration, threshold), settings)


def update_file(path: Path, table: DataTable, label: str | None) -> dict[str, Any]:
    """`update` a saved model, and say what was learned. Updates take turns, so none is lost."""
    from filelock import FileLock  # here, so that the embedded experiments run without it

    with FileLock(f"{path.resolve()}.lock"):
        model, updated = update(storage.load(path), table, label)
        storage.save(model, path)
    return updated


def update(model: Model, table: DataTable, label: str | None) -> tuple[Model, dict[str, Any]]:
    """The model after these rows too, and what was learned. `label` gives them all one."""
    learned = model.learned
    if not isinstance(learned, Bayes):
        raise InputError(
            f"Only naive Bayes can learn more, and this model is {model.kind}. Train it again."
        )
    column = reading.match(model.schema, table).get(model.schema.target)
    if (column is None) == (label is None):
        raise InputError(
            f"{table.source} has no labels. Say what its rows are with --label."
            if column is None
            else f"{table.source} has labels of its own, so --label cannot be used."
        )
    column = column or replace(
        Column.of_text("label", [str(label)]), values=np.zeros(len(table), int)
    )
    y, labels, notes = reading.label_codes(column, model.labels)
    rows = np.flatnonzero(y >= 0)
    new = len(labels) - len(model.labels)
    is_foreign = new > (1 if label is None else 0) and not (y[rows] < len(model.labels)).any()
    if not len(rows) or is_foreign or len(labels) > schema.MOST_CLASSES:
        raise InputError(f"These labels are not the model's, which are: {', '.join(model.labels)}.")

    features = evaluation.features_for(model, table)
    usage.require_some(model.schema, table, features, may_be_new=True)
    cells, read = (
        learned.cells(features.take(rows) if len(rows) < len(y) else features),
        usage.report(table, features),
    )
    known = learned.mixed.columns.values()
    weighting = next((x.weighting for x in known if x.likelihood in TEXT), "counts")
    more = MixedStatistics.learn(cells, learned.likelihoods, weighting, y[rows], len(labels))
    widened = partial(columns.spread, places=np.arange(len(model.labels)), classes=len(labels))
    mixed, offsets = (
        learned.mixed.over_classes(widened).merge(more),
        widened(learned.calibration.offsets),
    )
    learned = learned._replace(
        mixed=mixed, calibration=learned.calibration._replace(offsets=offsets)
    )
    taught = model._replace(labels=tuple(labels), learned=learned, rows=model.rows + len(rows))
    return taught._replace(schema=model.schema._replace(labels=taught.labels)), {
        "rows": len(table),
        "learned_rows": len(rows),
        "total_rows": taught.rows,
        "new_labels": labels[len(model.labels) :],
        "cells": read["cells"],
        "notes": read["notes"] + notes,
    }
