"""CSV and TSV files, plain or gzipped.

The standard library's parser is used, strictly, because it keeps every cell as text and knows the
line that it is on. A sniffer that repairs ragged files is how rows get shifted or lost. The rows of
a large, tidy file are left to Arrow.
"""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.data import layout
from justenough_jax.data.decoding import encoding_of
from justenough_jax.data.numbers import looks_numeric
from justenough_jax.data.table import Column, DataTable, folded

MAX_BYTES = 4 * 2**30
MOST_COMPRESSION = 200  # of a gzip file that holds more than 1 GiB
MAX_CELL = 2**24
TOO_LONG = "a cell of more than 16 MiB, which is the limit"
MESSAGE_COLUMNS = "text", "message", "messages", "body", "content", "sms", "subject", "comment"
SAMPLE_CHARACTERS = 2**18
LARGE = 2**22  # past this many bytes, Arrow is quick enough to be worth importing
SEPARATORS = "\t;,|"  # where two fit equally well the first wins, for commas may be decimal marks


def read(path: Path, hints: layout.Hints) -> DataTable:
    """The table in a text file."""
    content = _content(path)
    encoding = encoding_of(content)
    if encoding is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")

    def text() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")

    csv.field_size_limit(MAX_CELL)
    sample = text().readlines(SAMPLE_CHARACTERS)
    try:
        separator = _separator(sample, hints)
        quoted = separator != "\t" or _uses_quotes(text())
        if hints.lines or (hints.labels and not _is_table(path, sample, separator, quoted, hints)):
            return _messages(path, text, hints)
    except csv.Error as error:
        raise InputError(f"{path} has {TOO_LONG}.") from error
    is_large = len(content) > LARGE and encoding.startswith("utf_8")
    is_large = is_large and f'{separator} "'.encode() not in content
    in_bulk = partial(_in_bulk, content, separator, quoted) if is_large else None
    notes: list[str] = []
    rows = _rows(path, text(), separator, quoted, notes)
    table = layout.assemble(str(path), rows, separator, hints, in_bulk)
    return replace(table, notes=(*table.notes, *notes))


def _separator(sample: list[str], hints: layout.Hints) -> str:
    """A tab, for a single column. Its cells may hold commas, as sentences and numbers do."""
    separator = max(SEPARATORS, key=lambda candidate: _fit(sample, candidate))
    first, *rest = [line.strip() for line in sample if line.strip()] or [""]
    is_named = folded(first) in map(folded, hints.names)
    is_one_column = "," not in first and (is_named or all(map(looks_numeric, rest)))
    return (
        "\t" if not _fit(sample, separator) or (separator == "," and is_one_column) else separator
    )


def _is_table(
    path: Path, sample: list[str], separator: str, quoted: bool, hints: layout.Hints
) -> bool:
    """Whether a file for a model of messages has columns, and not a message on each line."""
    filled = [row for row in _parser(sample, separator, quoted, strict=False) if row]
    rows, lines = [row for row in filled if len(row) > 1], len(filled)
    names, labels = set(map(folded, hints.names)), set(map(folded, hints.labels))
    labelled = sum(not labels.isdisjoint(map(folded, row)) for row in rows)
    is_named = any(not names.isdisjoint(map(folded, row)) for row in rows[:1])
    is_regular = len(rows) == lines and len(set(map(len, rows))) == 1
    is_meant = separator == "\t" or ".csv" in map(str.lower, path.suffixes)
    return is_named or labelled > lines / 2 or (is_regular and is_meant) or bool(hints.stand_ins)


