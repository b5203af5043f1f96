"""Read a table as a schema says: find each column, and parse it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Real

from justenough_jax._support.errors import InputError, Question
from justenough_jax.apps.model.schema import Schema
from justenough_jax.data import categories, kinds
from justenough_jax.data.kinds import Field
from justenough_jax.data.table import MISSING, TEXT, Column, DataTable, as_text, folded, listing

BLANK = "(blank)"  # a flag's other value

Numbers = Float[np.ndarray, " rows"]
Known = Mapping[str, Sequence[str]]  # the categories that a model has seen in each column


class Usage(NamedTuple):
    """How many of a column's cells are missing, are new to the model, or were read as another."""

    missing: int
    unseen: int = 0
    respelt: int = 0


class Features(NamedTuple):
    """The columns that a model learns from: numbers or text by name, or else rows of pixels."""

    rows: int
    numbers: dict[str, Numbers]
    texts: dict[str, Column]
    pixels: Real[np.ndarray, "rows pixels"] | None
    usage: dict[str, Usage]
    notes: list[str]

    def take(self, rows: np.ndarray) -> "Features":
        return self._replace(
            rows=len(rows),
            numbers={name: values[rows] for name, values in self.numbers.items()},
            texts={name: column.take(rows) for name, column in self.texts.items()},
            pixels=None if self.pixels is None else self.pixels[rows],
        )


def match(schema: Schema, table: DataTable) -> dict[str, Column]:
    """The table's columns under the schema's names: by name, or by position if either has none.

    A column that the user says to ignore is blank.
    """
    ignored = {name: _blank(table) for name in ignored_columns(schema, table)}
    if table.is_messages:
        text = {x.name: table.column("text") for x in schema.features if x.kind == "text"}
        label = {schema.target: table.column(table.target)} if table.target else {}
        return text | label | ignored
    chosen = dict(
        zip(
            _fields(schema, table.stand_ins),
            map(table.column, table.stand_ins.values()),
            strict=True,
        )
    )
    is_by_name = schema.has_header and table.has_header
    named = {x.name: own for x in schema.fields if is_by_name and (own := table.find(x.name))}
    matched = named | chosen | ignored
    missing = [field.name for field in schema.features if field.name not in matched]
    if not missing:
        return matched
    if (
        schema.reads_messages
        and len(schema.fields) == 2
        and (pair := _text_and_label(schema, table))
    ):
        return pair
    if not is_by_name and not chosen and not (schema.reads_messages and len(schema.fields) == 2):
        return _by_position(schema, table) | ignored
    raise Question(
        f"{table.source} lacks the column{'s' * (len(missing) > 1)} {listing(missing)}, which the "
        f"model needs. It has: {listing(table.names)}. If one of those will do, say --column "
        f"{missing[0]}=NAME."
    )


def ignored_columns(schema: Schema, table: DataTable) -> set[str]:
    """Those that the user named, and with bare messages, all but the text."""
    names = set(_fields(schema, table.answers.get("ignore", ())))
    if table.is_messages and not schema.reads_messages:
        raise InputError(
            "This model was not trained on one column of text, so it cannot read messages."
        )
    return names | {x.name for x in schema.features if table.is_messages and x.kind != "text"}


def _fields(schema: Schema, given: Iterable[str]) -> list[str]:
    """The schema's own spellings of these columns' names."""
    names = [field.name for field in schema.fields]
    own = {folded(name): name for name in names} | {name: name for name in names}
    fields = {name: own.get(name) or own.get(folded(name), "") for name in given}
    if unknown := [name for name, field in fields.items() if not field]:
        raise InputError(
            f"The model has no column {unknown[0]!r}. Its columns are: {listing(names, 40)}."
        )
    return list(fields.values())


def _blank(table: DataTable) -> Column:
    return Column("", np.zeros(len(table), int), np.array([""], TEXT))


def _by_position(schema: Schema, table: DataTable) -> dict[str, Column]:
    everything = [field.name for field in schema.fields]
    unlabelled = [name for name in everything if name != schema.target]
    if table.target and len(table.columns) == len(everything):  # the format says which is the label
        others = [column for column in table.columns if column.name != table.target]
        return {
            schema.target: table.column(table.target),
            **dict(zip(unlabelled, others, strict=True)),
        }
    for names in (everything, unlabelled):
        if len(names) == len(table.columns):
            return dict(zip(names, table.columns, strict=True))
    raise InputError(
        f"{table.source} has {len(table.columns):,} columns. With no header to go by, the model "
        f"needs the {len(everything):,} that it was trained on, or all of them but the label."
    )


