"""What a model could make of each column of a table, and whether that is enough to go on."""

from typing import Any

from justenough_jax._support.errors import Question
from justenough_jax.apps.model import reading
from justenough_jax.apps.model.reading import Features
from justenough_jax.apps.model.schema import Schema
from justenough_jax.data.table import DataTable


def report(table: DataTable, features: Features) -> dict[str, Any]:
    """`cells` has each column's shares of cells, and `notes` says all that there is to say."""
    shares = {
        name: {what: count / features.rows for what, count in counts._asdict().items()}
        for name, counts in features.usage.items()
    }
    notes = [*table.notes, *features.notes]
    for name, counts in features.usage.items():
        said = [
            f"{count:,} ({count / features.rows:.1%}) {what}"
            for count, what in (
                (counts.missing, "missing"),
                (counts.unseen, "never seen in training"),
            )
            if count
        ]
        notes += [f"Of {features.rows:,} in {name!r}: {' and '.join(said)}."] if said else []
    return {"cells": shares, "notes": notes}


def require_some(
    schema: Schema, table: DataTable, features: Features, may_be_new: bool = False
) -> None:
    """Stop if a column has nothing usable, unless that could be chance, as it can for one row."""
    ignored = reading.ignored_columns(schema, table)
    for field in schema.features:
        if field.name in ignored or field.name not in features.usage:
            continue
        missing, unseen, _ = features.usage[field.name]
        is_blank = missing == features.rows > 2 and (1 - field.filled) ** missing < 0.01
        is_foreign = missing + unseen == features.rows and unseen > 1 and not may_be_new
        if is_blank or is_foreign:
            fault = (
                "is missing in every row" if is_blank else "holds nothing that the model has seen"
            )
            raise Question(
                f"{table.source}: the column {field.name!r} {fault}. Mend it, or name it in "
                "--ignore to go on without it."
            )
