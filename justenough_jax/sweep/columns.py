"""A table as a dict of columns, which prints, shows itself in a notebook, and saves as CSV."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from justenough_jax._support import files, terminal

MOST_SHOWN = 60  # rows


class Columns(dict[str, np.ndarray]):
    """Each column is an array with a row on its first axis."""

    title = ""

    @classmethod
    def of(cls, columns: Mapping[str, Sequence], title: str = "") -> "Columns":
        made = cls({name: _column(values) for name, values in columns.items()})
        made.title = title
        return made

    @property
    def header(self) -> list[str]:
        """The columns that hold one value in each row, rather than an array."""
        return [name for name, x in self.items() if not len(x) or not isinstance(x[0], np.ndarray)]

    @property
    def rows(self) -> list[tuple]:
        """Those columns' values, as Python's own numbers and text."""
        return list(zip(*(self[name].tolist() for name in self.header), strict=True))

    def save(self, path: str | PathLike) -> None:
        """Write those columns as CSV."""
        write_csv(Path(path), self.header, self.rows)

    def __repr__(self) -> str:
        lines = [[terminal.plain(cell) for cell in row] for row in self._shown()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ("  ".join(map(str.rjust, line, widths)) for line in lines)
        return "\n".join(filter(None, (terminal.plain(self.title), *table)))

    def _repr_html_(self) -> str:
        header, *rows = ([html.escape(cell) for cell in row] for row in self._shown())
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
        top = f"<tr><th>{'</th><th>'.join(header)}</th></tr>"
        return f"<table><caption>{html.escape(self.title)}</caption>{top}{body}</table>"

    def _shown(self) -> list[list[str]]:
        header, rows = self.header, self.rows
        more = [["…"] * len(header)] * (len(rows) > MOST_SHOWN)
        return [header, *([short(cell) for cell in row] for row in rows[:MOST_SHOWN]), *more]


def short(value: Any) -> str:
    """A value as it is shown: a float to four digits, and a function by its name."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, tuple | list):
        return ",".join(map(short, value))
    return f"{value:.4g}" if isinstance(value, float) else str(getattr(value, "__name__", value))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """Numbers keep every digit, and text stays text in a spreadsheet."""

    def cell(value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        text = ",".join(map(str, value)) if isinstance(value, tuple | list) else short(value)
        return files.escape_formula(text)

    files.write_csv(path, header, (list(map(cell, row)) for row in rows))


def _column(values: Sequence) -> np.ndarray:
    """Values of one shape and sort are stacked. Any others are kept as they are, one to a row."""
    is_text = all(isinstance(value, str) for value in values)
    is_numeric = all(
        isinstance(value, int | float | np.number | np.bool_ | np.ndarray) for value in values
    )
    if is_text or (is_numeric and len(set(map(np.shape, values))) == 1):
        return np.array(values)
    return np.fromiter(values, object, len(values))
