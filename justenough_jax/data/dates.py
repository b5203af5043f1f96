"""Dates as people write them, and the two things that a cell may leave open.

Is the day or the month first in 02/11/24, and in which century? The order is settled as a decimal
mark is. Two-digit years are put in a span of a hundred, which training chooses.
"""

import re
import unicodedata
from collections import defaultdict
from datetime import UTC, date, datetime
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from justenough_jax._support.errors import Question
from justenough_jax.data.table import MISSING_NUMBER, Column, DataTable

YEARS_AHEAD = 15  # how far into the future two-digit years may reach, unless they are births
LANGUAGES = "en", "de", "fr", "es", "it", "pt", "nl"

_BIRTH = re.compile(r"born|birth|dob", re.IGNORECASE)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
    r"(\d{1,4}|[a-z]{3,10})(?:st|nd|rd|th|er)?[-/., ]+"
    r"(\d\d?|[a-z]{3,10})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})"
    r"(?:[, t]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?"
    r" ?(?:utc|gmt|z)?(?:([-+]\d\d):?(\d\d))?)?"
)
_RESPELLINGS = (
    (re.compile(r"[\u0300-\u036f日]| de(?= )"), ""),
    (re.compile("[年月]"), "-"),
    (re.compile(r"^(\d\d?)([a-z]{3})(\d\d)"), r"\1 \2 \3"),
    (re.compile(r"^(?:19|20)\d\d-\d\d$"), r"\g<0>-01"),  # a month stands for its first day
    (re.compile(r"^[a-z]+\.?[- ]\d{4}$"), r"1 \g<0>"),
)


class Calendar(NamedTuple):
    """The order in training, and the first year that two digits can mean. None is "not known"."""

    day_first: bool | None = None
    first_year: int | None = None


class Dates(NamedTuple):
    """Each row's days since 1970, which is NaN where it is missing or `unreadable`."""

    values: Float[np.ndarray, " rows"]
    unreadable: Bool[np.ndarray, " rows"]
    calendar: Calendar
    notes: tuple[str, ...] = ()


class _Parts(NamedTuple):
    """The `day` and `month` are as if the day were first, and `may_swap`. `time` is in days."""

    year: float
    month: float
    day: float
    time: float = 0
    may_swap: bool = False


def looks_like_date(cell: str) -> bool:
    _, month, day, _, may_swap = _parts(cell)
    month, day = sorted((month, day)) if may_swap else (month, day)
    return 1 <= month <= 12 and 1 <= day <= 31


def read(column: Column, table: DataTable, known: Calendar | None = None) -> Dates:
    """The column as days. `known` is what training found."""
    known, notes = known or Calendar(), []
    cells, codes = (
        column.distinct if column.levels is None else (column.levels.tolist(), column.values)
    )
    year, month, day, time, may_swap = np.array(list(map(_parts, cells)), float).T
    is_short = year < 100
    first_year = known.first_year or _first_year(year, column.name)
    if is_short.any():
        year = np.where(is_short, first_year + (year - first_year) % 100, year)
        notes.append(
            f"In {column.name!r}, two-digit years are from {first_year} to {first_year + 99}."
        )

    by_day = _days(year, month, day) + time
    by_month = np.where(may_swap, _days(year, day, month) + time, by_day)
    lead, doubtful = np.isnan(by_month).sum() - np.isnan(by_day).sum(), abs(by_day - by_month) > 0
    day_first = None if lead == 0 else bool(lead > 0)
    if day_first is None and (told := table.told(column, "day-first", "month-first")):
        day_first = told == "day-first"
    if day_first is None and doubtful.any():
        shown = _shown_by_the_rest(table)
        day_first = known.day_first if shown is None else shown
        if day_first is None:
            raise Question(
                f"{table.where(int(doubtful[codes].argmax()))}: in {column.name!r}, "
                f"{table.quoted(cells[doubtful.argmax()])} could have the day or the month first.",
                "Name the column in --day-first or --month-first.",
                column.name,
                ("day-first", "month-first"),
            )
        notes.append(f"In {column.name!r}, took the {'day' if day_first else 'month'} to be first.")
    days = by_month if day_first is False else by_day
    unreadable = np.isnan(days) & [cell.casefold() not in MISSING_NUMBER for cell in cells]
    return Dates(days[codes], unreadable[codes], Calendar(day_first, first_year), tuple(notes))


