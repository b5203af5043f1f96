"""From what the user typed, a path or a named set, to tables."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.data import arrays, download
from justenough_jax.data.layout import Hints
from justenough_jax.data.table import Column, DataTable

NAMED = ("digits", "wine", "mnist", "sms", "adult")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
ADULT_COLUMNS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)


class Source(NamedTuple):
    """The data, its own test split if it has one, and whether it is one of the named sets."""

    table: DataTable
    test: DataTable | None = None
    is_named: bool = False


def load(data: str, hints: Hints | None = None) -> Source:
    """Read a named set or a path. A file of that name wins over the set, and a folder does not."""
    path, hints = Path(data).expanduser(), hints or Hints()
    is_named = data.lower() in NAMED and not path.is_file()
    try:
        if not is_named and (not data or not path.exists()):
            raise InputError(f"There is no file {data!r}. The named sets are: {', '.join(NAMED)}.")
        table, test = _named(data.lower()) if is_named else _read(path, hints)
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or path}: {error.strerror or error}."
        ) from error
    return Source(as_told(table, hints), None if test is None else as_told(test, hints), is_named)


def as_told(table: DataTable, hints: Hints) -> DataTable:
    """The table, with what the user has said of its columns. One to ignore need not be there."""
    answers = {
        option: [name if option == "ignore" else table.column(name).name for name in names]
        for option, names in hints.answers.items()
    }
    return replace(table, answers=answers, stand_ins=hints.stand_ins, private=hints.private)


def _read(path: Path, hints: Hints) -> arrays.Parts:
    """A reader is imported when needed, so the embedded sets need none of their libraries."""
    suffix = path.suffix.lower()
    if path.is_dir() and arrays.idx_files(path):
        return arrays.read_idx(path)
    if suffix == ".npz":
        return arrays.read_npz(path)
    if suffix in PARQUET or (path.is_dir() and _holds_only(path, PARQUET)):
        from justenough_jax.data import columnar

        return columnar.read_parquet(path), None
    if suffix in WORKBOOKS:
        from justenough_jax.data import spreadsheet

        return spreadsheet.read(path, hints), None
    if path.is_dir() and _holds_only(path, (".csv", ".tsv", ".npz", *WORKBOOKS)):
        raise InputError(f"{path} is a folder of tables. Give one of them, or join them first.")
    from justenough_jax.data import delimited, messages

    if path.is_dir() or (path.is_file() and not hints.lines and messages.is_mail_file(path)):
        return messages.read(path)
    return delimited.read(path, hints), None


def _holds_only(folder: Path, suffixes: tuple[str, ...]) -> bool:
    """Passing over hidden files, and markers such as Spark's _SUCCESS."""
    paths = (x for x in folder.rglob("[!._]*") if x.is_file())
    first = next(paths, None)
    return first is not None and all(x.suffix.lower() in suffixes for x in chain([first], paths))


def _named(name: str) -> arrays.Parts:
    if name == "mnist":
        return arrays.read_idx(download.folder(name))
    if name == "sms":
        return _with_names(download.folder(name) / "SMSSpamCollection", "label text", "label"), None
    if name == "adult":
        folder = download.folder(name)
        train, test = (
            _with_names(folder / f"adult.{part}", ADULT_COLUMNS, "income")
            for part in ("data", "test")
        )
        return train, test
    from sklearn import datasets

    if name == "digits":
        bundled = datasets.load_digits()
        return arrays.from_arrays(name, bundled.images.astype(np.uint8), bundled.target), None
    bundled = datasets.load_wine()
    columns = (
        *map(Column, bundled.feature_names, bundled.data.T),
        Column("cultivar", bundled.target),
    )
    return DataTable(name, columns, target="cultivar"), None


def _with_names(path: Path, names: str, target: str) -> DataTable:
    table, _ = _read(path, Hints(header=False))
    columns = (replace(c, name=name) for c, name in zip(table.columns, names.split(), strict=True))
    return replace(table, columns=tuple(columns), has_header=True, target=target)
