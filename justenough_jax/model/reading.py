"""Read a table as a schema says: find each column, and parse it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Real

from justenough_jax._support.errors import InputError
from justenough_jax.data import cells
from justenough_jax.data.table import TEXT, Column, DataTable, listing
from justenough_jax.model.schema import Field, Schema

Numbers = Float[np.ndarray, " rows"]


class Features(NamedTuple):
    """The columns that a model learns from: numbers or text by name, or else rows of pixels."""

    rows: int
    numbers: dict[str, Numbers]
    texts: dict[str, Column]
    pixels: Real[np.ndarray, "rows pixels"] | None = None

    def take(self, rows: np.ndarray) -> "Features":
        return Features(
            len(rows),
            {name: values[rows] for name, values in self.numbers.items()},
            {name: column.take(rows) for name, column in self.texts.items()},
            None if self.pixels is None else self.pixels[rows],
        )


def match(schema: Schema, table: DataTable) -> dict[str, Column]:
    """The table's columns under the schema's names.

    By name, or by position if either has no header.
    """
    if table.places is not None:
        return _match_messages(schema, table)
    if schema.has_header and table.has_header:
        found = {
            field.name: column for field in schema.fields if (column := table.find(field.name))
        }
        if (
            schema.reads_messages
            and len(schema.fields) == 2
            and schema.features[0].name not in found
            and len(table.columns) <= 2
        ):
            return _by_length(schema, table)
        if missing := [field.name for field in schema.features if field.name not in found]:
            raise InputError(
                f"{table.source} lacks the column{'s' * (len(missing) > 1)} {listing(missing)}, "
                f"which the model needs. It has: {listing(table.names)}."
            )
        return found
    if schema.reads_messages and len(schema.fields) == 2 and len(table.columns) <= 2:
        return _by_length(schema, table)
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


def _by_length(schema: Schema, table: DataTable) -> dict[str, Column]:
    """In a table of labels and messages, whatever their names, the messages are the longer."""
    columns = sorted(table.columns, key=lambda column: -sum(map(len, column.distinct[0])))
    return dict(zip([schema.features[0].name, schema.target], columns, strict=False))


def _match_messages(schema: Schema, table: DataTable) -> dict[str, Column]:
    """Messages fill the model's one column of text, and its other columns are missing."""
    if not schema.reads_messages:
        raise InputError(
            "This model was not trained on one column of text, so it cannot read messages."
        )
    blank = Column("", np.zeros(len(table), int), np.array([""], TEXT))
    found = {x.name: table.column("text") if x.kind == "text" else blank for x in schema.features}
    return found | ({schema.target: table.column(table.target)} if table.target else {})


def features(schema: Schema, table: DataTable) -> Features:
    """Parse every column that the model uses. A cell that cannot be read is an error."""
    found = match(schema, table)
    if schema.image_shape:
        return Features(len(table), {}, {}, _pixels(schema, table, found))
    numeric = [x for x in schema.features if x.kind in ("number", "code", "date")]
    numbers = {field.name: _numbers(field, found[field.name], table) for field in numeric}
    texts = {x.name: found[x.name] for x in schema.features if x.name not in numbers}
    return Features(len(table), numbers, texts)


def _numbers(field: Field, column: Column, table: DataTable) -> Numbers:
    is_date = field.kind == "date"
    values, unreadable = (
        cells.dates(column, field.day_first) if is_date else cells.numbers(column, table)
    )
    if unreadable.any() and field.missing:
        unreadable &= cells.codes(column, field.missing) < 0
    for bad, fault in (
        (unreadable, f"not a {'date' if is_date else 'number'}"),
        (np.abs(values) > 1e100, "infinite, or too large"),
    ):
        if bad.any():
            row = int(bad.argmax())
            raise InputError(
                f"{table.where(row)}: in column {column.name!r}, {column.cell(row)[:60]!r} is "
                f"{fault}."
            )
    return values


def _pixels(schema: Schema, table: DataTable, found: dict[str, Column]) -> np.ndarray:
    """Bytes if they all are, and otherwise float32."""
    if (
        table.images is not None
        and table.images.dtype == np.uint8
        and table.images[0].size == len(schema.features)
    ):
        return table.images.reshape(len(table), -1)
    pixels = np.empty((len(schema.features), len(table)), np.uint8)
    for position, field in enumerate(schema.features):
        values = _numbers(field, found[field.name], table)
        if np.isnan(values).any():
            raise InputError(
                f"{table.where(int(np.isnan(values).argmax()))}: pixel {field.name} is missing."
            )
        if not np.all((values >= 0) & (values <= 255) & (values == np.round(values))):
            pixels = pixels.astype(np.float32, copy=False)
        pixels[position] = values
    return np.ascontiguousarray(pixels.T)
