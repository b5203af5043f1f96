"""What kind of thing a column holds. `train`, `audit` and `MixedNB` all decide that here."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from justenough_jax._support.errors import Question
from justenough_jax.data import categories, dates, numbers, tokens
from justenough_jax.data.dates import Calendar
from justenough_jax.data.numbers import Notation
from justenough_jax.data.table import MISSING_NUMBER, Column, DataTable, listing

MOST_CODES = 20
MOST_STRAYS = 3
FEWEST_ROWS_TO_JUDGE = 20
FEWEST_PEOPLE = 10  # with fewer values, a column called "customer" may hold kinds of customer
LONGEST_POSTCODE = 11
LONGEST_ADDRESS = 80  # on average

BY_CONTENT = "it holds addresses, telephone numbers or the like"
BY_NAME = "its name says so"

_NAMES_A_PERSON = re.compile(
    r"^((first|last|full|given|family|middle|maiden|sur|fore|user|nick) ?)?name$"
    r"|\b(e ?mail|(tele)?phone|mobile|ssn|passport|iban|street|address)\b|social security"
)
_NAMES_A_PERSONS_KEY = re.compile(
    r"^(patient|customer|client|user|member|employee|student|pupil|person|respondent|participant"
    r"|contract)( ?(id|no|number|name|ref|code|key))?$"
)
_NAMES_A_KEY = re.compile(r"\b(id|identifier|uuid|guid)$|^id\b")
_MAY_NAME_A_KEY = re.compile(r"\b(number|no|name|index|key|row)$")
_NAMES_A_PLACE = re.compile(r"\b(zip(code)?\d*|post ?code|postal|puma|(census)?tract|fips|plz)\b")
_CONTACT = re.compile(
    r"[^@\s]+@[^@\s.]+\.\S+|\+\d[\d ()-]{8,}|\d{3}-\d\d-\d{4}|\(?\d{3}\)?[ -]\d{3}-\d{4}"
    r"|\d+\w?,? (\w+ ){1,4}(street|st|road|rd|avenue|ave|lane|ln|drive|dr|way|boulevard|blvd)\b.*",
    re.IGNORECASE,
)
_SERIAL_NUMBER = re.compile(
    r"[A-Z]{1,4}[-_]?\d{6,}|[\dA-F]{8}(-?[\dA-F]{4}){4}[\dA-F]{8}", re.IGNORECASE
)


class Field(NamedTuple):
    """One column's kind, why it was given that, and how it was written.

    The kinds are "number"; "code", a few whole numbers that may be categories; "date"; "category";
    "flag", one value or none; "text"; "pixel"; "label"; and "ignored". `missing` lists words that
    stand for no number, and `filled` is the share of rows that have a value.
    """

    name: str
    kind: str
    reason: str = ""
    missing: tuple[str, ...] = ()
    notation: Notation = Notation()
    calendar: Calendar = Calendar()
    filled: float = 0.0

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "code", "date")


def is_prose(texts: Sequence[str]) -> bool:
    """Whether these different cells read as sentences rather than as names."""
    sample = texts[:: 1 + len(texts) // 1000]
    wordy = [
        x.count(" ") >= 2 or (len(x) > 30 and " " in x) or tokens.is_unspaced(x) for x in sample
    ]
    return sum(wordy) > len(sample) / 2


def appearance(column: Column) -> str:
    """ "number", "date", "text" or "category", from a sample. It never has to ask."""
    if column.levels is None:
        return "number"
    levels, codes = column.take(
        np.arange(0, len(column.values), 1 + len(column.values) // 2000)
    ).distinct
    given = np.array([cell.casefold() not in MISSING_NUMBER for cell in levels])

    def mostly(looks_so: Callable[[str], bool]) -> bool:
        return bool(np.array(list(map(looks_so, levels)))[codes][given[codes]].mean() >= 0.8)

    if not given.any():  # a sparse column's few cells may all lie outside the sample
        if not column.sample:
            return "category"
        levels, codes = column.sample, np.arange(len(column.sample))
        given = np.ones(len(levels), bool)
    if mostly(numbers.looks_numeric):
        return "category" if any(map(_is_padded, levels)) else "number"
    if mostly(dates.looks_like_date):
        return "date"
    if numbers.shared_unit(column):
        return "number"
    different, filled = column.variety
    is_varied = different > min(filled / 2, 100) or np.mean(list(map(len, column.sample))) > 50
    return "text" if is_varied and is_prose(column.sample) else "category"


def identifier(column: Column, table: DataTable, looks: str) -> str:
    """Why a column of this `appearance` picks rows out by itself, or ""."""
    (different, filled), name = column.variety, words_of(column.name)
    variety, sample = different / max(filled, 1), column.sample

    def mostly(pattern: re.Pattern) -> bool:
        return sum(bool(pattern.fullmatch(cell[:200])) for cell in sample) > len(sample) / 2

    if mostly(_CONTACT):
        return BY_CONTENT
    if looks == "text":  # of which a column called "email" holds messages
        is_named = _NAMES_A_PERSON.search(name) and "mail" not in name
        return BY_NAME if is_named and np.mean(list(map(len, sample))) < LONGEST_ADDRESS else ""
    is_whole = looks == "number" and all(map(str.isdecimal, sample))
    if (looks == "number" and not is_whole) or looks == "date" or _is_a_place(column):
        return ""
    is_varied = variety > 0.2 or (different > MOST_CODES and variety > 0.05)  # as a key is
    if is_varied and mostly(_SERIAL_NUMBER):
        return BY_CONTENT
    if (
        (_NAMES_A_PERSON.search(name) and variety > (0.5 if is_whole else 0.01))
        or (_NAMES_A_PERSONS_KEY.search(name) and (variety > 0.2 or different >= FEWEST_PEOPLE))
        or (_NAMES_A_KEY.search(name) and is_varied)
        or (_MAY_NAME_A_KEY.search(name) and variety > (0.95 if is_whole else 0.2))
    ):
        return BY_NAME
    if filled < FEWEST_ROWS_TO_JUDGE:
        return ""
    if not is_whole:
        return "nearly every row has a value of its own" if variety > 0.8 else ""
    if variety < 1 or max(map(len, sample)) > 15:
        return ""
    try:
        values = numbers.read(column, table).values
    except Question:
        return ""
    values = values[~np.isnan(values)]
    rises = column is table.columns[0] and (np.diff(values) > 0).all()
    return "it numbers the rows" if np.ptp(values) < len(values) * (10 if rises else 1) else ""


def _is_a_place(column: Column) -> bool:
    """Whether a whole word of its name, and its cells too, are those of a postcode or the like."""
    name = words_of(column.name)
    is_named = _NAMES_A_PLACE.search(name) and not _NAMES_A_PERSON.search(name)
    return bool(is_named) and all(len(cell) <= LONGEST_POSTCODE for cell in column.sample)


def is_postcode(column: Column) -> bool:
    """Whether its first characters say most."""
    sample = column.sample
    if not sample or not all(re.search(r"\d", cell) for cell in sample):
        return False
    is_even = len(set(map(len, sample))) == 1 and not all(map(numbers.looks_numeric, sample))
    is_named = _is_a_place(column) or words_of(column.name).endswith("code")
    return is_even or any(map(_is_padded, sample)) or is_named


def infer(column: Column, table: DataTable, asked: str | None = None) -> Field:
    """How to learn from a column. `asked` is a kind that overrules the guess."""
    if table.told(column, "day-first", "month-first"):
        asked = asked or "date"
    looks, (different, filled) = asked or appearance(column), column.variety
    field = Field(column.name, looks, "as asked" if asked else "", filled=filled / len(table))
    if not asked and (different > 0.3 * filled or different >= FEWEST_PEOPLE):
        why = identifier(column, table, looks) if filled >= FEWEST_ROWS_TO_JUDGE else ""
        if why:
            return Field(column.name, "ignored", f"an identifier: {why}")
    if looks == "date":
        return field._replace(calendar=dates.read(column, table).calendar)
    if looks == "number" and (numeric := _numeric(field, column, table, bool(asked))):
        return numeric
    if asked or looks == "text":
        return field
    if different >= 10:
        return field._replace(kind="category")
    names = set(categories.spellings(column).values())
    if len(names) < 2:
        return Field(column.name, "ignored", "empty" if "" in names else "the same in every row")
    return field._replace(kind="flag" if len(names - {""}) == 1 else "category")


def values(field: Field, column: Column, table: DataTable) -> tuple[np.ndarray, tuple[str, ...]]:
    """A numeric field's values, and notes on how they were read. An unreadable cell is an error."""
    parsed: dates.Dates | numbers.Numbers
    if field.kind == "date":
        parsed = dates.read(column, table, field.calendar)
    else:
        parsed = numbers.read(column, table, field.notation)
    result, unreadable, notes = parsed.values, parsed.unreadable, list(parsed.notes)
    if unreadable.any():
        is_binary = field.notation.median == field.notation.largest == 1
        known = categories.matches(column.distinct[0], ["0", "1"] if is_binary else field.missing)
        understood = categories.respelt(column, known)
        if is_binary:
            truth = categories.positions(understood, ["0", "1"])
            result, unreadable = (
                np.where(unreadable & (truth >= 0), truth, result),
                unreadable & (truth < 0),
            )
            notes += categories.changes_made(column, known)[1]
        unreadable = unreadable & (categories.positions(understood, field.missing) < 0)
    noun = "date" if field.kind == "date" else "number"
    for bad, fault in (
        (unreadable, f"not a {noun}"),
        (abs(result) > 1e100, "infinite, or too large"),
    ):
        if bad.any():
            row = int(bad.argmax())
            cell = table.quoted(column.cell(row))
            raise Question(f"{table.where(row)}: in column {column.name!r}, {cell} is {fault}.")
    return result, tuple(notes)


