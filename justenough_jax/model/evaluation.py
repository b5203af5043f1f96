"""Apply a model to a table: its predictions, and how they compare with the table's labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.data import cells, sources, splits
from justenough_jax.data.layout import Hints
from justenough_jax.data.sources import Source
from justenough_jax.data.table import Column, DataTable, folded, listing
from justenough_jax.data.tokens import FIELD
from justenough_jax.kernels.chunks import Scores
from justenough_jax.model import reading, schema
from justenough_jax.model.bayes import Bayes
from justenough_jax.model.kinds import Model
from justenough_jax.model.schema import Schema

TEST_SHARE = 0.2
MOST_GROUPS = 200


def label_codes(column: Column, labels: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's class, or −1 if it has none.

    Classes that are new are added after the known ones.
    """
    codes = cells.codes(column, labels)
    if (codes >= 0).all():
        return codes, list(labels)
    new = sorted(name for name in cells.categories(column.take(np.flatnonzero(codes < 0))) if name)
    return cells.codes(column, [*labels, *new]), [*labels, *new]


def held_out(source: Source, target: Column, texts: Sequence[Column], seed: int) -> np.ndarray:
    """The test rows: a fifth of each class. Rows that repeat one another's text stay together.

    For a named set with its own label, they are the same whatever the seed and the columns used.
    """
    table = source.table
    if source.is_named and target.name == table.target:
        texts, seed = [column for column in table.columns if column.name == "text"], 0
    codes, _ = label_codes(target, schema.learn_labels(table, target))
    labelled, groups = np.flatnonzero(codes >= 0), text_groups(texts)
    groups = None if groups is None else groups[labelled]
    return labelled[splits.hold_out(codes[labelled], TEST_SHARE, seed, groups)[1]]


def text_groups(texts: Sequence[Column]) -> np.ndarray | None:
    """A number for each row, shared by rows whose longest text differs only in case and spacing.

    Mail is compared by its body, since every copy has headers of its own.
    """
    if not texts:
        return None
    levels, codes = max(
        (text.distinct for text in texts), key=lambda found: sum(map(len, found[0]))
    )
    seen: dict[int, int] = {}
    bodies = (level.partition("\n\n")[2] if level.startswith(FIELD) else "" for level in levels)
    plain = [
        seen.setdefault(hash(folded(body or level)), len(seen))
        for body, level in zip(bodies, levels, strict=True)
    ]
    empty = np.array([not level for level in levels])[codes]
    return np.where(empty, len(seen) + np.arange(len(codes)), np.array(plain)[codes])


def test_table(data: str, hints: Hints) -> DataTable:
    """The test split if the data has one, as every named set does, and otherwise all of it."""
    source = sources.load(data, hints)
    if source.test is not None:
        return source.test
    table = source.table
    if source.is_named and table.target:
        return table.take(held_out(source, table.column(table.target), [], seed=0))
    return table


def table_to_apply(model: Model, data: str, hints: Hints) -> DataTable:
    return test_table(data, expecting(model, hints))


def table_to_learn(model: Model, data: str, hints: Hints) -> DataTable:
    """The rows that the model learned from, if this is its data: those held out are left out."""
    source = sources.load(data, expecting(model, hints))
    table = source.table
    if model.settings.get("held_out_of") != len(table):
        return table
    true_labels(model.schema, model.labels, table)
    columns = reading.match(model.schema, table)
    held = held_out(
        source, columns[model.schema.target], model.schema.texts(columns), model.settings["seed"]
    )
    return table.take(np.setdiff1d(np.arange(len(table)), held))


def expecting(model: Model, hints: Hints) -> Hints:
    """The hints, with the names that the model would know a header by."""
    return hints._replace(names=[x.name for x in model.schema.fields if model.schema.has_header])


def true_labels(
    found: Schema, labels: Sequence[str], table: DataTable
) -> tuple[np.ndarray, list[str]]:
    """`label_codes` for a table that must have labels, and at least some of them known."""
    column = reading.match(found, table).get(found.target)
    if column is None:
        raise InputError(f"{table.source} lacks the label column, {found.target!r}.")
    codes, names = label_codes(column, labels)
    if not ((codes >= 0) & (codes < len(labels))).any() or len(names) > 2 * schema.MOST_CLASSES:
        raise InputError(f"The labels of {table.source} are not the model's: {listing(labels)}.")
    return codes, names


def predict(model: Model, table: DataTable) -> tuple[Scores, np.ndarray]:
    """Each row's probabilities, and its predicted class."""
    probabilities = model.learned.probabilities(reading.features(model.schema, table))
    if isinstance(model.learned, Bayes) and model.learned.threshold:
        return probabilities, model.learned.threshold.choose(probabilities)
    return probabilities, probabilities.argmax(axis=1)


def evaluate(model: Model, table: DataTable, by: str | None = None) -> dict[str, Any]:
    """The metrics over the rows that have a label, and with `by`, for each value of that column."""
    from justenough_jax.model import metrics

    truth, labels = true_labels(model.schema, model.labels, table)
    grouping = None if by is None else _grouping(model, table, by)
    probabilities, predicted = predict(model, table)

    def measure(rows: np.ndarray) -> dict[str, Any]:
        return metrics.measure(probabilities[rows], predicted[rows], truth[rows], labels)

    found = {
        **measure(truth >= 0),
        "unlabelled_rows": int((truth < 0).sum()),
        "unknown_labels": labels[len(model.labels) :],
    }
    if grouping is not None:
        names, group = grouping
        members = {name or "(missing)": (group == i) & (truth >= 0) for i, name in enumerate(names)}
        groups = {name: measure(rows) for name, rows in members.items() if rows.any()}
        found |= {"by": by, "groups": groups, "gaps": metrics.gaps(groups)}
    return found


def _grouping(model: Model, table: DataTable, by: str) -> tuple[list[str], np.ndarray]:
    column = reading.match(model.schema, table).get(by) if not table.has_header else None
    column = column or table.column(by)
    if len(column.distinct[0]) > MOST_GROUPS:
        raise InputError(
            f"{by!r} has {len(column.distinct[0]):,} values. --by takes a column with at most "
            f"{MOST_GROUPS}."
        )
    names = cells.categories(column)
    return names, cells.codes(column, names)
