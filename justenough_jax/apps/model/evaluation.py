"""Apply a model to a table: its predictions, and how they compare with the table's labels."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.apps.model import reading, schema, usage
from justenough_jax.apps.model.bayes import Bayes
from justenough_jax.apps.model.kinds import Model
from justenough_jax.apps.model.reading import Features
from justenough_jax.apps.model.schema import Schema
from justenough_jax.data import categories, sources, splits
from justenough_jax.data.layout import Hints
from justenough_jax.data.sources import Source
from justenough_jax.data.table import Column, DataTable, folded, listing
from justenough_jax.data.tokens import FIELD
from justenough_jax.estimators.kernels.chunks import Scores

TEST_SHARE = 0.2
MOST_GROUPS = 200


class Prediction(NamedTuple):
    """Each row's probabilities and class, the features behind them, and a `usage.report`."""

    probabilities: Scores
    classes: np.ndarray
    features: Features
    reading: dict[str, Any]


class Answer(NamedTuple):
    """For one row of the input. An empty row has no label and no probabilities."""

    row: int
    kept: list[str]
    label: str | None = None
    probability: float = 0.0
    probabilities: Sequence[float] = ()
    place: str = ""


def held_out(source: Source, target: str, y: np.ndarray, groups: Any, seed: int) -> np.ndarray:
    """The test rows: a fifth of each class. Rows in one of the `groups` of `copies` stay together.

    For a named set with its own label, they are the same whatever the seed and the columns used.
    """
    if source.is_named and target == source.table.target:
        groups, seed = text_groups([x for x in source.table.columns if x.name == "text"]), 0
    labelled = np.flatnonzero(y >= 0)
    groups = None if groups is None else groups[labelled]
    return labelled[splits.hold_out(y[labelled], TEST_SHARE, seed, groups)[1]]


def copies(schema: Schema, features: Features) -> np.ndarray | None:
    """A number for each row, which its copies share. Only what the model reads is compared.

    A message is a copy of any with the same text, whatever stands beside it.
    """
    texts = schema.texts(features.texts)
    plain = [*features.numbers.values(), *(x.distinct[1] for x in features.texts.values())]
    rows = splits.copies(np.column_stack(plain) if features.pixels is None else features.pixels)
    return text_groups(texts, rows) if texts else rows


def text_groups(texts: Sequence[Column], others: np.ndarray | None = None) -> np.ndarray | None:
    """A number for each row, shared by rows whose longest text differs only in case and spacing.

    Mail is compared by its body, since every copy has headers of its own. Rows with no text
    are grouped as `others` says.
    """
    if not texts:
        return None
    levels, codes = max((text.distinct for text in texts), key=lambda pair: sum(map(len, pair[0])))
    seen: dict[int, int] = {}
    bodies = (level.partition("\n\n")[2] if level.startswith(FIELD) else "" for level in levels)
    plain = [
        seen.setdefault(hash(folded(body or level)), len(seen))
        for body, level in zip(bodies, levels, strict=True)
    ]
    empty = np.array([not level for level in levels])[codes]
    return np.where(
        empty,
        len(seen) + (np.arange(len(codes)) if others is None else others),
        np.array(plain)[codes],
    )


def test_table(data: str, hints: Hints) -> DataTable:
    """The test split if the data has one, as every named set does, and otherwise all of it."""
    source = sources.load(data, hints)
    if source.test is not None:
        return source.test
    table = source.table
    if source.is_named and table.target:
        _, y, _ = schema.learn_labels(table, table.column(table.target))
        return replace(table.take(held_out(source, table.target, y, None, seed=0)), taken=None)
    return table


def table_to_apply(model: Model, data: str, hints: Hints) -> DataTable:
    return test_table(data, expecting(model.schema, hints))


def table_to_learn(model: Model, data: str, hints: Hints) -> DataTable:
    """The rows that the model learned from, if this is its data: those held out are left out."""
    source = sources.load(data, expecting(model.schema, hints))
    table = source.table
    if model.settings.get("held_out_of") != len(table):
        return table
    y, _, _ = true_labels(model.schema, table)
    y, columns = np.where(y < len(model.labels), y, -1), reading.match(model.schema, table)
    groups = text_groups(model.schema.texts(columns))
    if model.settings.get("copies"):
        groups = copies(model.schema, reading.features(model.schema, table))
    held = held_out(source, columns[model.schema.target].name, y, groups, model.settings["seed"])
    return table.take(np.setdiff1d(np.arange(len(table)), held))


