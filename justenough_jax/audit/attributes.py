"""A column as the audit sees it: its cells as text, and what sort of thing they are.

Nothing here raises an error that quotes a cell.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.anonymity import partition
from justenough_jax.anonymity.partition import Codes
from justenough_jax.data import cells
from justenough_jax.data.table import Column, DataTable
from justenough_jax.data.tokens import is_free_text

FEWEST_ROWS_TO_JUDGE = 20
_NAMES_A_PERSON = re.compile(
    r"^((first|last|full|given|family|middle|maiden|sur|fore|user|nick) ?)?name$"
    r"|\b(e ?mail|(tele)?phone|mobile|ssn|passport|iban|uuid|street|address)\b|social security"
)
_NAMES_A_KEY = re.compile(r"\b(id|identifier|number|no|name)$")
_NAMES_A_CODE = re.compile(r"zip|post|code|puma|tract|fips|plz")
_CONTACT = re.compile(
    r"[^@\s]+@[^@\s]+\.\w+|\+\d[\d ()-]{8,}|\d{3}-\d\d-\d{4}|\(?\d{3}\)?[ -]\d{3}-\d{4}"
)


@dataclass(frozen=True, eq=False)
class Attribute:
    """Row i holds `levels[codes[i]]`. Cells are equal only if their text is."""

    name: str
    levels: list[str]
    codes: Codes
    separator: str = ""

    @classmethod
    def of(cls, column: Column, table: DataTable) -> "Attribute":
        return cls(column.name, *column.distinct, table.separator)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.levels))

    @cached_property
    def entropy(self) -> float:
        return partition.entropy(self.counts)

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """Each level as a number, with NaN for missing; or None if they are not all numbers."""
        if not self._all_look(cells.looks_numeric):
            return None
        column = Column.of_text(self.name, self.levels)
        try:
            values, unreadable = cells.numbers(
                column, DataTable("", (column,), separator=self.separator)
            )
        except InputError:
            return None
        return None if unreadable.any() or np.isinf(values).any() else values

    @cached_property
    def days(self) -> np.ndarray | None:
        """The same for dates.

        If the day and the month could be either way round, the day is first.
        """
        if not self._all_look(cells.looks_like_date):
            return None
        column = Column.of_text(self.name, self.levels)
        for day_first in (True, False):
            values, unreadable = cells.dates(column, day_first)
            if not unreadable.any():
                return values
        return None

    @property
    def is_code(self) -> bool:
        """Whether its first characters say most, as a postcode's do."""
        sample = self._sample
        has_digits = bool(sample) and all(re.search(r"\d", cell) for cell in sample)
        is_padded = any(re.fullmatch(r"0\d+", cell) for cell in sample)
        even = len(set(map(len, sample))) == 1 and self.numbers is None
        looks_coded = is_padded or even or bool(_NAMES_A_CODE.search(self._words))
        return has_digits and self.days is None and looks_coded

    def identifies(self) -> str:
        """Why this column picks people out by itself, or ""."""
        filled = (
            int(self.counts[[cell.casefold() not in cells.MISSING for cell in self.levels]].sum())
            if len(self.levels) < 10**5
            else len(self.codes)
        )
        variety = len(self.levels) / max(filled, 1)
        if self._all_look(_CONTACT.fullmatch):
            return "it holds e-mail addresses, telephone numbers or the like"
        if _NAMES_A_PERSON.search(self._words) and variety > 0.01:
            return "its name says so"
        if (
            _NAMES_A_KEY.search(self._words)
            and variety > 0.2
            and not _NAMES_A_CODE.search(self._words)
        ):
            return "its name says so"
        if filled >= FEWEST_ROWS_TO_JUDGE and is_free_text(self.levels, filled):
            return "it is free text"
        can_be_coarsened = self.days is not None or _NAMES_A_CODE.search(self._words)
        if (
            filled >= FEWEST_ROWS_TO_JUDGE
            and np.count_nonzero(self.counts == 1) >= 0.9 * filled
            and not can_be_coarsened
        ):
            return "nearly every row has a value of its own"
        return ""

    def ranks(self, order: list[str]) -> np.ndarray | None:
        """Each level's place in a given `order`, or among the numbers or dates.

        Missing comes last.
        """
        if order:
            places = cells.codes(Column.of_text(self.name, self.levels), order).astype(float)
            if any(
                place < 0 and cells.category(cell)
                for place, cell in zip(places, self.levels, strict=True)
            ):
                raise InputError(f"--order does not list every value of {self.name!r}.")
            values: np.ndarray | None = np.where(places < 0, np.nan, places)
        else:
            values = self.days if self.numbers is None else self.numbers
        return None if values is None else np.argsort(np.argsort(values, kind="stable"))

    @cached_property
    def _words(self) -> str:
        return " ".join(
            re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name))
        ).casefold()

    @cached_property
    def _sample(self) -> list[str]:
        some = self.levels[:: 1 + len(self.levels) // 200]
        return [cell for cell in some if cell.casefold() not in cells.MISSING_NUMBER]

    def _all_look(self, like: Callable[[str], object]) -> bool:
        return bool(self._sample) and all(map(like, self._sample))
