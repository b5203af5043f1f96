"""Data kept as arrays: NPZ files and folders of IDX files."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.data import idx
from justenough_jax.data.layout import MAX_COLUMNS
from justenough_jax.data.table import Column, DataTable, listing

Parts = tuple[DataTable, DataTable | None]


def idx_files(folder: Path) -> list[Path]:
    """The IDX files in a folder. Of a file and its gzipped twin, only one."""
    is_idx = re.compile(r"idx\d?-(ubyte|byte|float|int)|\.idx\d?(\.gz)?$", re.I).search
    files = [x for x in sorted(folder.iterdir()) if is_idx(x.name) and x.name[0] != "."]
    return list({x.name.removesuffix(".gz"): x for x in files if x.is_file()}.values())


def read_idx(folder: Path) -> Parts:
    """The training table and, if there are files named "t10k" or "test", the test table."""
    return _parts(str(folder), {path.name: idx.read(path) for path in idx_files(folder)})


def read_npz(path: Path) -> Parts:
    """The same for an NPZ file. Pickled arrays are refused."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > idx.MAX_BYTES:
                raise InputError(f"{path} holds more than {idx.MAX_BYTES:,} bytes, the limit.")
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: np.asarray(file[name]) for name in file}
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, EOFError, zlib.error, MemoryError) as error:
        raise InputError(
            f"{path} is damaged, or is not an NPZ file of plain arrays: {error}"
        ) from error
    return _parts(str(path), arrays)


def from_arrays(source: str, x: np.ndarray, labels: np.ndarray | None) -> DataTable:
    """The label is column 0 and the features follow, as in the lecture's CSV files."""
    flat = x.reshape(len(x), -1)
    if flat.shape[1] > MAX_COLUMNS or x.dtype.kind not in "biuf":
        raise InputError(f"{source}: the features must be numbers, at most {MAX_COLUMNS:,} a row.")
    columns = [Column(str(i + 1), flat[:, i]) for i in range(flat.shape[1])]
    if labels is not None:
        columns.insert(0, _column("0", labels))
    target, images = None if labels is None else "0", x if x.ndim > 2 else None
    return DataTable(source, tuple(columns), has_header=False, target=target, images=images)


def _parts(source: str, arrays: dict[str, np.ndarray]) -> Parts:
    test = {name: x for name, x in arrays.items() if re.search("t10k|test(?![a-z])", name, re.I)}
    train = {name: x for name, x in arrays.items() if name not in test}
    stems = [
        {re.sub("train(ing)?|t10k|test", "", name.lower()) for name in x} for x in (train, test)
    ]
    have_blocks = all(any(x.ndim > 1 for x in part.values()) for part in (train, test))
    if not have_blocks and stems[0] != stems[1]:  # "blood_test" is a column, and no split
        return _table(source, arrays), None
    return _table(source, train), _table(f"{source} (test)", test)


def _table(source: str, arrays: dict[str, np.ndarray]) -> DataTable:
    arrays = {name: x[:, 0] if x.shape[1:] == (1,) else x for name, x in arrays.items()}
    blocks = [x for x in arrays.values() if x.ndim > 1]
    vectors = {name: x for name, x in arrays.items() if x.ndim == 1}
    lengths = {x.shape[:1] for x in arrays.values()}
    if (
        len(lengths) != 1
        or not all(x.size and x.ndim for x in arrays.values())
        or (blocks and (len(blocks) > 1 or len(vectors) > 1))
    ):
        held = listing([f"{name} {x.shape}" for name, x in arrays.items()]) or "nothing"
        raise InputError(
            f"{source} must hold one array of features and one of labels, or one array for each "
            f"column, all with the same number of rows. It holds {held}."
        )
    if blocks:
        return from_arrays(source, blocks[0], next(iter(vectors.values()), None))
    return DataTable(source, tuple(_column(name, x) for name, x in vectors.items()))


def _column(name: str, x: np.ndarray) -> Column:
    if x.dtype.kind in "iuf":
        return Column(name, x)
    text = np.strings.decode(x, errors="replace") if x.dtype.kind == "S" else x.astype(str)
    return Column.of_text(name, text.tolist())