def _numeric(field: Field, column: Column, table: DataTable, is_asked: bool) -> Field | None:
    """None if the numbers are really categories, among which some happen to be words."""
    parsed = numbers.read(column, table)
    known, strays = parsed.values[~np.isnan(parsed.values)], np.flatnonzero(parsed.unreadable)
    distinct = np.unique(known)
    missing = tuple(sorted(column.take(strays).distinct[0])) if len(strays) else ()
    field = field._replace(missing=missing, notation=numbers.measured(parsed.notation, known))
    if missing:
        reason = f"taking {len(strays):,} of {listing(list(map(repr, missing)), 4)} as missing"
        field = field._replace(reason=reason, filled=len(known) / len(table))
    if is_asked:
        return field
    if len(distinct) < 2 and np.isfinite(known).all():
        return None
    if len(missing) > MOST_STRAYS or (missing and len(distinct) <= 10):
        if parsed.unreadable.mean() > 0.05 or len(distinct) <= MOST_CODES:
            return None
        raise Question(
            f"{table.where(strays[0])}: {column.name!r} is nearly all numbers, but here holds "
            f"{table.quoted(column.cell(strays[0]))}. Mend it, or name the column in --numeric "
            "(such cells then count as missing), --categorical or --ignore."
        )
    are_few = 3 <= len(distinct) <= min(MOST_CODES, len(known) / 20)
    return field._replace(kind="code") if are_few and np.all(distinct % 1 == 0) else field


def _is_padded(cell: str) -> bool:
    return len(cell) > 1 and cell.isdecimal() and cell[0] == "0"


def words_of(name: str) -> str:
    """A column's name in plain words: "zipCode" and "ZIP_code" are both "zip code"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
