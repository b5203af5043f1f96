"""How each column is to be read, decided once from the training table."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.data import cells, tokens
from justenough_jax.data.table import Column, DataTable, listing

MOST_CLASSES = 1000
MOST_CODES = 20
MOST_STRAYS = 3
_NAMED_AS_ID = re.compile(
    r"(^|[\W_])(?i:id|uuid|guid|index|key|row|number|no)\.?$|[a-z](Id|ID)$|^(?i:id)[\W_]"
)


class Field(NamedTuple):
    """One column's kind, and why it was given that.

    The kinds are "number"; "code", a few whole numbers that may be categories; "date"; "category";
    "text"; "pixel"; "label"; and "ignored". `missing` lists cells that stand for no number.
    """

    name: str
    kind: str
    reason: str = ""
    missing: tuple[str, ...] = ()
    day_first: bool = True


class Schema(NamedTuple):
    """Every column of the training table, in its order."""

    fields: tuple[Field, ...]
    has_header: bool
    image_shape: tuple[int, ...] = ()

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
    for position, column in enumerate(table.columns):
        if column is label or shape:
            fields.append(Field(column.name, "label" if column is label else "pixel"))
            continue
        field = _field(column, table, overruled.get(column.name), first=position == 0)
        if table.places is not None and column.name not in overruled:
            field = Field(column.name, "text")
        if field.kind == "text" and not reads_text:
            field = Field(column.name, "ignored", "free text, which only naive Bayes reads")
        fields.append(field)
    schema = Schema(tuple(fields), table.has_header, shape)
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
            values = cells.numbers(column, table).values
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
    if len(column.distinct[0]) > 3 * MOST_CLASSES:
        return False
    names = [name for name in cells.categories(column) if name]
    if all(map(cells.looks_numeric, names)):
        whole = all(re.fullmatch(r"[+-]?\d+", cells.category(name)) for name in names)
        return whole and 2 <= len(names) <= min(MOST_CODES, max(2, len(column.values) / 3))
    few = 2 <= len(names) <= min(MOST_CLASSES, max(2, len(column.values) / 3))
    return few and not (len(names) > 10 and cells.is_prose(names))


def _field(column: Column, table: DataTable, asked: str | None, first: bool) -> Field:
    name = column.name
    if asked == "number":
        return _number(column, table, cells.numbers(column, table))._replace(
            kind="number", reason="as asked"
        )
    if asked in ("day first", "month first"):
        return Field(name, "date", "as asked", day_first=asked == "day first")
    if asked:
        return Field(name, asked, "as asked")

    sample = column.take(np.arange(0, len(table), 1 + len(table) // 2000))
    levels, codes = sample.distinct
    given = np.array([cell.casefold() not in cells.MISSING_NUMBER for cell in levels])[codes]
    if (
        not given.any()
        or np.array(list(map(cells.looks_numeric, levels)))[codes][given].mean() >= 0.8
    ):
        parsed = cells.numbers(column, table)
        zero_padded = any(re.fullmatch(r"0\d+", cell) for cell in levels)
        if not zero_padded and (field := _numeric(column, table, parsed, first)):
            return field
    elif np.mean([cells.looks_like_date(levels[code]) for code in codes[given][:50]]) >= 0.8:
        return _date(column, table)
    return _textual(column)


def _number(column: Column, table: DataTable, parsed: cells.Parsed) -> Field:
    strays = column.take(np.flatnonzero(parsed.unreadable))
    missing = tuple(sorted(strays.distinct[0])) if len(strays.values) else ()
    reason = f"taking {listing(list(map(repr, missing)), 4)} as missing" if missing else ""
    return Field(column.name, "number", reason, missing)


def _numeric(column: Column, table: DataTable, parsed: cells.Parsed, first: bool) -> Field | None:
    """None if the numbers are really categories, among which some happen to be words."""
    known = parsed.values[~np.isnan(parsed.values)]
    distinct, field = np.unique(known), _number(column, table, parsed)
    if len(distinct) < 2 and np.isfinite(known).all():
        return None
    if len(field.missing) > MOST_STRAYS or (field.missing and len(distinct) <= 10):
        if parsed.unreadable.mean() > 0.05 or len(distinct) <= MOST_CODES:
            return None
        row = int(parsed.unreadable.argmax())
        raise InputError(
            f"{table.where(row)}: {column.name!r} is nearly all numbers, but here holds "
            f"{column.cell(row)!r}. Mend it, or name the column in --numeric (such cells then "
            "count as missing), --categorical or --ignore."
        )
    if not np.all(distinct == np.round(distinct)):
        return field
    unique = len(distinct) == len(known) >= 20
    counts_rows = unique and (
        distinct[-1] - distinct[0] < len(known) or (first and np.all(np.diff(known) > 0))
    )
    serial = unique and distinct[0] >= 1e6 and distinct[-1] < 10 * distinct[0]
    if (
        counts_rows
        or serial
        or (_NAMED_AS_ID.search(column.name) and len(distinct) > 0.3 * len(known))
    ):
        return Field(column.name, "ignored", "an identifier")
    few = 3 <= len(distinct) <= min(MOST_CODES, len(known) / 20)
    return field._replace(kind="code") if few else field


def _date(column: Column, table: DataTable) -> Field:
    day, month = cells.dates(column, day_first=True), cells.dates(column, day_first=False)
    lead = month.unreadable.sum() - day.unreadable.sum()
    differing = np.flatnonzero(np.abs(day.values - month.values) > 0)
    if lead == 0 and len(differing):
        raise InputError(
            f"{table.where(differing[0])}: in {column.name!r}, {column.cell(differing[0])!r} could "
            "have the day or the month first. Name the column in --day-first or --month-first."
        )
    return Field(column.name, "date", day_first=bool(lead >= 0))


def _textual(column: Column) -> Field:
    levels, codes = column.distinct
    given = np.array([cell.casefold() not in cells.MISSING for cell in levels])
    names = [cell for cell, kept in zip(levels, given, strict=True) if kept]
    filled = given[codes].sum()
    if len(levels) < 10 and len(cells.categories(column)) < 2:
        return Field(column.name, "ignored", "the same in every row" if names else "empty")
    if tokens.is_free_text(names, filled):
        return Field(column.name, "text")
    varied = len(names) > (0.3 if _NAMED_AS_ID.search(column.name) else 0.8) * filled
    if varied and filled >= 20:
        return Field(column.name, "ignored", "an identifier")
    return Field(column.name, "category")


def summary(schema: Schema) -> list[tuple[str, str, str]]:
    """Rows of (column, kind, remark) for people. An image's pixels share one row."""
    rows = [(x.name, x.kind, x.reason) for x in schema.fields if x.kind != "pixel"]
    if schema.image_shape:
        first, last = schema.features[0].name, schema.features[-1].name
        rows.append((f"{first} … {last}", "image", " × ".join(map(str, schema.image_shape))))
    return rows


def learn_labels(table: DataTable, column: Column) -> tuple[str, ...]:
    """The classes, in their commonest spellings, sorted."""
    names: Sequence[str] = column.distinct[0]
    if len(names) <= 3 * MOST_CLASSES:
        names = [name for name in cells.categories(column) if name]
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
    return tuple(sorted(names, key=lambda name: (len(name) * name.isdecimal(), name)))
