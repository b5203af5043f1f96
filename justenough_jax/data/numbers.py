"""Numbers as people write them, and the two things that a cell may leave open.

"2.500" is two and a half or two and a half thousand, and "25%" is elsewhere 25 or 0.25. A column's
own cells settle what they can. Then come the user, the file's other columns, and what training
found. If none of those will do, we ask.
"""

import re
import unicodedata
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from justenough_jax._support.errors import Question
from justenough_jax.data.table import MISSING_NUMBER, Column, DataTable

POINT = "."
COMMA = ","

Values = Float[np.ndarray, " rows"]

_CURRENCY_WORD = r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|Rs\.?|[Kk]r\.?|zł|Kč"
_CURRENCY = rf"(?:\s?(?:{_CURRENCY_WORD}|[A-Z]{{0,2}}¤)\s?)?"
_NUMBER = re.compile(
    rf"(?P<lead>[-+]?){_CURRENCY}(?P<open>\(?){_CURRENCY}(?P<sign>[-+]?)"
    r"(?P<digits>[\d.,](?:[\d.,]|[ '](?=\d))*)(?P<power>[eE][-+]?\d+)?"
    rf"\s?(?P<percent>%?){_CURRENCY}(?P<close>\)?)(?P<trail>-?){_CURRENCY}"
)
_SIMPLE = re.compile(r"-?[0-9]{1,99}(\.[0-9]{1,99})?")
_UNIT = re.compile(  # one that comes first needs a space and a mark after it, or "AB 12" would do
    r"([^\W\d]{1,4}\.?) -?\d+[.,][\d.,]+|\W?[\d.,' \xa0]*\d\s?((?:[^\W\d]|°)[^\d\s]{0,7})"
)
_DIGITS = {  # in groups of three, or in India's twos
    mark: re.compile(
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
        rf"(?:[{mark}](?P<fraction>\d*))?"
    )
    for mark, group in ((POINT, COMMA), (COMMA, POINT))
}


class Notation(NamedTuple):
    """How a column was written in training, and how large its numbers were. None is "not known".

    The mark `is_assumed` if only custom spoke for it.
    """

    decimal: str | None = None
    percent: bool | None = None
    median: float | None = None
    largest: float | None = None
    is_assumed: bool = False
    unit: str = ""

    def fits(self, values: Values) -> bool:
        """Whether training could have held numbers of this size."""
        sizes = _sizes(values)
        if self.median is None or self.largest is None or not len(sizes):
            return True
        share_below = np.interp(sizes.max(), [0, self.median, self.largest], [0, 0.5, 1])
        are_too_small = share_below ** min(len(sizes), 10) < 1e-3
        return not are_too_small and bool(np.median(sizes) <= 1.5 * self.largest)


class Numbers(NamedTuple):
    """Each row's value, which is NaN where it is missing or `unreadable`."""

    values: Values
    unreadable: Bool[np.ndarray, " rows"]
    notation: Notation
    notes: tuple[str, ...] = ()


def either_way(cell: str) -> tuple[float, float]:
    """The cell's value if the decimal mark is a point, and if it is a comma. NaN if it has none."""
    match = _NUMBER.fullmatch(cell.translate(_plain_symbols())) if len(cell) < 400 else None
    if not match or len(match["open"]) != len(match["close"]):
        return np.nan, np.nan
    signs = "".join(match[part] for part in ("lead", "open", "sign", "trail"))

    def value(mark: str) -> float:
        digits = _DIGITS[mark].fullmatch(match["digits"])
        if not digits or len(signs) > 1 or not (digits["whole"] or digits["fraction"]):
            return np.nan
        if mark == COMMA and COMMA in digits["whole"]:
            return np.nan
        size = (
            re.sub(r"\D", "", digits["whole"]) + f".{digits['fraction'] or 0}{match['power'] or ''}"
        )
        return -float(size) if signs in ("-", "(") else float(size)

    return value(POINT), value(COMMA)


def looks_numeric(cell: str) -> bool:
    return bool(_SIMPLE.fullmatch(cell)) or any(value == value for value in either_way(cell))


