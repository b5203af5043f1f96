"""How each column is to be read, decided once from the training table."""

import math
import re
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from justenough_jax._support.errors import InputError, Question
from justenough_jax.data import categories, kinds, numbers
from justenough_jax.data.kinds import MOST_CODES, Field
from justenough_jax.data.table import Column, DataTable, listing

LONGEST_RUN = 30  # of columns that are read alike, and are still listed one by one
MOST_CLASSES = 1000
_NO_VALUE = re.compile(r"[+-]?inf(inity)?|#(div/0|value|ref|num|null)!|#name\?", re.I)


class Schema(NamedTuple):
    """Every column of the training table, in its order, and the classes of its label."""

    fields: tuple[Field, ...]
    has_header: bool
    image_shape: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        return next(field.name for field in self.fields if field.kind == "label")

    @property
    def features(self) -> list[Field]:
        return [field for field in self.fields if field.kind not in ("label", "ignored")]

    def texts(self, columns: Mapping[str, Column]) -> list[Column]:
        """Those of these columns that are read as free text."""
        return [columns[field.name] for field in self.fields if field.kind == "text"]

    @property
    def reads_messages(self) -> bool:
        """Whether a bare message can be classified: there is one column of text to take it."""
        return sum(field.kind == "text" for field in self.fields) == 1


def infer(
    table: DataTable, target: str | None, asked: Mapping[str, str], reads_text: bool
) -> Schema:
    """`asked` maps the user's names for columns to kinds, and overrules what would be inferred."""
    label = table.column(target or table.target or _only_possible_label(table))
    overruled = {table.column(name).name: kind for name, kind in asked.items()}
    if label.name in overruled:
        raise InputError(f"{label.name!r} is the label, so it cannot be read as anything else.")
    shape = () if overruled else image_shape(table, label)
    fields = []
    for column in table.columns:
        if column is label or shape:
            fields.append(Field(column.name, "label" if column is label else "pixel"))
            continue
        usual = "text" if table.is_messages else None
        field = kinds.infer(column, table, overruled.get(column.name, usual))
        field = field if column.name in overruled or not usual else field._replace(reason="")
        if field.kind == "text" and not reads_text:
            field = Field(column.name, "ignored", "free text, which only naive Bayes reads")
        fields.append(field)
    schema = Schema(_sharing_conventions(fields), table.has_header, shape)
    if not schema.features:
        reasons = [f"{field.name} ({field.reason})" for field in fields if field.kind == "ignored"]
        raise InputError(
            f"{table.source} has no column to learn from. Left out: {listing(reasons) or 'none'}."
        )
    return schema


def image_shape(table: DataTable, label: Column) -> tuple[int, ...]:
    """The shape of the image in each row, if all columns but the label are a square of bytes."""
    if table.images is not None and label.name == table.target:
        return table.images.shape[1:]
    side = math.isqrt(len(table.columns) - 1)
    if side < 8 or side**2 != len(table.columns) - 1:
        return ()
    largest = 0.0
    for column in table.columns:
        if column is not label:
            if column.levels is not None and not all(
                map(str.isdecimal, map(categories.tidied, column.sample))
            ):
                return ()
            values = numbers.read(column, table).values
            if not np.all((values >= 0) & (values <= 255) & (values == np.round(values))):
                return ()
            largest = max(largest, values.max())
    return (side, side) if largest >= 15 else ()


def _only_possible_label(table: DataTable) -> str:
    """A label has a few values, each shared by several rows. Beside an image, it is at one end."""
    ends = [
        column for column in (table.columns[0], table.columns[-1]) if image_shape(table, column)
    ]
    if ends:
        commonest = [np.bincount(column.distinct[1]).max() / len(table) for column in ends]
        possible = [column for column, share in zip(ends, commonest, strict=True) if share < 0.9]
    else:
        possible = [column for column in table.columns if _could_be_label(column)]
    if len(possible) == 1:
        return possible[0].name
    names = listing([column.name for column in possible or table.columns], 40)
    state = "Several columns could be the label" if possible else "No column looks like a label"
    raise InputError(f"{state} in {table.source}. Choose one with --target, from: {names}.")