def _parts(cell: str) -> _Parts:
    if 6 <= len(cell) <= 50 and cell[4] == "-":
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            pass
        else:
            midnight = datetime(moment.year, moment.month, moment.day, tzinfo=UTC)
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - midnight
            return _Parts(moment.year, moment.month, moment.day, since.total_seconds() / 86400)
    match = (_DATE.fullmatch(cell.lower()) or _respelt(cell)) if 6 <= len(cell) <= 50 else None
    if not match:
        return _Parts(np.nan, np.nan, np.nan)
    first, second, third, hour, minute, seconds, half, *zone = match.groups(default="0")
    if len(first) == 4 and first.isdecimal():
        year, month, day = first, second, third
    else:
        year, month, day = (third, first, second) if first.isalpha() else (third, second, first)
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm")
    if len(year) not in (2, 4) or not day.isdecimal() or hours > 23 or int(minute) > 59:
        return _Parts(np.nan, np.nan, np.nan)
    ahead = int(zone[0]) * 60 + int(zone[0][0].strip("0") + zone[1])
    time = (hours * 3600 + (int(minute) - ahead) * 60 + float(seconds)) / 86400
    number = int(month) if month.isdecimal() else _months().get(month, np.nan)
    return _Parts(int(year), number, int(day), time, len(first) < 3 and second.isdecimal())


@cache
def _months() -> dict[str, int]:
    """Each name of a month, and each start of one that no other month shares."""
    from babel.dates import get_month_names

    meanings = defaultdict(set)
    for language in LANGUAGES:
        wide, short = (
            get_month_names(locale=language),
            get_month_names("abbreviated", locale=language),
        )
        for number, name in (*wide.items(), *short.items()):
            letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKD", name).lower())
            for length in range(3, len(letters) + 1):
                meanings[letters[:length]].add(number)
    return {name: numbers.pop() for name, numbers in meanings.items() if len(numbers) == 1}


def _respelt(cell: str) -> re.Match | None:
    cell = unicodedata.normalize("NFKD", cell).lower()
    for pattern, replacement in _RESPELLINGS:
        cell = pattern.sub(replacement, cell)
    return _DATE.fullmatch(cell)


def _days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """NaN where there is no such day."""
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(int).astype("datetime64[M]")
    start, end = (
        each.astype("datetime64[D]").astype(float)
        for each in (months, months + np.timedelta64(1, "M"))
    )
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, start + day - 1, np.nan)


def _first_year(years: np.ndarray, name: str) -> int:
    """The hundred years around the column's. Two-digit ones are kept together, and late."""
    full, short = years[years >= 100], np.unique(years[years < 100])
    if len(full) or not len(short):
        return round(np.quantile(full, [0.05, 0.95]).mean()) - 50 if len(full) else 1950
    gaps = np.diff(short, append=short[0] + 100)
    if gaps.max() < 50 or _BIRTH.search(name):  # what spans a lifetime is in the past
        return date.today().year - 99
    latest = date.today().year + YEARS_AHEAD
    last = latest - (latest - short[gaps.argmax()]) % 100
    return int(last + gaps.max() // 2 - 99)


def _shown_by_the_rest(table: DataTable) -> bool | None:
    """Whether the day is first, if the table's columns of dates show one order, and only one."""
    if "day first" not in table.remembered:
        orders = set()
        for column in table.columns:
            dates = [_parts(cell) for cell in column.sample if looks_like_date(cell)]
            if len(dates) >= 0.8 * len(column.sample):
                orders |= {x.day > 12 for x in dates if x.may_swap and max(x.day, x.month) > 12}
        table.remembered["day first"] = orders.pop() if len(orders) == 1 else None
    return table.remembered["day first"]
