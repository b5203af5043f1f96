"""Training's state after an epoch, so that a run that is cut short can carry on."""

import hashlib
import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.apps.model import storage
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
    leaves = (jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(progress[:2]))
    arrays = {str(i): np.asarray(leaf) for i, leaf in enumerate(leaves)}
    storage.write(path, storage.CHECKPOINT, {"run": run, "history": progress.history}, arrays)


def load(path: Path, start: Progress, run: str) -> Progress:
    """The saved progress, in the form of `start`."""
    content, arrays, _ = storage.read(path, storage.CHECKPOINT)
    models, tree = jax.tree.flatten(start[:2])
    if content["run"] != run or len(arrays) != len(models):
        raise InputError(
            f"{path} comes from other data or other options. Repeat the first command with "
            "--resume added, or delete that file to start again."
        )
    saved = [jax.numpy.asarray(arrays[str(i)]) for i in range(len(models))]
    leaves = [
        jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(model)) if _is_key(model) else leaf
        for leaf, model in zip(saved, models, strict=True)
    ]
    states, kept = jax.tree.unflatten(tree, leaves)
    return Progress(states, kept, tuple(Measures(*x) for x in content["history"]))


def _is_key(leaf: jax.Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
