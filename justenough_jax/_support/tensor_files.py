"""Arrays in a safetensors file, with JSON, a format, a version and a checksum in its metadata."""

import hashlib
import json
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from justenough_jax._support import files
from justenough_jax._support.errors import InputError

Arrays = dict[str, np.ndarray]


class Format(NamedTuple):
    """What such a file holds, and the newest version of that."""

    noun: str
    version: int

    @property
    def name(self) -> str:
        return f"justenough-{self.noun}"


def write(path: Path, form: Format, content: dict[str, Any], arrays: Arrays) -> None:
    """Whole or not at all, and for its owner alone. The same content gives the same bytes."""
    # safetensors scrambles an array that is not in C order.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(content, allow_nan=False)
    metadata = {
        "format": form.name,
        "format_version": str(form.version),
        "content": text,
        "sha256": _digest(text, arrays),
    }
    saved = memoryview(safetensors.numpy.save(arrays))
    end = 8 + struct.unpack_from("<Q", saved)[0]
    header = json.dumps({"__metadata__": metadata, **json.loads(bytes(saved[8:end]))}).encode()
    header += b" " * (-len(header) % 8)
    with files.replacing(path, private=True) as scratch, scratch.open("wb") as file:
        file.writelines([struct.pack("<Q", len(header)), header, saved[end:]])


def read(path: Path, form: Format) -> tuple[dict[str, Any], Arrays, int]:
    """The content, arrays and version of a file that is ours, not too new, and undamaged."""
    if not path.is_file():
        raise InputError(f"There is no {form.noun} file {path}.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_origin(path, metadata, form)
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (safetensors.SafetensorError, TypeError, OSError) as error:
        raise InputError(f"{path} is truncated, or is not a {form.noun} file ({error}).") from error
    if _digest(metadata.get("content", ""), arrays) != metadata.get("sha256"):
        raise InputError(f"{path} is damaged: its contents do not match its checksum.")
    return json.loads(metadata["content"]), arrays, int(metadata["format_version"])


def _check_origin(path: Path, metadata: dict[str, str], form: Format) -> None:
    if metadata.get("format") == "justenough-tree" and form.noun == "model":
        raise InputError(f"{path} is a checkpoint, not a model. Finish its training with --resume.")
    if metadata.get("format") != form.name:
        raise InputError(f"{path} is a safetensors file, but not a justenough {form.noun}.")
    version = metadata.get("format_version", "")
    if version not in map(str, range(1, form.version + 1)):
        raise InputError(
            f"{path} has format version {version[:20]!r}, and this release reads up to "
            f"{form.version}. A newer justenough_jax probably wrote it: upgrade to open it."
        )


def _digest(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
