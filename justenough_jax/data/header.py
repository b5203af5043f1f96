"""Whether a table's first row holds names or data."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from justenough_jax.data import cells


class Verdict(NamedTuple):
    """A row that `could_be_data` is only guessed to be a header."""

    is_header: bool
    could_be_data: bool = False


def judge(rows: list[list[str]], names: Collection[str]) -> Verdict:
    """The first row is a header if it holds one of these names, or is unlike the rows below it."""
    first = [cell.strip() for cell in rows[0]]
    expected = {name.casefold() for name in names if not name.isdecimal()}
    if expected & {cell.casefold() for cell in first} or _counts_up(first):
        return Verdict(True)
    body = [row for row in rows[1:] if len(row) >= len(first) and row != rows[0]]
    like_data = not body and any(map(cells.looks_numeric, first))
    above_numbers = like_a_name = like_a_message = False
    shares_a_cell = np.zeros(len(body), bool)
    for top, column in zip(first, zip(*body, strict=False), strict=False):
        if top.casefold() in cells.MISSING_NUMBER - {"n"}:
            continue
        below = [cell.strip().casefold() for cell in column]
        seen = Counter(below)
        given = [cell for cell in seen if cell not in cells.MISSING_NUMBER][:20]
        recurs = top.casefold() in seen
        for kind in (cells.looks_numeric, cells.looks_like_date):
            if given and np.mean([kind(cell) for cell in given]) > 0.8:
                above_numbers |= not kind(top) and not recurs
                like_data |= kind(top)
        like_data |= recurs
        like_a_name |= not recurs and len(seen) <= len(body) / 5
        like_a_message |= cells.is_prose(given) and top.count(" ") >= (2 if len(first) == 1 else 6)
        shares_a_cell |= [seen[cell] > 1 for cell in below]
    if above_numbers:
        return Verdict(True, could_be_data=like_data)
    is_header = not like_data and (like_a_name or not like_a_message)
    return Verdict(is_header, could_be_data=not shares_a_cell.all())  # a row below is as unusual


def _counts_up(row: list[str]) -> bool:
    """Columns called 0, 1, 2, … or 2024, 2025, 2026."""
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
    in_turn = len(numbers) >= 3 and set(np.diff(numbers)) == {1}
    return in_turn and (numbers[0] == 0 or len(numbers) < len(row))
