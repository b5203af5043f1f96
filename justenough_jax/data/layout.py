"""From rows of cells to a table: its titles, header and total, empty rows, and spilled text."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np

from justenough_jax._support.errors import InputError, Question
from justenough_jax.data.header import continues_header, holds_units, judge
from justenough_jax.data.kinds import is_prose
from justenough_jax.data.numbers import either_way, looks_numeric
from justenough_jax.data.table import Column, DataTable, TextBuilder, folded

SAMPLE_ROWS = 200
MOST_SUBHEADERS = 2  # a survey may have a row of questions, and then one of keys
CELLS_AT_ONCE = 200_000
MAX_COLUMNS = 100_000
TOTALS = {"total", "totals", "grand total", "sum"}

Line = tuple[int, list[str]]
Bulk = Callable[[int, int], list[Column] | None]  # the columns, given the first line and the width


class Hints(NamedTuple):
    """What the user has said of a file, and names that its header would hold.

    The cells of a `private` table must never be shown, so its header is not guessed at. `labels`
    are those of a model that reads nothing but messages, which the file may hold one to a line.
    `answers` and `stand_ins` are as in a `DataTable`.
    """

    header: bool | None = None
    names: Collection[str] = ()
    sheet: str | None = None
    private: bool = False
    lines: bool = False
    labels: Sequence[str] = ()
    answers: Mapping[str, Sequence[str]] = {}
    stand_ins: Mapping[str, str] = {}


def assemble(
    source: str, lines: Iterable[Line], separator: str, hints: Hints, in_bulk: Bulk | None = None
) -> DataTable:
    """A table from numbered rows. Every row must be as wide as the first: none is padded or cut."""
    blanks: list[tuple[int, int]] = []  # each one's line, and its number of cells
    lines = _filled(lines, blanks)
    head = list(islice(lines, SAMPLE_ROWS))
    if not head:
        raise InputError(f"{source} is empty.")
    titles = _count_titles(head)
    notes = [f"Skipped line {number} of {source}, a title." for number, _ in head[:titles]]
    head = head[titles:]
    if len(head[0][1]) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(head[0][1]):,} columns. The limit is {MAX_COLUMNS:,}.")

    has_header, top = _has_header(source, [row for _, row in head], hints), head[0][0]
    header, head = (head[0][1], head[1:]) if has_header else ([], head)
    if not head:
        raise InputError(f"{source} has a header, but no rows.")
    skipped: list[int] = []
    while has_header and len(skipped) < MOST_SUBHEADERS:
        below = [row for _, row in head[1:]]
        if holds_units(head[0][1], below):
            what = "holds units and no values"
        elif any(continues_header(head[0][1], below[more:]) for more in (0, 1)):
            what = "goes on with the header"
        else:
            break
        number, row = head.pop(0)
        if all(map(str.strip, row)) and len(set(row)) == len(header) > 1 + sum(map(bool, header)):
            number, header, what = top, row, "only groups the columns"
        skipped.append(number)
        notes.append(f"Skipped line {number} of {source}, which {what}.")
    width = _width(header, [row for _, row in head])
    names = [name.strip() for name in header[:width]] + [""] * (width - len(header))
    columns = in_bulk(head[0][0], width) if in_bulk else None
    if columns and _has_only_data(columns, names):
        numbers = head[0][0] + np.arange(len(columns[0].values), dtype=np.int32)
    else:
        columns, numbers, repeats = _gather(source, chain(head, lines), width, header)
        notes += [f"Skipped line {x} of {source}, which repeats the header." for x in repeats]
        skipped += repeats
    if all(re.fullmatch("'.*'|", name) for name in names):
        names = [name[1:-1] for name in names]
    columns = [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
    named = _named(source, _tidied(columns, separator, has_header, notes))
    table = DataTable(source, named, has_header, numbers, separator, notes=tuple(notes))
    is_row = [
        x for x, cells in blanks if x > top and (cells > 1 or (width == 1 and x < numbers[-1]))
    ]
    return _without_total(numbered(table, is_row, skipped))


def numbered(table: DataTable, empty: list[int], skipped: Sequence[int] = ()) -> DataTable:
    """Rows keep their numbers although those on these lines are gone. Empty ones are counted."""
    if not empty and not skipped:
        return table
    assert table.lines is not None
    every, notes = np.sort(np.r_[table.lines, empty, skipped]), list(table.notes)
    if empty:
        rows = "row" if len(empty) == 1 else "rows"
        notes.append(
            f"Skipped {len(empty):,} empty {rows} of {table.source}, from line {empty[0]}."
        )
    inside = np.searchsorted(every, [x for x in empty if x < table.lines[-1]]).tolist()
    return replace(
        table, taken=np.searchsorted(every, table.lines), empty=tuple(inside), notes=tuple(notes)
    )


def _filled(lines: Iterable[Line], blanks: list[tuple[int, int]]) -> Iterator[Line]:
    for line in lines:
        if any(line[1]) and "".join(line[1]).strip():
            yield line
        else:
            blanks.append((line[0], len(line[1])))


def _count_titles(head: list[Line]) -> int:
    """The lines with one filled cell that come before the first with several."""
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in head]
    return next((i for i, cells_filled in enumerate(filled) if cells_filled > 1), 0)


def _has_header(source: str, rows: list[list[str]], hints: Hints) -> bool:
    if hints.header is not None:
        return hints.header
    verdict = judge(rows, hints.names)
    if hints.private and verdict.is_header and verdict.could_be_data:
        raise Question(
            f"The first row of {source} could be a header or a person, and a header gets printed. "
            "Say --header or --no-header, or give a column by its name."
        )
    return verdict.is_header


def _without_total(table: DataTable) -> DataTable:
    """A last row is left out if it says that it is a total, and a column does add up to it."""
    last = [column.cell(-1) for column in table.columns]
    words = [folded(cell).rstrip(": ") for cell in last if cell and not looks_numeric(cell)]
    if len(words) != 1 or words[0] not in TOTALS:
        return table
    for column in compress(table.columns, map(looks_numeric, last)):
        levels, codes = column.distinct
        values = np.array(list(map(either_way, levels)))[codes]
        if ((values[-1] != 0) & np.isclose(np.nansum(values[:-1], axis=0), values[-1], 1e-3)).any():
            assert table.lines is not None
            note = f"Skipped line {table.lines[-1]} of {table.source}, a total."
            above = table.take(np.arange(len(table) - 1))
            empty = tuple(row for row in table.empty if row < above.origins[-1])
            return replace(above, empty=empty, notes=(*table.notes, note))
    return table


def _width(header: list[str], rows: list[list[str]]) -> int:
    """The header's width, unless a stray separator ends it, or ends all the rows."""
    if not header:
        return len(rows[0])
    width = len(rows[0])
    shared = min(width, len(header))
    stray = all(len(row) == width and not any(row[shared:]) for row in rows) and not any(
        header[shared:]
    )
    return width if stray else len(header)