def _messages(path: Path, text: Callable[[], io.TextIOWrapper], hints: layout.Hints) -> DataTable:
    """A message on each line. In a CSV file of one column, quotes may join lines."""
    numbered = [(number, line.strip()) for number, line in enumerate(text(), 1)]
    if ".csv" in map(str.lower, path.suffixes) and not hints.lines:
        with suppress(InputError):
            numbered = [
                (number, ",".join(row).strip())
                for number, row in _rows(path, text(), ",", True, [])
            ]
    filled, notes = [line for line in numbered if line[1]], []
    top, first = filled[0] if filled else (0, "")
    is_header = (
        folded(first) in {*map(folded, hints.names), *MESSAGE_COLUMNS}
        if hints.header is None
        else hints.header
    )
    if is_header and filled:
        notes.append(f"Skipped line {filled.pop(0)[0]} of {path}, a header.")
    if not filled:
        raise InputError(f"{path} holds no messages.")
    lines, cells = zip(*filled, strict=True)
    notes.append(f"Read each line of {path} as one message.")
    column = Column.of_text("text", cells)
    table = DataTable(
        str(path), (column,), lines=np.array(lines), notes=tuple(notes), is_messages=True
    )
    after = top if is_header else 0
    return layout.numbered(table, [x for x, cell in numbered if not cell and after < x < lines[-1]])


def _in_bulk(
    content: bytes, separator: str, quoted: bool, first_line: int, width: int
) -> list[Column] | None:
    """Arrow's reading of the rows, provided that it found one on every line."""
    from justenough_jax.data import columnar

    start = sum(map(len, islice(io.BytesIO(content), first_line - 1)))
    end = len(content) - len(content[-100:]) + len(content[-100:].rstrip(b"\r\n"))
    columns = columnar.read_delimited(memoryview(content)[start:end], separator, quoted, width)
    lines = content.count(b"\n", start, end) + 1
    return columns if columns and len(columns[0].values) == lines else None


def _content(path: Path) -> bytes:
    """A gzip file is measured before any of it is kept."""
    size, is_zipped = path.stat().st_size, path.suffix.lower() == ".gz"
    limit = min(MAX_BYTES, max(2**30, MOST_COMPRESSION * size))
    if path.is_char_device():
        raise InputError(f"{path} is a device, not a file.")
    try:
        if is_zipped and path.is_file():
            with gzip.open(path) as file:
                size = file.seek(limit + 1)
        if size > limit:
            raise InputError(
                f"{path} holds more than {limit / 2**30:.2g} GiB of text. Use Parquet."
            )
        with gzip.open(path) if is_zipped else path.open("rb") as file:
            return file.read()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated, or is not a gzip file.") from error


def _fit(sample: list[str], separator: str) -> float:
    """The share of rows that this separator cuts into the same number of cells, two or more."""
    quoted = separator != "\t" or _uses_quotes(sample)
    widths = [len(row) for row in _parser(sample, separator, quoted, strict=False) if row]
    times = max(Counter(width for width in widths if width > 1).values(), default=0)
    plausible = times and (times > len(widths) / 2 or widths[0] > 1)
    return times / len(widths) if plausible else 0


def _uses_quotes(lines: Iterable[str]) -> bool:
    """Tab-separated files often have no quoting, and then a quotation mark is just a character.

    Quotes count if they are all well formed, unless they would join lines that are full rows.
    """
    tabs: list[int] = []  # on each line of the row being read

    def counted() -> Iterator[str]:
        for line in lines:
            tabs.append(line.count("\t"))
            yield line

    try:
        for row in _parser(counted(), "\t", quoted=True, strict=True):
            if len(tabs) > 1 and 0 < min(tabs) == max(tabs) >= len(row) - 1:
                return False
            tabs.clear()
    except csv.Error:
        return False
    return True


def _parser(lines: Iterable[str], separator: str, quoted: bool, strict: bool) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict
    )


def _rows(
    path: Path, text: io.TextIOWrapper, separator: str, quoted: bool, notes: list[str]
) -> Iterator[layout.Line]:
    """Two stray quotes make one legal row of all the lines between them, so that is noted."""
    reader, line = _parser(text, separator, quoted, strict=True), 1
    try:
        for row in reader:
            yield line, row
            if reader.line_num > line and len(notes) < 100:
                inside = (part for cell in row for part in cell.splitlines()[1:])
                if all(part.count(separator) >= len(row) - 1 for part in inside):
                    notes.append(
                        f"Lines {line} to {reader.line_num} of {path} look like rows, but were "
                        "read as one, because quotes join them."
                    )
            line = reader.line_num + 1
    except csv.Error as error:
        fault = TOO_LONG if "limit" in str(error) else "a quoted field is not closed properly"
        raise InputError(f"{path}, line {line}: {fault}.") from error
