"""Model files and checkpoints: safetensors, with JSON in the metadata. See docs/model-files.md."""

import hashlib
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from justenough_jax._support import files
from justenough_jax._support.errors import InputError
from justenough_jax.apps.model.bayes import Bayes, stored_counts
from justenough_jax.apps.model.encoder import MOST_SDS
from justenough_jax.apps.model.kinds import Model, Neighbourhood, Networks
from justenough_jax.apps.model.schema import Schema
from justenough_jax.data.dates import Calendar
from justenough_jax.data.kinds import Field
from justenough_jax.data.numbers import Notation

MODEL = "justenough-model"
CHECKPOINT = "justenough-checkpoint"
VERSION = 3
KINDS: dict[str, Any] = {"mlp": Networks, "knn": Neighbourhood, "naive-bayes": Bayes}


def save(model: Model, path: Path) -> None:
    """Write the model, whole or not at all."""
    details, arrays = model.learned.stored()
    fields = [
        {**x._asdict(), "notation": x.notation._asdict(), "calendar": x.calendar._asdict()}
        for x in model.schema.fields
    ]
    schema = {
        "fields": fields,
        "has_header": model.schema.has_header,
        "image_shape": model.schema.image_shape,
    }
    write(path, MODEL, {**model._asdict(), "schema": schema, "learned": details}, arrays)


def load(path: Path) -> Model:
    """Read a model. Nothing in the file is run."""
    content, arrays, version = read(path, MODEL)
    try:
        if version == 1:
            _from_version_1(content)
        if version <= 2 and content["kind"] == "naive-bayes":
            _from_version_2(content["learned"], arrays)
        stored, labels = content["schema"], tuple(content["labels"])
        fields = tuple(
            Field(
                **x | {"notation": Notation(**x["notation"]), "calendar": Calendar(**x["calendar"])}
            )
            for x in stored["fields"]
        )
        schema = Schema(fields, stored["has_header"], tuple(stored["image_shape"]), labels)
        learned = KINDS[content["kind"]].restored(content["learned"], arrays)
        return Model(content["kind"], schema, labels, learned, content["rows"], content["settings"])
    except (KeyError, TypeError, IndexError, ValueError) as error:
        raise InputError(f"{path} does not hold a model that this version understands.") from error


def _from_version_1(content: dict[str, Any]) -> None:
    """It knew no notation, began two-digit years at 1969, and scaled every number linearly."""
    for field in content["schema"]["fields"]:
        field |= {
            "notation": {},
            "calendar": {"day_first": field.pop("day_first"), "first_year": 1969},
        }
    for encoding in content["learned"].get("encoder", ()):
        encoding["linear"] = MOST_SDS


def _from_version_2(learned: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Its counts were dense, and a constant feature had only the floor for its variance."""
    learned["smoothing"]["widen_constants"] = False
    for i in range(len(learned["columns"])):
        arrays |= {f"{i}.{part}": x for part, x in stored_counts(arrays[f"{i}.counts"]).items()}


def write(path: Path, form: str, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """The same content always gives the same bytes."""
    # safetensors scrambles an array that is not in C order.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(content, allow_nan=False)
    metadata = {
        "format": form,
        "format_version": str(VERSION),
        "content": text,
        "sha256": _digest(text, arrays),
    }
    saved = memoryview(safetensors.numpy.save(arrays))
    end = 8 + struct.unpack_from("<Q", saved)[0]
    header = json.dumps({"__metadata__": metadata, **json.loads(bytes(saved[8:end]))}).encode()
    header += b" " * (-len(header) % 8)
    with files.replacing(path, private=True) as scratch, scratch.open("wb") as file:
        file.writelines([struct.pack("<Q", len(header)), header, saved[end:]])


def read(path: Path, form: str) -> tuple[dict[str, Any], dict[str, np.ndarray], int]:
    """The content, arrays and version of a file that is ours, not too new, and undamaged."""
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_origin(path, metadata, form)
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (safetensors.SafetensorError, TypeError, OSError) as error:
        raise InputError(f"{path} is truncated, or is not a model file ({error}).") from error
    if _digest(metadata.get("content", ""), arrays) != metadata.get("sha256"):
        raise InputError(f"{path} is damaged: its contents do not match its checksum.")
    return json.loads(metadata["content"]), arrays, int(metadata["format_version"])


def _check_origin(path: Path, metadata: dict[str, str], form: str) -> None:
    if metadata.get("format") == CHECKPOINT != form:
        raise InputError(f"{path} is a checkpoint, not a model. Finish its training with --resume.")
    if metadata.get("format") != form:
        raise InputError(f"{path} is a safetensors file, but not a justenough model.")
    version = metadata.get("format_version", "")
    if version not in map(str, range(1, VERSION + 1)):
        raise InputError(
            f"{path} has format version {version[:20]!r}, and this release reads up to {VERSION}. "
            "It was probably written by a newer justenough_jax: upgrade to open it."
        )


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
