"""From a table to a model: split the rows, fit the encoder on the training ones, and train."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.apps.model import evaluation, leaks, reading, schema, usage
from justenough_jax.apps.model.encoder import Encoder
from justenough_jax.apps.model.kinds import Model, Neighbourhood
from justenough_jax.apps.model.reading import Features
from justenough_jax.apps.model.schema import Schema
from justenough_jax.data.sources import Source
from justenough_jax.data.table import DataTable
from justenough_jax.estimators import voting
from justenough_jax.estimators.kernels import nearest

CHOICES_OF_K = (1, 3, 5, 9, 15, 25)
PSEUDOCOUNTS = np.logspace(-3, 0.5, 15)
ROWS_TO_CHOOSE_K = 4096


class Task(NamedTuple):
    """What to learn from and what to test on.

    `origins` are the training rows' places in the data, and `reading` is a `usage.report` of it.
    Copies of one row share a number in `groups`.
    """

    schema: Schema
    labels: tuple[str, ...]
    features: Features
    y: np.ndarray
    origins: np.ndarray
    groups: np.ndarray | None
    test: DataTable | None
    reading: dict[str, Any]
    held_out_of: int | None

    def model(self, kind: str, learned: Any, settings: dict[str, Any]) -> Model:
        settings = {**settings, "held_out_of": self.held_out_of, "copies": self.reading["copies"]}
        return Model(kind, self.schema, self.labels, learned, len(self.y), settings)


def prepare(
    source: Source,
    test: DataTable | Callable[[Schema], DataTable] | None,
    target: str | None,
    asked: Mapping[str, str],
    reads_text: bool,
    seed: int,
) -> Task:
    """Everything that can go wrong with the data goes wrong here, before any training.

    `test` may be a function that reads the test table, once it is known what that should hold.
    """
    table, layout = source.table, schema.infer(source.table, target, asked, reads_text)
    labels, y, notes = schema.learn_labels(table, table.column(layout.target))
    layout, rows = layout._replace(labels=labels), np.flatnonzero(y >= 0)
    features = reading.features(layout, table)
    read = usage.report(table, features)
    notes = read["notes"] = read["notes"] + notes
    if len(rows) < len(y):
        first = table.where(int(np.argmax(y < 0)))
        notes.append(
            f"Left out {len(y) - len(rows):,} rows with no label; the first is at {first}."
        )
    test = source.test if test is None else test(layout) if callable(test) else test
    groups = evaluation.copies(layout, features)
    read["copies"] = 0 if groups is None else len(rows) - len(np.unique(groups[rows]))
    if read["copies"]:
        notes.append(
            f"Rows that are copies of others: {read['copies']:,}. Each stays with its original in "
            "every split, so that no score is flattered."
        )
    held_out_of = len(table) if test is None else None
    if test is not None:
        seen = {
            x.name: features.texts[x.name].distinct[0]
            for x in layout.features
            if x.kind in ("category", "flag")
        }
        usage.require_some(layout, test, reading.features(layout, test, seen))
        evaluation.true_labels(layout, test)
    else:
        held = evaluation.held_out(source, layout.target, y, groups, seed)
        rows, test = (
            np.setdiff1d(rows, held),
            replace(table.take(held), notes=()) if len(held) else None,
        )
        too_few = "There are too few rows to hold any out for a test."
        notes.append(f"Held out {len(held):,} rows to test on." if len(held) else too_few)
    if len(np.unique(y[rows])) < len(labels):
        raise InputError(f"{table.source}: a class has no rows to train on, other than repeats.")
    features = features.take(rows) if len(rows) < len(y) else features
    read["possible_leaks"] = leaks.suspects(layout, features, y[rows])
    notes += [
        f"{name!r} alone predicts the label almost perfectly. If it would not be known in time to "
        "predict, it is a leak: --ignore it."
        for name in read["possible_leaks"]
    ]
    groups = None if groups is None else groups[rows]
    return Task(
        layout, labels, features, y[rows], table.origins[rows], groups, test, read, held_out_of
    )


def train_neighbours(task: Task, k: int | None, p: float, seed: int) -> Model:
    """k and the pseudocount are chosen by leaving one training row out at a time."""
    encoder = Encoder.fit(task.schema, task.features)
    x, classes = encoder.matrix(task.features), len(task.labels)
    if k is not None and not 1 <= k <= len(x):
        raise InputError(f"With {len(x):,} training rows, k must be from 1 to {len(x):,}, not {k}.")
    once = slice(None) if task.groups is None else np.unique(task.groups, return_index=True)[1]
    points, y = x[once], task.y[once]  # a row that is left out must not be voted for by its copy
    choices = [k] if k else [each for each in CHOICES_OF_K if each < len(y)]
    rows = np.random.default_rng(seed).permutation(len(y))[:ROWS_TO_CHOOSE_K]
    voters = y[
        nearest.Index(points, p).others(points[rows], rows, min(max(choices), len(y) - 1)).indices
    ]

    shares = {each: voting.vote_fractions(voters[:, :each], classes, 0) for each in choices}
    k = min(choices, key=lambda each: np.mean((shares[each] - np.eye(classes)[y[rows]]) ** 2))
    votes = k * shares[k][np.arange(len(rows)), y[rows]]
    alpha = max(
        PSEUDOCOUNTS,
        key=lambda a: np.log((votes + a) / (k + classes * a)).sum() + np.log(a / (k + classes * a)),
    )
    knn = voting.NearestNeighbours(x, task.y.astype(np.int32), classes, k, float(p), float(alpha))
    learned = Neighbourhood(encoder, knn, task.origins.astype(np.int32))
    return task.model("knn", learned, {"k": k, "p": p, "pseudocount": float(alpha), "seed": seed})
