"""Tables read by Arrow: Parquet files, and the bodies of large delimited ones."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from justenough_jax._support.errors import InputError
from justenough_jax.data.table import TEXT, Column, DataTable


def read_parquet(path: Path) -> DataTable:
    """A file, or a folder of parts. Only floats stay numbers, so no large integer is rounded."""
    try:
        parts = _dataset(path)
        fields = [x for x in parts.schema if not x.name.startswith("__index_level_")]
        nested = [x.name for x in fields if pa.types.is_nested(x.type) or _is_binary(x.type)]
        names = [x.name for x in fields if x.name not in nested]
        if not names or not parts.count_rows():
            raise InputError(f"{path} has no rows of plain values.")
        columns = tuple(_column(name, parts.to_table([name]).column(0)) for name in names)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is damaged, or is not a Parquet file, or its parts differ."
        ) from error
    notes = [
        f"Skipped the column {name!r} of {path}, which holds lists or bytes." for name in nested
    ]
    return DataTable(str(path), columns, notes=tuple(notes))


def _dataset(path: Path) -> Any:
    """Folders called key=value make a column of text. A part may lack some of the columns."""
    from pyarrow import dataset

    keys = {x.name.partition("=")[0] for x in path.rglob("*=*") if x.is_dir()}
    folders = pa.schema(dict.fromkeys(sorted(keys), pa.string()))
    open_dataset = partial(
        dataset.dataset,
        path,
        format="parquet",
        partitioning=dataset.partitioning(folders, flavor="hive"),
    )
    schemas = [part.physical_schema for part in open_dataset().get_fragments()]
    return open_dataset(schema=pa.unify_schemas([*schemas, folders], promote_options="permissive"))


def _is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def read_delimited(
    body: memoryview, separator: str, quoted: bool, width: int
) -> list[Column] | None:
    """The columns of these lines of UTF-8, with nothing guessed. None if a row does not fit."""
    names = list(map(str, range(width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            csv.ReadOptions(column_names=names, block_size=2**24),
            csv.ParseOptions(delimiter=separator, quote_char='"' if quoted else False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))
            ),
        )
    except pa.ArrowException:
        return None
    return [_encoded("", column) for column in table.columns]


def _column(name: str, cells: pa.ChunkedArray) -> Column:
    if pa.types.is_floating(cells.type):
        return Column(name, cells.to_numpy())
    text = _encoded(name, cells.cast(pa.large_string()).fill_null("").dictionary_encode())
    return replace(text, is_typed=pa.types.is_decimal(cells.type))


def _encoded(name: str, cells: pa.ChunkedArray) -> Column:
    chunks = cells.unify_dictionaries().chunks
    levels = np.strings.strip(np.array(chunks[0].dictionary.to_pylist(), TEXT))
    code = np.min_scalar_type(-len(levels))
    return Column(
        name, np.concatenate([chunk.indices.to_numpy().astype(code) for chunk in chunks]), levels
    )
