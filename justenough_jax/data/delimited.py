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
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from justenough_jax._support.errors import InputError
from justenough_jax.data import layout
from justenough_jax.data.decoding import encoding_of
from justenough_jax.data.table import Column, DataTable

MAX_BYTES = 4 * 2**30
MAX_CELL = 2**24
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
    separator = max(SEPARATORS, key=lambda candidate: _fit(sample, candidate))
    if not _fit(sample, separator):
        separator = "\t"  # a single column, whose cells may hold commas
    quoted = separator != "\t" or _uses_quotes(text())
    is_large = len(content) > LARGE and encoding.startswith("utf_8")
    is_large = is_large and f'{separator} "'.encode() not in content
    in_bulk = partial(_in_bulk, content, separator, quoted) if is_large else None
    return layout.assemble(
        str(path), _rows(path, text(), separator, quoted), separator, hints, in_bulk
    )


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
    too_large = InputError(f"{path} holds more than {MAX_BYTES // 2**30} GiB of text. Use Parquet.")
    if path.is_char_device():
        raise InputError(f"{path} is a device, not a file.")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            content = io.BytesIO()
            while content.write(file.read(2**24)):
                if content.tell() > MAX_BYTES:
                    raise too_large
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated, or is not a gzip file.") from error
    return content.getvalue()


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
    path: Path, text: io.TextIOWrapper, separator: str, quoted: bool
) -> Iterator[layout.Line]:
    reader, line = _parser(text, separator, quoted, strict=True), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quoted field is not closed properly ({error})."
        ) from error