def _could_be_label(column: Column) -> bool:
    if len(column.distinct[0]) > 3 * min(MOST_CLASSES, max(10, len(column.values) / 4)):
        return False  # even if each class is spelt in three ways
    names = sorted(set(categories.spellings(column).values()) - {""})
    if all(map(numbers.looks_numeric, names)):
        whole = all(re.fullmatch(r"[+-]?\d+", categories.tidied(name)) for name in names)
        return whole and 2 <= len(names) <= min(MOST_CODES, max(2, len(column.values) / 3))
    few = 2 <= len(names) <= min(MOST_CLASSES, max(2, len(column.values) / 3))
    return few and not (len(names) > 10 and kinds.is_prose(names))


def _sharing_conventions(fields: list[Field]) -> tuple[Field, ...]:
    """A column that shows no decimal mark, or no order of dates, takes the one that others show."""
    marks = {x.notation.decimal for x in fields} - {None}
    orders = {x.calendar.day_first for x in fields} - {None}
    if len(marks) == 1:
        (mark,) = marks
        fields = [x._replace(notation=x.notation._replace(decimal=mark)) for x in fields]
    if len(orders) == 1:
        (order,) = orders
        fields = [x._replace(calendar=x.calendar._replace(day_first=order)) for x in fields]
    return tuple(fields)


def summary(schema: Schema) -> list[tuple[str, str, str]]:
    """Rows of (column, kind, remark) for people. Pixels share one, as do many alike in a run."""
    rows = []
    for (kind, reason), run in groupby(schema.fields, lambda x: (x.kind, x.reason)):
        names = [x.name for x in run if kind != "pixel"]
        if len(names) > LONGEST_RUN:
            names = [f"{names[0]} … {names[-1]} ({len(names):,} columns)"]
        rows += [(name, kind, reason) for name in names]
    if schema.image_shape:
        first, last = schema.features[0].name, schema.features[-1].name
        rows.append((f"{first} … {last}", "image", " × ".join(map(str, schema.image_shape))))
    return rows


def learn_labels(table: DataTable, column: Column) -> tuple[tuple[str, ...], np.ndarray, list[str]]:
    """The classes, sorted; each row's class, or −1 if it has none; and notes on their spellings."""
    names, spelt = column.distinct[0], {}
    if len(names) <= 3 * MOST_CLASSES:
        spelt = _label_spellings(table, column)
        names = list(set(spelt.values()) - {""})
    if len(names) > MOST_CLASSES or len(names) > max(MOST_CODES, len(table) / 2):
        raise InputError(
            f"{table.source}: {column.name!r} has {len(names):,} different values in "
            f"{len(table):,} "
            f"rows, so it is not a label. A label has at most {MOST_CLASSES:,} classes, each "
            "with several rows."
        )
    if len(names) < 2:
        raise InputError(
            f"{table.source}: {column.name!r} has "
            f"{'only one class' if names else 'no labels'}. Training needs two classes or more."
        )
    labels = tuple(sorted(names, key=lambda name: (len(name) * name.isdecimal(), name)))
    _, notes = categories.changes_made(column, spelt)
    if len(set(map(categories.loosely, labels))) < len(labels):
        notes.append(f"Some classes of {column.name!r} differ only in case, and were kept apart.")
    return labels, categories.positions(categories.respelt(column, spelt), labels), notes


def _label_spellings(table: DataTable, column: Column) -> dict[str, str]:
    """A word for "missing" could be a class, if it is common, and so could "inf" or "#DIV/0!"."""
    (levels, codes), told = column.distinct, table.told(column, "as-written", "na-missing")
    if told == "as-written":
        return {cell: cell for cell in levels}
    spelt, counts = categories.spellings(column), np.bincount(codes)
    for i, cell in enumerate(levels):
        is_common = not spelt[cell] and cell not in ("", "?") and counts[i] > 0.1 * len(codes)
        if told and (_NO_VALUE.fullmatch(cell) or not categories.loosely(cell)):
            spelt[cell] = ""
        elif _NO_VALUE.fullmatch(cell) or (is_common and counts[i] > 1):
            raise Question(
                f"{table.where(int(np.argmax(codes == i)))}: is {cell!r} a class of "
                f"{column.name!r}?",
                "Name the column in --as-written if it is, or in --na-missing if it means that "
                "there is no label.",
                column.name,
                ("as-written", "na-missing"),
            )
    return spelt