def _text_and_label(schema: Schema, table: DataTable) -> dict[str, Column]:
    """If one column holds the model's labels, whatever its name, the only other is the text."""
    for label, text in permutations(table.columns) if len(table.columns) == 2 else ():
        codes, _, _ = label_codes(label, schema.labels)
        is_named = schema.has_header and table.has_header and label is table.find(schema.target)
        is_placed = (
            not table.has_header and label is table.columns[schema.fields[1].kind == "label"]
        )
        is_label = np.mean((codes >= 0) & (codes < len(schema.labels))) > (0 if is_placed else 0.5)
        if (is_named or is_label) and any(
            " " in cell or not cell.isascii() for cell in text.sample
        ):
            return {schema.features[0].name: text, schema.target: label}
    return {}


def label_codes(column: Column, labels: Sequence[str]) -> tuple[np.ndarray, list[str], list[str]]:
    """Each row's class, or −1 if it has none; the classes, with new ones last; and notes."""
    spelt = _spelt(column, labels)
    names = [*labels, *sorted(set(spelt.values()) - {"", *labels})]
    codes = categories.positions(categories.respelt(column, spelt), names)
    return codes, names, categories.changes_made(column, spelt)[1]


def features(schema: Schema, table: DataTable, known: Known | None = None) -> Features:
    """Parse every column that the model uses. A cell that cannot be read is an error."""
    columns = match(schema, table)
    if schema.image_shape:
        return Features(len(table), {}, {}, _pixels(schema, table, columns), {}, [])
    read = Features(len(table), {}, {}, None, {}, [])
    for field in schema.features:
        name, column = field.name, columns[field.name]
        seen = None if known is None else known.get(name)
        if (
            column.name
            and folded(column.name) != folded(name)
            and table.has_header
            and schema.has_header
            and not table.is_messages
        ):
            read.notes.append(f"Read the column {column.name!r} as the model's {name!r}.")
        notes: Any = ()
        if field.is_numeric:
            read.numbers[name], notes = kinds.values(field, column, table)
            read.usage[name] = _usage_of_numbers(read.numbers[name], seen)
        elif field.kind == "text":
            levels, codes = column.distinct
            is_missing = np.array([is_no_message(cell) for cell in levels])[codes]
            read.texts[name], read.usage[name] = column, Usage(int(is_missing.sum()))
        else:
            read.texts[name], read.usage[name], notes = _categories(field, column, table, seen)
        read.notes.extend(notes)
    return read


def is_no_message(cell: str) -> bool:
    return cell != "?" and len(cell) < 5 and cell.casefold() in MISSING


def _spelt(column: Column, known: Sequence[str]) -> dict[str, str]:
    """Each cell as the known category that it must be, or else as a new one."""
    spellings = categories.matches(column.distinct[0], known)
    is_complete = all(cell in spellings for cell in column.distinct[0])
    return spellings if is_complete else categories.spellings(column) | spellings


def _categories(
    field: Field, column: Column, table: DataTable, known: Sequence[str] | None
) -> tuple[Column, Usage, list[str]]:
    if table.told(column, "as-written"):
        spelt = {cell: cell for cell in column.distinct[0]}
    else:
        spelt = categories.spellings(column) if known is None else _spelt(column, known)
    respelt, notes = categories.changes_made(column, spelt)
    if field.kind == "flag" and column.name:
        spelt = {cell: name or BLANK for cell, name in spelt.items()}
    column = categories.respelt(column, spelt)
    is_missing = categories.positions(column, [""]) == 0
    is_unseen = ~is_missing & (False if known is None else categories.positions(column, known) < 0)
    return column, Usage(int(is_missing.sum()), int(is_unseen.sum()), respelt), notes


def _usage_of_numbers(values: Numbers, known: Sequence[str] | None) -> Usage:
    """Numbers have `known` values only where naive Bayes counts them as categories."""
    given, unseen = values[~np.isnan(values)], 0
    if known is not None:
        different, counts = np.unique(given, return_counts=True)
        unseen = counts[~np.isin(list(map(as_text, different)), known)].sum()
    return Usage(len(values) - len(given), int(unseen))


def _pixels(schema: Schema, table: DataTable, columns: dict[str, Column]) -> np.ndarray:
    """Bytes if they all are, and otherwise float32."""
    if (
        table.images is not None
        and table.images.dtype == np.uint8
        and table.images[0].size == len(schema.features)
    ):
        return table.images.reshape(len(table), -1)
    pixels = np.empty((len(schema.features), len(table)), np.uint8)
    for position, field in enumerate(schema.features):
        values, _ = kinds.values(field, columns[field.name], table)
        if np.isnan(values).any():
            raise InputError(
                f"{table.where(int(np.isnan(values).argmax()))}: pixel {field.name} is missing."
            )
        if not np.all((values >= 0) & (values <= 255) & (values == np.round(values))):
            pixels = pixels.astype(np.float32, copy=False)
        pixels[position] = values
    return np.ascontiguousarray(pixels.T)