def _has_only_data(columns: list[Column], names: list[str]) -> bool:
    """Whether no row is empty, and none repeats the header."""
    for unwanted in ([""] * len(names), names):
        levels = [
            np.equal(np.asarray(x.levels), cell) for x, cell in zip(columns, unwanted, strict=True)
        ]
        rows = (cells[column.values] for cells, column in zip(levels, columns, strict=True))
        if all(map(np.any, levels)) and reduce(np.logical_and, rows).any():
            return False
    return True


def _gather(
    source: str, lines: Iterable[Line], width: int, header: list[str]
) -> tuple[list[Column], np.ndarray, list[int]]:
    """The columns, each row's line, and the lines that repeat the header."""
    builders, numbers = [TextBuilder(1_000_000 // width) for _ in range(width)], array("i")
    pending: list[str] = []
    repeats: list[int] = []
    enough = max(CELLS_AT_ONCE, 200 * width)

    def flush() -> None:
        for position, builder in enumerate(builders):
            builder.extend(pending[position::width])
        pending.clear()

    for number, row in lines:
        if row == header:
            repeats.append(number)
            continue
        if len(row) != width:
            raise InputError(
                f"{source}, line {number}: {len(row)} field{'s' * (len(row) != 1)} where the table "
                f"has {width}. Mend that line, or put quotes around text that holds the separator."
            )
        numbers.append(number)
        pending += row
        if len(pending) >= enough:
            flush()
    flush()
    return [builder.column("") for builder in builders], np.array(numbers), repeats


def _tidied(
    columns: list[Column], separator: str, has_header: bool, notes: list[str]
) -> list[Column]:
    """Drop empty columns that have no name, and join text that spilled into those at the end."""

    def filled(column: Column) -> np.ndarray:
        assert column.levels is not None
        return (column.levels != "")[column.values]

    if not has_header:  # positions are the only names, so only the end may go
        while len(columns) > 1 and not filled(columns[-1]).any():
            columns.pop()
        return columns
    columns = [column for column in columns if column.name or filled(column).any()]
    last = max((i for i, column in enumerate(columns) if column.name), default=len(columns) - 1)
    text, *spill = columns[last:]
    rows = np.flatnonzero(np.any([filled(column) for column in spill], axis=0)).tolist()
    if not spill or len(rows) > len(text.values) / 2 or not is_prose(text.distinct[0]):
        return columns
    joined = [text.cell(row) for row in range(len(text.values))]
    for row in rows:
        parts = [column.cell(row) for column in (text, *spill)]
        joined[row] = (separator or ",").join(parts).rstrip(separator or ",")
    notes.append(f"Joined text that had spilled past {text.name!r} in {len(rows):,} rows.")
    return [*columns[:last], Column.of_text(text.name, joined)]


def _named(source: str, columns: list[Column]) -> tuple[Column, ...]:
    """A column with no name is called by its position."""
    given = Counter(column.name for column in columns if column.name)
    if repeated := [name for name, times in given.items() if times > 1]:
        position = [i for i, column in enumerate(columns) if column.name == repeated[0]]
        raise Question(
            f"{source}: columns {position[0]} and {position[1]} have the same name.",
            "Rename one, or if the first line is not a header, say --no-header.",
            "header",
            ("no-header",),
        )
    names = (
        c.name or (f"{i}" if f"{i}" not in given else f"column {i}") for i, c in enumerate(columns)
    )
    return tuple(Column(name, c.values, c.levels) for name, c in zip(names, columns, strict=True))
