"""Whether a table's first row holds names or data, and whether its second goes on with them."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from justenough_jax.data.dates import looks_like_date
from justenough_jax.data.kinds import is_prose, words_of
from justenough_jax.data.numbers import looks_numeric
from justenough_jax.data.table import MISSING, MISSING_NUMBER

# A cell that is made of these alone is a column's name, and is not somebody's.
_NAMING = """
address age amount area birth birthday born category city class code condition contact country
county customer date degree department dept description diagnosis disease district dob education
email employee ethnicity first full gender given grade group height home id income job label
language last mail marital name nationality no number occupation of patient pay person phone place
position postal postcode profession province race region religion role salary school score sex
state status student surname team title town type value ward weight year zip
"""
_NAMING_WORDS = frozenset(_NAMING.split())


class Verdict(NamedTuple):
    """A row that `could_be_data` is only guessed to be a header."""

    is_header: bool
    could_be_data: bool = False


def judge(rows: list[list[str]], names: Collection[str]) -> Verdict:
    """The first row is a header if it holds one of these names, or is unlike the rows below it."""
    first = [cell.strip() for cell in rows[0]]
    expected = {name.casefold() for name in names if not name.isdecimal()}
    if expected & {cell.strip("'").casefold() for cell in first} or _counts_up(first):
        return Verdict(True)
    body = [row for row in rows[1:] if len(row) >= len(first) and row != rows[0]]
    like_data = not body and any(map(looks_numeric, first))
    like_a_name = like_a_message = False
    above_numbers, lookalikes = 0, []
    for top, column in zip(first, zip(*body, strict=False), strict=False):
        if top.casefold() in MISSING_NUMBER - {"n"}:
            continue
        seen = Counter(cell.strip().casefold() for cell in column)
        given = [cell for cell in seen if cell not in MISSING_NUMBER][:20]
        recurs = top.casefold() in seen
        for kind in (looks_numeric, looks_like_date):
            if given and np.mean([kind(cell) for cell in given]) > 0.8:
                above_numbers += not kind(top) and not recurs
                like_data |= kind(top)
        like_data |= recurs
        like_a_name |= not recurs and len(seen) <= len(body) / 5
        like_a_message |= is_prose(given) and top.count(" ") >= (2 if len(first) == 1 else 6)
        if not _is_naming(top) and _shape(top) in {_shape(cell.strip()) for cell in column}:
            lookalikes.append(top)
    naming = sum(map(_is_naming, first)) / len(first)
    if above_numbers:
        is_odd = any(not x.isalpha() for x in lookalikes) if above_numbers > 1 else bool(lookalikes)
        return Verdict(True, could_be_data=like_data or (is_odd and naming < 1 / 3))
    is_header = not like_data and (like_a_name or not like_a_message)
    return Verdict(is_header, could_be_data=naming < 1 / 2)


def holds_units(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row under the header says what its numbers measure, as "kg, €, –" does."""
    cells = [cell.strip().casefold() for cell in row]
    measures: list[tuple[str, set[str]]] = []
    others: list[tuple[str, set[str]]] = []
    for cell, column in zip(cells, zip(*below, strict=False), strict=False):
        given = [x for x in map(str.strip, column[:20]) if x.casefold() not in MISSING_NUMBER]
        is_measure = given and all(map(_is_measure, given))
        (measures if is_measure else others).append((cell, {x.casefold() for x in given}))
    if len(cells) < 2 or not measures or any(re.match(r"[^a-z]*\d", x) for x, _ in measures):
        return False
    words = sum(cell not in MISSING_NUMBER for cell, _ in measures)
    is_bare = all(cell in MISSING_NUMBER for cell, _ in others) and not MISSING.issuperset(cells)
    return is_bare or (words > 1 and not any(cell in seen for cell, seen in others))


def continues_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row under the header is more of it, as a survey's "Response, Response" is.

    It must be a stranger in every column of numbers, dates or few values. An unusual person can be
    that in two or three, but does not put words for numbers, or the same word in each.
    """
    strangers, has_caption = [], False
    for cell, column in zip(map(str.strip, row), zip(*below, strict=False), strict=False):
        seen = Counter(x.strip().casefold() for x in column)
        given = [x for x in seen if x not in MISSING_NUMBER][:20]
        if not given or cell.casefold() in MISSING_NUMBER:
            continue
        if all(map(_is_measure, given)):
            if re.match(r"[^A-Za-z]*\d", cell) or _is_measure(cell):
                return False
            has_caption = True
        elif len(seen) > len(column) / 5:
            continue
        elif cell.casefold() in seen:
            return False
        strangers.append(cell)
    return len(strangers) > 1 and (has_caption or len(set(strangers)) == 1 or len(strangers) > 3)


def _is_measure(cell: str) -> bool:
    return looks_numeric(cell) or looks_like_date(cell)


def _is_naming(cell: str) -> bool:
    words = words_of(cell).split()
    return bool(words) and _NAMING_WORDS.issuperset(words)


def _shape(cell: str) -> str:
    """ "Ann Lee" and "Bo Jones" have one shape, and so have "a@b.org" and "cd@e.net"."""
    return "".join(kind for kind, _ in groupby(cell[:100], _kind_of_character))


@cache
def _kind_of_character(x: str) -> str:
    return "A" if x.isupper() else "a" if x.isalpha() else "0" if x.isdigit() else x


def _counts_up(row: list[str]) -> bool:
    """Columns called 0, 1, 2, … or 2024, 2025, 2026."""
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
    in_turn = len(numbers) >= 3 and set(np.diff(numbers)) == {1}
    return in_turn and (numbers[0] == 0 or len(numbers) < len(row))
