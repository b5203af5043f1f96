"""A table as it was read: named columns of numbers or of text, with nothing yet interpreted."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from jaxtyping import Int, Shaped

from justenough_jax._support.errors import InputError

TEXT = np.dtypes.StringDType()
Rows = Int[np.ndarray, " rows"]

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "\\n"})
MISSING_NUMBER = MISSING | {"n", "none", "-", "–", "—", "--", ".", "n.a.", "missing", "unknown"}


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, with NaN for missing; or text, as codes into `levels`, with "" for missing.

    Text that `is_typed` was made from the file's own numbers, so a point in it is a decimal point.
    What is slow to work out from the cells, such as their tokens, can be `remembered` here.
    """

    name: str
    values: Shaped[np.ndarray, " rows"]
    levels: np.ndarray | None = None
    is_typed: bool = False
    remembered: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of_text(cls, name: str, cells: Iterable[str]) -> "Column":
        builder = TextBuilder()
        builder.extend(list(cells))
        return builder.column(name)

    def take(self, rows: Rows) -> "Column":
        return replace(self, values=self.values[rows])

    @cached_property
    def distinct(self) -> tuple[list[str], Rows]:
        """Each different cell as text, once, and every row's position in that list."""
        if self.levels is None:
            numbers, codes = np.unique(self.values, return_inverse=True)
            return [as_text(number) for number in numbers], codes
        used = np.flatnonzero(np.bincount(self.values, minlength=len(self.levels)))
        index: dict[str, int] = defaultdict(count().__next__)
        position = np.zeros(len(self.levels), np.int16 if len(used) < 2**15 else np.int32)
        for part in np.array_split(used, 1 + len(used) // 100_000):
            position[part] = list(map(index.__getitem__, self.levels[part].tolist()))
        return list(index), position[self.values]

    @cached_property
    def sample(self) -> list[str]:
        """Up to a few hundred of the different cells, leaving out those that are missing."""
        if self.levels is None:
            some = list(map(as_text, np.unique(self.values[:: 1 + len(self.values) // 500])))
        else:
            some = self.distinct[0][:: 1 + len(self.distinct[0]) // 500]
        return [cell for cell in some if cell.casefold() not in MISSING_NUMBER]

    @cached_property
    def variety(self) -> tuple[int, int]:
        """How many different values there are, and how many rows have one."""
        if self.levels is None:
            known = self.values[self.values == self.values]
            return len(np.unique(known)), len(known)
        levels, codes = self.distinct
        is_given = np.array([len(cell) > 4 or cell.casefold() not in MISSING for cell in levels])
        return int(is_given.sum()), int(np.bincount(codes, minlength=len(levels)) @ is_given)

    def cell(self, row: int) -> str:
        return (
            as_text(self.values[row]) if self.levels is None else str(self.levels[self.values[row]])
        )


class TextBuilder:
    """Gathers a text column piece by piece. A cell that recurs is stored once."""

    def __init__(self, remembered: int = 1_000_000) -> None:
        """Only so many cells are `remembered`: a Python string takes ten times a level's room."""
        self._remembered = remembered
        self._index: dict[str, int] = defaultdict(count().__next__)
        self._codes: list[np.ndarray] = [np.zeros(0, np.uint8)]
        self._levels, self._stored = [np.array([], TEXT)], 0

    def extend(self, cells: Sequence[str]) -> None:
        codes = np.fromiter(map(self._index.__getitem__, cells), np.int32, len(cells))
        small = self._stored + len(self._index) < 256
        self._codes.append(codes.astype(np.uint8) if small else codes)
        if len(self._index) > self._remembered:
            self._store()

    def column(self, name: str) -> Column:
        self._store()
        return Column(name, np.concatenate(self._codes), np.concatenate(self._levels))

    def _store(self) -> None:
        self._levels.append(np.array(list(map(str.strip, self._index)), TEXT))
        self._stored += len(self._index)
        self._index = defaultdict(count(self._stored).__next__)


@dataclass(frozen=True, eq=False)
class DataTable:
    """Columns of equal length. Without a header they are named by position, from 0.

    `target` names the label's column if the format says which it is. `images`, if the source was an
    array of them, holds the same numbers as the other columns. `notes` say what reading left out.
    A row comes from one of the `lines` of a file or, if it is a message, from one of the `places`.
    `taken` numbers the rows, if some are gone, and `empty` numbers those that held nothing.
    `answers` maps options to the columns that the user named in them, and `stand_ins` a model's
    columns to the table's. No message may quote a cell of a `private` table.
    """

    source: str
    columns: tuple[Column, ...]
    has_header: bool = True
    lines: Rows | None = None
    separator: str = ""
    target: str | None = None
    images: Shaped[np.ndarray, "rows height width ..."] | None = None
    notes: tuple[str, ...] = ()
    places: np.ndarray | None = None
    taken: Rows | None = None
    empty: tuple[int, ...] = ()
    is_messages: bool = False
    answers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    private: bool = False
    remembered: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0].values)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def take(self, rows: Rows) -> "DataTable":
        return replace(
            self,
            columns=tuple(column.take(rows) for column in self.columns),
            lines=None if self.lines is None else self.lines[rows],
            places=None if self.places is None else self.places[rows],
            taken=self.origins[rows],
            empty=(),
            images=None if self.images is None else self.images[rows],
        )

    @property
    def origins(self) -> Rows:
        """Each row's number, from 0, in the table as it was read."""
        return np.arange(len(self)) if self.taken is None else self.taken

    def where(self, row: int) -> str:
        """A row's place, for a message."""
        if self.places is not None:
            return str(self.places[row])
        if self.lines is not None:
            return f"{self.source}, line {self.lines[row]}"
        return f"{self.source}, row {self.origins[row]}"

    def quoted(self, cell: str) -> str:
        """A cell, for a message."""
        return "a cell" if self.private else repr(cell[:60])

    def told(self, column: Column, *options: str) -> str | None:
        """The first of these options in which the user named this column."""
        return next((x for x in options if column.name in self.answers.get(x, ())), None)

    def find(self, name: str) -> Column | None:
        """The column with this name, in any letter case if none has it exactly."""
        return self._by_name.get(name) or self._by_name.get(folded(name).strip("'"))

    def column(self, name: str) -> Column:
        """The column that a user means: by its name, or else by its position."""
        if column := self.find(name):
            return column
        if name.isdecimal() and int(name) < len(self.columns):
            return self.columns[int(name)]
        known = f"Its columns are: {listing(self.names, 40)}."
        if not self.has_header:
            known = f"It has no header, so give a position from 0 to {len(self.columns) - 1}."
        raise InputError(f"{self.source} has no column {name!r}. {known}")

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        loose = {folded(column.name): column for column in reversed(self.columns)}
        return loose | {column.name: column for column in self.columns}


def folded(text: str) -> str:
    """Text without the differences that a reader ignores: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_text(number: np.generic) -> str:
    """A number as a spreadsheet would write it."""
    return "" if number != number else str(number).removesuffix(".0")


def listing(names: Sequence[str], most: int = 12) -> str:
    """Some names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + more
