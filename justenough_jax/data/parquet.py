"""Parquet files."""

import glob
from pathlib import Path

import duckdb
import numpy as np

from justenough_jax.data.table import TEXT, Column, Table
from justenough_jax.errors import InputError

_OFFLINE: dict = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def read(path: Path) -> Table:
    """Floats stay numbers. Everything else becomes text, so that no large integer is rounded."""
    try:
        with duckdb.connect(config=_OFFLINE) as database:
            database.execute("SET enable_progress_bar = false")
            file = database.read_parquet(glob.escape(str(path.absolute())), hive_partitioning=False)
            file.create_view("file")
            columns = tuple(
                _column(database, position, name, str(kind))
                for position, (name, kind) in enumerate(
                    zip(file.columns, file.types, strict=True), 1
                )
            )
    except duckdb.Error as error:
        raise InputError(f"{path} is damaged, or is not a Parquet file.") from error
    if not len(columns[0].values):
        raise InputError(f"{path} has a header, but no rows.")
    return Table(str(path), columns)


def _column(database: duckdb.DuckDBPyConnection, position: int, name: str, kind: str) -> Column:
    """The queries go by position, so no text from the file is ever part of one."""
    if kind in ("FLOAT", "DOUBLE"):
        query = f"SELECT coalesce(#{position}, 'NaN') AS x FROM file"
        return Column(name, np.asarray(database.sql(query).fetchnumpy()["x"]))
    cell, levels = f"trim(coalesce(CAST(#{position} AS VARCHAR), ''))", f"levels_{position}"
    database.execute(f"CREATE TYPE {levels} AS ENUM (SELECT DISTINCT {cell} FROM file ORDER BY 1)")
    codes = database.sql(f"SELECT enum_code({cell}::{levels}) AS x FROM file").fetchnumpy()["x"]
    known = database.sql(f"SELECT unnest(enum_range(NULL::{levels})) AS x").fetchnumpy()["x"]
    return Column(name, np.asarray(codes), np.asarray(known).astype(TEXT))
