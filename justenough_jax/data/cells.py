"""What cells mean: missing values, numbers and dates as people write them, and categories."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from justenough_jax._support.errors import InputError
from justenough_jax.data.table import TEXT, Column, DataTable, folded

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "\\n"})
MISSING_NUMBER = MISSING | {"n", "none", "-", "–", "—", "--", ".", "n.a.", "missing", "unknown"}

_DECORATION = str.maketrans({"−": "-"} | dict.fromkeys("$€£¥%'’\xa0\u202f"))
_SPACED_THOUSANDS = re.compile(r"(?<=\d) (?=\d{3}\b)")
_NOTATION = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?",
        re.I,
    )
    for mark, group in (".,", ",.")
}
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_CLEAR_DATES = "%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"
_DATE = re.compile(
    r"(\w{1,9}[-/., ]+\w{1,9}[-/., ]+\d{1,4})(?:[ T]+(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?)?", re.I
)


class Parsed(NamedTuple):
    """Each row's value, which is NaN where it is missing, or `unreadable`."""

    values: Float[np.ndarray, " rows"]
    unreadable: Bool[np.ndarray, " rows"]


def looks_numeric(cell: str) -> bool:
    plain = _undecorated(cell)
    return any(pattern.fullmatch(plain) for pattern in _NOTATION.values())


def looks_like_date(cell: str) -> bool:
    return any(_days(cell, order) is not None for order in (_DAY_FIRST, _MONTH_FIRST))


def is_prose(texts: Sequence[str]) -> bool:
    """Whether these different cells read as sentences rather than as names."""
    sample = texts[:1000]
    return sum(text.count(" ") >= 2 or len(text) > 30 for text in sample) > len(sample) / 2


def numbers(column: Column, table: DataTable) -> Parsed:
    """The column as float64. One decimal mark, a point or a comma, holds for the whole column."""
    if column.levels is None:
        return Parsed(column.values.astype(np.float64), np.zeros(len(column.values), bool))
    levels = column.levels.copy()
    short = np.flatnonzero(
        (np.strings.str_len(levels) < 8) & ~np.strings.isdigit(np.strings.replace(levels, ".", ""))
    )
    levels[[i for i in short if levels[i].casefold() in MISSING_NUMBER]] = "nan"
    try:
        if (np.strings.find(levels, "_") >= 0).any():  # Python would read 1_2 as 12
            raise ValueError
        values, unreadable = levels.astype(np.float64), np.zeros(len(levels), bool)
    except ValueError:
        values = _written_numbers(levels.tolist(), column, table)
        unreadable = np.isnan(values) & (levels != "nan")
    return Parsed(values[column.values], unreadable[column.values])


def dates(column: Column, day_first: bool) -> Parsed:
    """The column as days since 1970."""
    levels, codes = column.distinct
    days = np.array(
        [_days(cell, _DAY_FIRST if day_first else _MONTH_FIRST) for cell in levels], float
    )
    given = np.array([cell.casefold() not in MISSING_NUMBER for cell in levels])
    return Parsed(days[codes], (np.isnan(days) & given)[codes])


def category(cell: str) -> str:
    """What spellings share: "Male" and "MALE", "1" and "1.0", or ">50K." and ">50K"."""
    plain = folded(cell)
    return "" if plain in MISSING else re.sub(r"(?<=\d)[.,]0+$|(?<=\w)\.$", "", plain)


def categories(column: Column) -> list[str]:
    """The column's categories, commonest first, each in its commonest spelling. "" is missing.

    Case is kept where single letters are the categories themselves, as in reading handwriting.
    """
    levels, codes = column.distinct
    counts = np.bincount(codes, minlength=len(levels))
    case_matters = sum(len(cell) == 1 and cell.isalpha() for cell in levels) > 12
    groups: dict[str, tuple[str, int]] = {}
    for i in sorted(range(len(levels)), key=lambda i: (-counts[i], levels[i])):
        key = levels[i] if case_matters and category(levels[i]) else category(levels[i])
        spelling, total = groups.get(key, (levels[i] if key else "", 0))
        groups[key] = spelling, total + counts[i]
    return [spelling for spelling, _ in sorted(groups.values(), key=lambda group: -group[1])]


def codes(column: Column, known: Sequence[str]) -> np.ndarray:
    """Each row's position among the known categories, or −1."""
    exact = {name: i for i, name in enumerate(known)}
    loose = {category(name): i for name, i in reversed(exact.items())}
    levels, rows = column.distinct
    return np.array([exact.get(x, loose.get(category(x), -1)) for x in levels], np.int32)[rows]


def _undecorated(cell: str) -> str:
    return _SPACED_THOUSANDS.sub("", cell.translate(_DECORATION)).strip()


def _written_numbers(levels: list[str], column: Column, table: DataTable) -> np.ndarray:
    plain = [_undecorated(cell) for cell in levels]

    def read(mark: str, group: str) -> np.ndarray:
        pattern = _NOTATION[mark]
        usable = (
            x.replace(group, "").replace(mark, ".") if pattern.fullmatch(x) else "nan"
            for x in plain
        )
        values = np.array(list(usable), TEXT).astype(np.float64)
        values[[x.casefold().lstrip("+-") in ("inf", "infinity") for x in plain]] = np.inf
        return values

    point = read(".", ",")
    if not any("," in cell for cell in plain):
        return point
    comma = read(",", ".")
    lead = np.isnan(comma).sum() - np.isnan(point).sum()
    differing = np.flatnonzero(
        (np.abs(np.nan_to_num(point) - np.nan_to_num(comma)) > 0)[column.values]
    )
    if lead == 0 and len(differing) and table.separator not in (",", ";"):
        raise InputError(
            f"{table.where(differing[0])}: in {column.name!r}, the comma in "
            f"{column.cell(differing[0])!r} could mark decimals or thousands. Save the numbers "
            "with a decimal point and no thousands separator."
        )
    return point if lead > 0 or (lead == 0 and table.separator != ";") else comma


def _days(cell: str, order: tuple[str, ...]) -> float | None:
    moment = _moment(cell, order) if 6 <= len(cell) <= 40 else None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400 if moment else None


def _moment(cell: str, order: tuple[str, ...]) -> datetime | None:
    try:
        return datetime.fromisoformat(cell) if cell[4] == "-" else _spelt_out(cell, order)
    except ValueError:
        return _spelt_out(cell, order)


def _spelt_out(cell: str, order: tuple[str, ...]) -> datetime | None:
    if found := _DATE.fullmatch(cell):
        day = re.sub("[-/., ]+", " ", found[1])
        hour, minute, second = (int(x or 0) for x in found.groups()[1:4])
        if found[5]:
            hour = hour % 12 + 12 * (found[5].lower() == "pm")
        for pattern in (*_CLEAR_DATES, *order):
            try:
                return datetime.strptime(day, pattern).replace(
                    hour=hour, minute=minute, second=second
                )
            except ValueError:
                continue
    return None
