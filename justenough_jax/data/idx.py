"""The IDX format of MNIST: two zero bytes, a type, a rank, the shape, then big-endian values."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from justenough_jax._support.errors import InputError

MAX_BYTES = 2**34

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read(path: Path) -> np.ndarray:
    """The array in an IDX file, which is gzipped if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            zeros, code, rank = struct.unpack(">HBB", file.read(4))
            if zeros or code not in _TYPES or not 1 <= rank <= 4:
                raise InputError(f"{path} is not an IDX file: its first four bytes are wrong.")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_TYPES[code])
            size = math.prod(shape) * dtype.itemsize
            if size > MAX_BYTES:
                raise InputError(f"{path} declares {size:,} bytes. The limit is {MAX_BYTES:,}.")
            content = file.read(size + 1)
    except (struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) != size:
        state = f"truncated: it has {len(content):,}" if len(content) < size else "too long"
        raise InputError(f"{path} declares {size:,} bytes of data, but is {state}.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
