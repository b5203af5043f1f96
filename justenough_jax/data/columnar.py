"""Tables read by Arrow: Parquet files, and the bodies of large delimited ones."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from justenough_jax._support.errors import InputError
from justenough_jax.data.table import TEXT, Column, DataTable


def read_parquet(path: Path) -> DataTable:
    """Floats stay numbers. Everything else becomes text, so that no large integer is rounded."""
    try:
        with parquet.ParquetFile(path) as file:
            names = [x for x in file.schema_arrow.names if not x.startswith("__index_level_")]
            if not names or not file.metadata.num_rows:
                raise InputError(f"{path} has no rows.")
            columns = tuple(_column(name, file.read([name]).column(0)) for name in names)
    except pa.ArrowException as error:
        raise InputError(
            f"{path} is damaged, or is not a Parquet file of plain columns."
        ) from error
    return DataTable(str(path), columns)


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
    return _encoded(name, cells.cast(pa.large_string()).fill_null("").dictionary_encode())


def _encoded(name: str, cells: pa.ChunkedArray) -> Column:
    chunks = cells.unify_dictionaries().chunks
    levels = np.strings.strip(np.array(chunks[0].dictionary.to_pylist(), TEXT))
    code = np.min_scalar_type(-len(levels))
    return Column(
        name, np.concatenate([chunk.indices.to_numpy().astype(code) for chunk in chunks]), levels
    )
