"""Training's state after an epoch, so that a run that is cut short can carry on."""

import hashlib
import json
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from justenough_jax import checkpoint
from justenough_jax._support.errors import InputError
from justenough_jax.estimators.fitting import Measures
from justenough_jax.estimators.mlp import Progress

SECONDS_APART = 1.0


def fingerprint(settings: dict[str, Any], *arrays: np.ndarray) -> str:
    """Changes if the settings or the data do."""
    digest = hashlib.sha256(repr(sorted(settings.items())).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def saving(epochs: Iterable[Progress], path: Path, run: str) -> Iterator[Progress]:
    """The epochs, of which the first is saved, then one every so often, and the last on Ctrl-C."""
    due, unsaved = -math.inf, None
    try:
        for unsaved in epochs:
            progress = unsaved
            if time.monotonic() >= due:
                save(path, progress, run)
                due, unsaved = time.monotonic() + SECONDS_APART, None
            yield progress
    except KeyboardInterrupt:
        if unsaved:
            save(path, unsaved, run)
        raise


def save(path: Path, progress: Progress, run: str) -> None:
    checkpoint.save(path, _as_tree(progress, run))


def load(path: Path, start: Progress, run: str) -> Progress:
    """The saved progress, in the form of `start`."""
    with suppress(checkpoint.Differs):
        saved = checkpoint.load(path, like=_as_tree(start, run))
        if saved["run"] == run:
            history = tuple(Measures(*each) for each in json.loads(saved["history"]))
            return Progress(saved["progress"], history)
    raise InputError(
        f"{path} comes from other data or other options. Repeat the first command with "
        "--resume added, or delete that file to start again."
    )


def _as_tree(progress: Progress, run: str) -> dict[str, Any]:
    """The history is text, since its length is not known beforehand."""
    return {"progress": progress.run, "history": json.dumps(progress.history), "run": run}
