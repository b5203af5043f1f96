"""Which cells are spellings of one category, and which known category a new cell is."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from justenough_jax.data import numbers
from justenough_jax.data.table import MISSING, TEXT, Column, folded, listing

_TRUTH = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n"), False
)


def tidied(cell: str) -> str:
    """Without what never tells categories apart: spacing, a final full stop, or the .0 of 1.0."""
    plain = " ".join(unicodedata.normalize("NFKC", cell).split())
    return re.sub(r"(?<=\d)[.,]00?$|(?<=\w)\.$", "", plain)


def loosely(cell: str) -> str:
    """Also without its case. Every way of writing "missing" becomes ""."""
    return "" if folded(cell) in MISSING else tidied(cell).casefold()


def spellings(column: Column) -> dict[str, str]:
    """Each different cell's category, in its commonest spelling. "" is missing.

    Case is only spelling if the rarer forms are strays, or if several words vary in it. Otherwise
    it may be the very point, as in the genotypes AA, Aa and aa.
    """
    levels, codes = column.distinct
    counts = dict(zip(levels, np.bincount(codes, minlength=len(levels)).tolist(), strict=True))
    cells = by_frequency(column)
    given = [cell for cell in cells if loosely(cell)]
    is_code = re.compile("[A-Z]{2,5}").fullmatch
    if "NA" in counts and given and all(is_code(x) and x.lower() not in _TRUTH for x in given):
        given.append("NA")  # as for North America, beside EU and APAC

    forms: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in given:
        forms[loosely(cell)][tidied(cell)] += counts[cell]
    varied = {key: sorted(each.values()) for key, each in forms.items() if len(each) > 1}
    words = {key for key in varied if _is_word(key, list(forms[key]))}
    are_strays = all(
        rarer == 1 < times[-1] or rarer <= times[-1] * (0.1 if key in words else 0.02)
        for key, times in varied.items()
        for rarer in times[:-1]
    )
    key_of = loosely if are_strays or (words and len(varied) > 1) else tidied
    commonest = {key_of(cell): cell for cell in reversed(given)}
    return dict.fromkeys(cells, "") | {cell: commonest[key_of(cell)] for cell in given}


def respelt(column: Column, changes: Mapping[str, str]) -> Column:
    levels, codes = column.distinct
    return Column(column.name, codes, np.array([changes.get(x, x) for x in levels], TEXT))


def changes_made(column: Column, changes: Mapping[str, str]) -> tuple[int, list[str]]:
    """How many rows are respelt, other than to "missing", and a note that says so."""
    levels, codes = column.distinct
    changed = [i for i, cell in enumerate(levels) if changes.get(cell, cell) not in (cell, "")]
    rows = int(np.isin(codes, changed).sum())
    examples = listing([f"{levels[i][:25]!r} as {changes[levels[i]][:25]!r}" for i in changed], 3)
    note = f"Respelt {rows:,} of the cells in {column.name!r}: read {examples}."
    return rows, [note] if rows else []


def by_frequency(column: Column) -> list[str]:
    """The different cells, commonest first."""
    levels, codes = column.distinct
    counts = np.bincount(codes, minlength=len(levels))
    return [cell for _, cell in sorted(zip(-counts, levels, strict=True))]


def matches(cells: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """The known category that each cell must be, where only one is possible. "" is missing.

    Beyond spelling, 1234 can be the 01234 that a spreadsheet has shortened, and 1 can be True.
    """
    keys: list[Callable[[str], Hashable]] = [str, tidied, loosely, _as_number]
    if all(loosely(name) in _TRUTH for name in known if name):
        keys.append(lambda cell: _TRUTH.get(loosely(cell)))
    spellings = {"": ""}
    for key in keys:
        if not (left := [cell for cell in cells if cell not in spellings]):
            break
        candidates = defaultdict(list)
        for name in known:
            candidates[key(name)].append(name)
        for cell in left:
            if (value := key(cell)) == "":
                spellings[cell] = ""
            elif value is not None and len(names := candidates.get(value, [])) == 1:
                spellings[cell] = names[0]
    return spellings


def positions(column: Column, names: Sequence[str]) -> np.ndarray:
    """Each row's place among these names, exactly as they are spelt, or −1."""
    place, (levels, codes) = {name: i for i, name in enumerate(names)}, column.distinct
    return np.array([place.get(cell, -1) for cell in levels], np.int32)[codes]


def _as_number(cell: str) -> Hashable:
    """None unless the cell is one number, whichever the decimal mark."""
    if cell.isdecimal():  # as text, because a float would round a long code
        return cell.lstrip("0") or "0"
    values = {value for value in numbers.either_way(cell) if value == value}
    return str(values.pop()).removesuffix(".0") if len(values) == 1 else None


def _is_word(key: str, forms: list[str]) -> bool:
    is_plain = all(x in (x.lower(), x.upper(), x.title(), x.capitalize()) for x in forms)
    return is_plain and len(set(filter(str.isalpha, key))) >= 3
