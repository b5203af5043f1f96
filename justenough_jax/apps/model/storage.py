"""Model files: safetensors, with JSON in the metadata. See docs/model-files.md."""

from pathlib import Path
from typing import Any

import numpy as np

from justenough_jax._support import tensor_files
from justenough_jax._support.errors import InputError
from justenough_jax.apps.model.bayes import Bayes, stored_counts
from justenough_jax.apps.model.encoder import MOST_SDS
from justenough_jax.apps.model.kinds import Model, Neighbourhood, Networks
from justenough_jax.apps.model.schema import Schema
from justenough_jax.data.dates import Calendar
from justenough_jax.data.kinds import Field
from justenough_jax.data.numbers import Notation

MODEL = tensor_files.Format("model", version=3)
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
    tensor_files.write(
        path, MODEL, {**model._asdict(), "schema": schema, "learned": details}, arrays
    )


def load(path: Path) -> Model:
    """Read a model. Nothing in the file is run."""
    content, arrays, version = tensor_files.read(path, MODEL)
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