def shared_unit(column: Column) -> str:
    """A word, such as "kg" or "MXN", that stands beside the number in nearly every cell."""
    if any(map(_SIMPLE.fullmatch, column.sample[:1])):  # then there is none
        return ""
    cells = [x for x in column.sample[:200] if len(x) < 40]
    units = Counter(x[1] or x[2] for x in map(_UNIT.fullmatch, cells) if x)
    if len(units) != 1 or units.total() < max(3, 0.8 * len(column.sample[:200])):
        return ""
    return "" if any(map(looks_numeric, cells)) else next(iter(units))


def read(column: Column, table: DataTable, known: Notation | None = None) -> Numbers:
    """The column as float64. `known` is what training found."""
    unit = known.unit if known else "" if column.levels is None else shared_unit(column)
    known, notation, lacks_unit = known or Notation(), Notation(percent=False), bool(unit)
    notes: list[str] = []
    if column.levels is None:
        values, unreadable = column.values.astype(float), np.zeros(len(column.values), bool)
    else:
        levels = _with_missing_as_nan(column.levels)
        if unit:
            lacks_unit = not (np.strings.find(levels, unit) >= 0).any()
            bare = (x.removeprefix(unit + " ").removesuffix(unit).strip() for x in levels.tolist())
            levels = np.where(levels == "nan", levels, np.array(list(bare), levels.dtype))
        by_level, decimal = _plain(levels, column.is_typed)
        notation = notation._replace(decimal=decimal)
        if by_level is None:
            by_level, notation = _written(levels, column, table, known, notes)
            has_sign = np.strings.find(levels, "%") >= 0
            notation = notation._replace(percent=bool(has_sign[~np.isnan(by_level)].any()))
        values = by_level[column.values]
        unreadable = (np.isnan(by_level) & (levels != "nan"))[column.values]
    if known.percent not in (None, notation.percent) and len(_sizes(values)):
        values = _rescaled(values, column, table, known, notes)
    if lacks_unit and not known.fits(values):
        raise Question(
            f"{table.source}: {column.name!r} was in {unit!r} in training, and here seems to be in "
            f"another unit. Write {unit!r} beside its numbers."
        )
    if known.is_assumed and not table.told(column, "decimal-point", "decimal-comma"):
        _check_the_assumption(values, column, table, known)
    return Numbers(values, unreadable, notation._replace(unit=unit), tuple(notes))


def measured(notation: Notation, values: Values) -> Notation:
    """With the sizes of these values, to two figures, so that they give away no one's."""
    if not len(sizes := _sizes(values)):
        return notation
    median, largest = (float(f"{size:.2g}") for size in (np.median(sizes), sizes.max()))
    return notation._replace(median=median, largest=largest)


def _sizes(values: Values) -> Values:
    return np.abs(values[np.isfinite(values) & (values != 0)])


@cache
def _plain_symbols() -> dict[int, str]:
    """One sign for all the currencies, and one spelling of a minus, a space and an apostrophe."""
    signs = (chr(code) for code in range(0x10000))
    currencies = {sign: "¤" for sign in signs if unicodedata.category(sign) == "Sc"}
    return str.maketrans(currencies | {"−": "-", "’": "'"} | dict.fromkeys("\xa0\u2009\u202f", " "))


def _with_missing_as_nan(levels: np.ndarray) -> np.ndarray:
    is_wordy = ~np.strings.isdigit(np.strings.replace(levels, ".", ""))
    short = np.flatnonzero((np.strings.str_len(levels) < 8) & is_wordy)
    levels = levels.copy()
    levels[[i for i in short if levels[i].casefold() in MISSING_NUMBER]] = "nan"
    return levels


def _plain(levels: np.ndarray, is_typed: bool) -> tuple[Values | None, str | None]:
    """The values, and the mark that they show, if NumPy can read them and leave no doubt."""
    if (np.strings.find(levels, "_") >= 0).any():  # Python would read 1_2 as 12
        return None, None
    try:
        values = levels.astype(np.float64)
    except ValueError:
        return None, None
    point = np.strings.find(levels, POINT)
    if is_typed or (point < 0).all():
        return values, None
    could_be_thousands = (np.strings.str_len(levels) - point == 4) & (abs(values) >= 1)
    could_be_thousands &= abs(values) < 1000
    return (None, None) if could_be_thousands[point >= 0].all() else (values, POINT)


def _shown_by(point: Values, comma: Values) -> str | None:
    """The mark under which more of the cells are numbers."""
    lead = np.isnan(comma).sum() - np.isnan(point).sum()
    return POINT if lead > 0 else COMMA if lead < 0 else None


