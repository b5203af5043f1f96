"""A table as a dict of columns, which prints, shows itself in a notebook, and can be saved."""

import csv
import html
import io
import json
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
    settings: Sequence[str] = ()  # the columns that are shown with all their digits

    @classmethod
    def of(
        cls, columns: Mapping[str, Sequence], title: str = "", settings: Sequence[str] = ()
    ) -> "Columns":
        made = cls({name: _column(values) for name, values in columns.items()})
        made.title, made.settings = title, settings
        return made

    @property
    def header(self) -> list[str]:
        """The columns that hold one value in each row, rather than an array."""
        return [name for name, column in self.items() if not _holds_arrays(column)]

    @property
    def rows(self) -> list[tuple]:
        """Those columns' values, as Python's own numbers and text."""
        return list(zip(*(self[name].tolist() for name in self.header), strict=True))

    def taken(self, rows: Sequence[int]) -> "Columns":
        """Some of the rows. A column that held several sorts of value may now hold only one."""
        parts = {name: column[rows] for name, column in self.items()}
        made = Columns({x: _column(list(y)) if y.dtype == object else y for x, y in parts.items()})
        made.settings = self.settings
        return made

    def save(self, path: str | PathLike) -> None:
        """Write the table as CSV. A cell that holds an array is written as a JSON list."""
        columns = (x.tolist() if x.ndim == 1 else list(x) for x in self.values())
        files.write(Path(path), as_csv(list(self), zip(*columns, strict=True)))

    def to_pandas(self) -> Any:
        """A pandas frame. A curve is an array in a cell, which `explode` can spread over rows."""
        import pandas

        return pandas.DataFrame({x: y if y.ndim == 1 else list(y) for x, y in self.items()})

    def to_polars(self) -> Any:
        """A Polars frame. A curve is a list in a cell, and a function is given by its name."""
        import polars

        cells = {name: list(map(plain, column.tolist())) for name, column in self.items()}
        return polars.DataFrame(cells, strict=False)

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
        shown = [label if name in self.settings else short for name in header]
        cells = ([show(x) for show, x in zip(shown, row, strict=True)] for row in rows[:MOST_SHOWN])
        return [header, *cells, *more]


def short(value: Any) -> str:
    """A value as it is shown: a float to four digits, and a function by its name."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, tuple | list):
        return ",".join(map(short, value))
    return f"{value:.4g}" if isinstance(value, float) else str(getattr(value, "__name__", value))


def label(value: Any) -> str:
    """A setting's value as it was written, so that 0.99999 is not shown as 1."""
    if isinstance(value, tuple | list):
        return ",".join(map(label, value))
    if isinstance(value, float) and not math.isnan(value):
        return f"{value:.15g}" if len(f"{value:.15g}") < 15 else f"{value:.6g}"
    return short(value)


def labelled(settings: Mapping[str, Any]) -> str:
    """Settings as they are shown: rate=0.1, width=16."""
    return ", ".join(f"{name}={label(value)}" for name, value in settings.items())


def plain(value: Any) -> Any:
    """As JSON can hold it: numbers, text and lists of those. Anything else is given by its name."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    return value if value is None or isinstance(value, int | float | str) else short(value)


def as_csv(header: Sequence[str], rows: Iterable[Sequence]) -> str:
    """Numbers keep every digit, and text stays text in a spreadsheet."""

    def cell(value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, np.ndarray):
            return json.dumps(plain(value))
        text = ",".join(map(str, plain(value))) if isinstance(value, tuple | list) else short(value)
        return files.escape_formula(text)

    writer = csv.writer(text := io.StringIO())
    writer.writerows(map(cell, row) for row in (header, *rows))
    return text.getvalue()


def _holds_arrays(column: np.ndarray) -> bool:
    is_mixed = column.dtype == object
    return column.ndim > 1 or (is_mixed and any(isinstance(x, np.ndarray) for x in column))


def _column(values: Sequence) -> np.ndarray:
    """Values of one shape and sort are stacked. Any others are kept as they are, one to a row."""
    is_text = all(isinstance(value, str) for value in values)
    is_numeric = all(
        isinstance(value, int | float | np.number | np.bool_ | np.ndarray) for value in values
    )
    if is_text or (is_numeric and len({getattr(x, "shape", ()) for x in values}) == 1):
        stacked = np.array(values)
        if stacked.dtype.kind != "f" or not all(type(x) is int for x in values):
            return stacked  # for NumPy makes floats of whole numbers either side of 2⁶³
    return np.fromiter(values, object, len(values))