def expecting(schema: Schema, hints: Hints) -> Hints:
    """The hints, with the names that a header would hold, and the labels of a model of messages."""
    names = [
        *(x.name for x in schema.fields if schema.has_header),
        *hints.stand_ins.values(),
        *hints.names,
    ]
    only_messages = schema.reads_messages and len(schema.features) == 1
    return hints._replace(names=names, labels=schema.labels if only_messages else ())


def true_labels(expected: Schema, table: DataTable) -> tuple[np.ndarray, list[str], list[str]]:
    """`reading.label_codes` for a table that must have labels, and at least some of them known."""
    column, labels = reading.match(expected, table).get(expected.target), expected.labels
    if column is None:
        raise InputError(f"{table.source} lacks the label column, {expected.target!r}.")
    codes, names, notes = reading.label_codes(column, labels)
    if not ((codes >= 0) & (codes < len(labels))).any() or len(names) > 2 * schema.MOST_CLASSES:
        raise InputError(f"The labels of {table.source} are not the model's: {listing(labels)}.")
    return codes, names, notes


def features_for(model: Model, table: DataTable) -> Features:
    features = reading.features(model.schema, table, model.learned.known())
    if isinstance(model.learned, Bayes):
        for name, unseen in model.learned.unseen_messages(features).items():
            features.usage[name] = features.usage[name]._replace(unseen=unseen)
    return features


def predict(
    model: Model, table: DataTable, checked: bool = True, rows: np.ndarray | None = None
) -> Prediction:
    """If it is `checked`, a column with nothing usable is an error.

    The whole table is read even for a few `rows`, because the others show how it is written.
    """
    features = features_for(model, table)
    if checked:
        usage.require_some(model.schema, table, features)
    read = usage.report(table, features)
    features = features if rows is None else features.take(rows)
    probabilities = model.learned.probabilities(features)
    threshold = model.learned.threshold if isinstance(model.learned, Bayes) else None
    classes = threshold.choose(probabilities) if threshold else probabilities.argmax(axis=1)
    return Prediction(probabilities, classes, features, read)


def answers(
    model: Model, table: DataTable, prediction: Prediction, kept: Sequence[Column]
) -> Iterator[Answer]:
    """In the input's order, and one at a time: as Python's lists they would take much memory."""

    def filled() -> Iterator[Answer]:
        for i, (row, best) in enumerate(
            zip(table.origins.tolist(), prediction.classes.tolist(), strict=True)
        ):
            each, place = (
                prediction.probabilities[i].tolist(),
                "" if table.places is None else str(table.places[i]),
            )
            yield Answer(
                row, [x.cell(i) for x in kept], model.labels[best], each[best], each, place
            )

    empty = [Answer(row, [""] * len(kept)) for row in table.empty]
    return heapq.merge(filled(), empty, key=lambda answer: answer.row)


def evaluate(
    model: Model, table: DataTable, by: str | None = None, checked: bool = True
) -> dict[str, Any]:
    """The metrics over the rows that have a label, and with `by`, for each value of that column."""
    from justenough_jax.apps.model import metrics

    truth, labels, notes = true_labels(model.schema, table)
    grouping = None if by is None else _grouping(model, table, by)
    probabilities, predicted, _, read = predict(model, table, checked)
    read["notes"] += notes

    def measure(rows: np.ndarray) -> dict[str, Any]:
        return metrics.measure(probabilities[rows], predicted[rows], truth[rows], labels)

    scores = {
        **measure(truth >= 0),
        **read,
        "unlabelled_rows": int((truth < 0).sum()),
        "unknown_labels": labels[len(model.labels) :],
    }
    if grouping is not None:
        names, group = grouping
        members = {name or "(missing)": (group == i) & (truth >= 0) for i, name in enumerate(names)}
        groups = {name: measure(rows) for name, rows in members.items() if rows.any()}
        scores |= {"by": by, "groups": groups, "gaps": metrics.gaps(groups)}
    return scores


def _grouping(model: Model, table: DataTable, by: str) -> tuple[list[str], np.ndarray]:
    column = reading.match(model.schema, table).get(by) if not table.has_header else None
    column = column or table.column(by)
    if len(column.distinct[0]) > MOST_GROUPS:
        raise InputError(
            f"{by!r} has {len(column.distinct[0]):,} values. --by takes a column with at most "
            f"{MOST_GROUPS}."
        )
    column = categories.respelt(column, categories.spellings(column))
    names = categories.by_frequency(column)
    return names, categories.positions(column, names)
