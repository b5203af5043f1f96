"""A column as the audit sees it: its cells as text, and what sort of thing they are.

Its table is private, so nothing here raises an error that quotes a cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from justenough_jax._support.errors import InputError, Question
from justenough_jax.anonymity import partition
from justenough_jax.anonymity.partition import Codes
from justenough_jax.data import categories, dates, kinds, numbers
from justenough_jax.data.table import MISSING_NUMBER, Column, DataTable

FREE_TEXT = "it is free text"


@dataclass(frozen=True, eq=False)
class Attribute:
    """Row i holds `levels[codes[i]]`. Cells are equal only if their text is.

    One that has been coarsened no longer has its `column` and `table`.
    """

    name: str
    levels: list[str]
    codes: Codes
    column: Column | None = None
    table: DataTable | None = None
    notes: list[str] = field(default_factory=list)  # on how its `values` were read

    @classmethod
    def of(cls, column: Column, table: DataTable) -> "Attribute":
        return cls(column.name, *column.distinct, column, table)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.levels))

    @cached_property
    def entropy(self) -> float:
        return partition.entropy(self.counts)

    @cached_property
    def looks(self) -> str:
        return kinds.appearance(self.column) if self.column else "category"

    @property
    def is_postcode(self) -> bool:
        return bool(self.column and self.looks != "date" and kinds.is_postcode(self.column))

    @cached_property
    def values(self) -> np.ndarray | None:
        """Each level as a number, or as days, with NaN for missing; or None if some are neither.

        It asks if they can be read in two ways.
        """
        if not self.column or not self.table or not self.column.sample:
            return None
        if self.looks != "date" and not all(map(numbers.looks_numeric, self.column.sample)):
            return None
        parsed = (dates.read if self.looks == "date" else numbers.read)(self.column, self.table)
        self.notes.extend(parsed.notes)
        if parsed.unreadable.any() or np.isinf(parsed.values).any():
            return None
        by_level = np.empty(len(self.levels))
        by_level[self.codes] = parsed.values
        return by_level

    @property
    def is_doubtful(self) -> bool:
        try:
            self.values  # noqa: B018
        except Question:
            return True
        return False

    def identifies(self) -> str:
        """Why this column picks people out by itself, or ""."""
        assert self.column is not None
        assert self.table is not None
        is_long = len(self.codes) >= kinds.FEWEST_ROWS_TO_JUDGE
        why = kinds.identifier(self.column, self.table, self.looks)
        return why or (FREE_TEXT if self.looks == "text" and is_long else "")

    @cached_property
    def meant(self) -> Codes:
        """Codes that join the spellings that may mean the same, with −1 where there is no value."""
        keys = [
            "" if x.casefold() in MISSING_NUMBER - {"n", "none"} else categories.loosely(x)
            for x in self.levels
        ]
        joined = Column.of_text("", keys).values.astype(int)
        return np.where([not key for key in keys], -1, joined)[self.codes]

    @property
    def repeats(self) -> bool:
        given = self.meant[self.meant >= 0]
        return bool(np.bincount(given).max(initial=0) > 1)

    def take(self, rows: np.ndarray) -> "Attribute":
        assert self.column is not None
        assert self.table is not None
        return replace(Attribute.of(self.column.take(rows), self.table), notes=self.notes)


class Secret(NamedTuple):
    """The sensitive column, read in two ways, so that doubt can be resolved towards more risk.

    `written` tells all spellings apart. `meant` joins those that may mean the same, and is −1 where
    the value is missing. If the column `is_ordered`, both are ranks.
    """

    name: str
    written: Codes
    meant: Codes
    is_ordered: bool

    @classmethod
    def of(cls, attribute: Attribute, order: Sequence[str] = ()) -> "Secret":
        levels = attribute.levels
        if order:
            listed = categories.matches(levels, order)
            if any(
                levels[i] not in listed for i in np.unique(attribute.codes[attribute.meant >= 0])
            ):
                raise InputError(f"--order does not list every value of {attribute.name!r}.")
            place = {name: i for i, name in enumerate(order)}
            values: np.ndarray | None = np.array(
                [place.get(listed.get(x, ""), np.nan) for x in levels]
            )
        else:
            values = attribute.values
        if values is None:
            return cls(attribute.name, attribute.codes, attribute.meant, False)
        meant = np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])
        written = np.argsort(np.argsort(values, kind="stable"))
        return cls(attribute.name, written[attribute.codes], meant[attribute.codes], True)