def _written(
    levels: np.ndarray, column: Column, table: DataTable, known: Notation, notes: list[str]
) -> tuple[Values, Notation]:
    cells = levels.tolist()
    point, comma = np.array(list(map(either_way, cells))).reshape(-1, 2).T
    infinite = [cell.casefold().lstrip("+-") in ("inf", "infinity") for cell in cells]
    point[infinite] = comma[infinite] = np.inf
    readings, doubtful = {POINT: point, COMMA: comma}, (point < comma) | (point > comma)
    if (mark := _shown_by(point, comma)) or not doubtful.any():
        return readings[mark or POINT], Notation(mark)
    if told := table.told(column, "decimal-point", "decimal-comma"):
        mark = POINT if told == "decimal-point" else COMMA
        return readings[mark], Notation(mark)
    if column.is_typed:
        return point, Notation()

    has_points_only = all(POINT in cell or cell == "nan" for cell in cells)
    is_usual = table.separator == "," or (table.separator != ";" and has_points_only)
    unmarked = _sizes(point[~doubtful])
    if len(unmarked):  # 827 is a stranger beside 3.305, and at home beside 3305
        as_point, as_comma = (np.median(abs(x[doubtful])) for x in (point, comma))
        is_usual &= as_point > as_comma or np.median(unmarked) < np.sqrt(as_point * as_comma)
    shown = _shown_by_the_rest(table) or known.decimal
    mark = shown or (POINT if is_usual else None)
    fitting = [each for each, values in readings.items() if known.fits(values[doubtful])]
    if mark is None or (fitting and mark not in fitting):
        row = int(doubtful[column.values].argmax())
        cell = table.quoted(cells[doubtful.argmax()])
        raise Question(
            f"{table.where(row)}: in {column.name!r}, the mark in {cell} could be for decimals or "
            "thousands.",
            "Name the column in --decimal-point or --decimal-comma.",
            column.name,
            ("decimal-point", "decimal-comma"),
        )
    if mark == COMMA or not has_points_only:
        notes.append(f"In {column.name!r}, took the decimal mark to be {mark!r}.")
    return readings[mark], Notation(mark, is_assumed=shown is None)


def _check_the_assumption(
    values: Values, column: Column, table: DataTable, known: Notation
) -> None:
    if not known.fits(values) and (known.fits(values / 1000) or known.fits(values * 1000)):
        raise Question(
            f"{table.source}: {column.name!r} is a thousandfold off its size in training, which "
            "took the decimal mark to be a point. If that was right, name the column in "
            "--decimal-point. If not, train again and name it in --decimal-comma."
        )


def _shown_by_the_rest(table: DataTable) -> str | None:
    """The decimal mark, if the table's columns of numbers show one, and only one."""
    if "decimal" not in table.remembered:
        marks = set()
        for column in table.columns:
            if column.levels is not None and not column.is_typed:
                point, comma = np.array(list(map(either_way, column.sample))).reshape(-1, 2).T
                if np.sum(~np.isnan(point) | ~np.isnan(comma)) >= 0.8 * len(point):
                    marks.add(_shown_by(point, comma))
        marks.discard(None)
        table.remembered["decimal"] = marks.pop() if len(marks) == 1 else None
    return table.remembered["decimal"]


def _rescaled(
    values: Values, column: Column, table: DataTable, known: Notation, notes: list[str]
) -> Values:
    """One of this column and training's has per cent signs, and the other has none."""
    readings = {"percent": values, "fraction": values * 100 if known.percent else values / 100}
    fitting = [name for name, each in readings.items() if known.fits(each)]
    if len(fitting) == 2 and (known.largest or 0) > 10 and _sizes(values).max() > 1:
        fitting = ["percent"]
    chosen = table.told(column, *readings) or (fitting[0] if len(fitting) == 1 else None)
    bare = "this file" if known.percent else "the training data"
    if chosen is None:
        raise Question(
            f"{table.source}: {column.name!r} is a percentage, which {bare} writes with no % sign.",
            "Name the column in --percent if 25% is 25 there, or in --fraction if it is 0.25.",
            column.name,
            ("percent", "fraction"),
        )
    notes.append(f"In {column.name!r}, 25% is {25 if chosen == 'percent' else 0.25} in {bare}.")
    return readings[chosen]
