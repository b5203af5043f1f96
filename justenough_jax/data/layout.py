"""From rows of cells to a table: titles above it, its header, empty rows, and spilled text."""

from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from justenough_jax.data import cells
from justenough_jax.data.table import Column, Table, TextBuilder
from justenough_jax.errors import InputError

SAMPLE_ROWS, CELLS_AT_ONCE, MAX_COLUMNS = 200, 200_000, 100_000

Line = tuple[int, list[str]]
Bulk = Callable[[int, int], list[Column] | None]  # the columns, given the first line and the width


class Hints(NamedTuple):
    """What the user has said of a file, and names that its header would hold."""

    header: bool | None = None
    names: Collection[str] = ()
    sheet: str | None = None


def assemble(
    source: str, lines: Iterable[Line], separator: str, hints: Hints, in_bulk: Bulk | None = None
) -> Table:
    """A table from numbered rows. Every row must be as wide as the first: none is padded or cut."""
    lines = (line for line in lines if any(line[1]) and "".join(line[1]).strip())
    head = list(islice(lines, SAMPLE_ROWS))
    if not head:
        raise InputError(f"{source} is empty.")
    titles = _count_titles(head)
    notes = [f"Skipped line {number} of {source}, a title." for number, _ in head[:titles]]
    head = head[titles:]
    if len(head[0][1]) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(head[0][1]):,} columns. The limit is {MAX_COLUMNS:,}.")

    has_header = _has_header([row for _, row in head], hints)
    header, head = (head[0][1], head[1:]) if has_header else ([], head)
    if not head:
        raise InputError(f"{source} has a header, but no rows.")
    width = _width(header, [row for _, row in head])
    names = [name.strip() for name in header[:width]] + [""] * (width - len(header))
    columns = in_bulk(head[0][0], width) if in_bulk else None
    if columns and _has_only_data(columns, names):
        numbers = head[0][0] + np.arange(len(columns[0].values), dtype=np.int32)
    else:
        columns, numbers = _gather(source, chain(head, lines), width, header, notes)
    columns = [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
    named = _named(source, _tidied(columns, separator, has_header, notes))
    return Table(source, named, has_header, numbers, separator, notes=tuple(notes))


def is_prose(texts: Sequence[str]) -> bool:
    """Whether these different cells read as sentences rather than as names."""
    sample = texts[:1000]
    return sum(text.count(" ") >= 2 or len(text) > 30 for text in sample) > len(sample) / 2


def _count_titles(head: list[Line]) -> int:
    """The lines with one filled cell that come before the first with several."""
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in head]
    return next((i for i, cells_filled in enumerate(filled) if cells_filled > 1), 0)


def _has_header(rows: list[list[str]], hints: Hints) -> bool:
    """The first row is a header unless it looks like the rows below it."""
    if hints.header is not None:
        return hints.header
    first = [cell.strip() for cell in rows[0]]
    expected = {name.casefold() for name in hints.names if not name.isdecimal()}
    if expected & {cell.casefold() for cell in first}:
        return True
    counted = [int(cell) for cell in first if cell.isdecimal() and len(cell) < 10]
    if (
        len(counted) >= 3
        and set(np.diff(counted)) == {1}
        and (counted[0] == 0 or len(counted) < len(first))
    ):
        return True  # columns called 0, 1, 2, … or 2024, 2025, 2026
    body = [row for row in rows[1:] if len(row) >= len(first)]
    like_data = not body and any(map(cells.looks_numeric, first))
    like_a_name = like_a_message = False
    for top, below in zip(first, zip(*body, strict=False), strict=False):
        if top.casefold() in cells.MISSING_NUMBER - {"n"}:
            continue
        seen = Counter(cell.strip().casefold() for cell in below)
        given = [cell for cell in seen if cell not in cells.MISSING_NUMBER][:20]
        for kind in (cells.looks_numeric, cells.looks_like_date):
            if given and np.mean([kind(cell) for cell in given]) > 0.8:
                if not kind(top) and top.casefold() not in seen:
                    return True
                like_data |= kind(top)
        recurs = seen[top.casefold()] > sum(row == rows[0] for row in body)
        like_data |= recurs
        like_a_name |= not recurs and len(seen) <= len(body) / 5
        like_a_message |= is_prose(given) and top.count(" ") >= (2 if len(first) == 1 else 6)
    return not like_data and (like_a_name or not like_a_message)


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
        rows = (found[column.values] for found, column in zip(levels, columns, strict=True))
        if all(map(np.any, levels)) and reduce(np.logical_and, rows).any():
            return False
    return True


def _gather(
    source: str, lines: Iterable[Line], width: int, header: list[str], notes: list[str]
) -> tuple[list[Column], np.ndarray]:
    builders, numbers = [TextBuilder(1_000_000 // width) for _ in range(width)], array("i")
    pending: list[str] = []
    enough = max(CELLS_AT_ONCE, 200 * width)

    def flush() -> None:
        for position, builder in enumerate(builders):
            builder.extend(pending[position::width])
        pending.clear()

    for number, row in lines:
        if row == header:
            notes.append(f"Skipped line {number} of {source}, which repeats the header.")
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
    return [builder.column("") for builder in builders], np.array(numbers)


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
        raise InputError(
            f"{source}: columns {position[0]} and {position[1]} have the same name. Rename one, or "
            "if the first line is not a header, say --no-header."
        )
    names = (
        c.name or (f"{i}" if f"{i}" not in given else f"column {i}") for i, c in enumerate(columns)
    )
    return tuple(Column(name, c.values, c.levels) for name, c in zip(names, columns, strict=True))
