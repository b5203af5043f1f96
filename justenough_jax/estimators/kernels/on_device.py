"""Naive Bayes on a device: the functions of `naive_bayes`, called in float64 on chunks of rows."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from justenough_jax import devices
from justenough_jax.estimators.kernels import chunks
from justenough_jax.estimators.kernels.chunks import Matrix, Scores

NUMBERS_AT_ONCE = 2**21  # times `devices.chunk_scale`


def statistics(
    likelihood: ModuleType,
    x: Matrix,
    labels: np.ndarray,
    weights: Any,
    *sizes: int,
    origin: float = 0,
) -> Any:
    """`likelihood.statistics(x − origin, labels, *sizes, weights)`, as NumPy's."""
    size, send, seen = chunks.size_for(len(x), _chunk(x.shape[1])), chunks.sender(x), None
    arrays = x, labels, np.ones(len(x), bool) if weights is None else weights  # padding weighs 0
    with jax.enable_x64(True):
        for start in range(0, len(x), size):
            pieces = send([chunks.cut(each, start, size) for each in arrays])
            seen = jax.block_until_ready(seen)  # or chunks pile up
            seen = _merged(likelihood, sizes, origin, seen, pieces)
        return jax.device_get(seen)


def scorer(likelihood: ModuleType, model: Any) -> Callable[..., Scores]:
    """What gives log P(x | c) up to a constant: the log posterior, with all classes as likely."""
    classes = len(model[1])
    resident = chunks.Resident(model._replace(log_prior=np.zeros(classes)))

    def score(x: Matrix, origin: float = 0) -> Scores:
        with jax.enable_x64(True):
            run = partial(_scored, likelihood, origin, resident.beside(x))
            return chunks.over_rows(run, x, _chunk(max(x.shape[1], classes)))

    return score


def _chunk(numbers_in_a_row: int) -> int:
    rows = max(NUMBERS_AT_ONCE * devices.chunk_scale() // numbers_in_a_row, 1)
    return 1 << rows.bit_length() - 1


@partial(jax.jit, static_argnums=(0, 1, 2))
def _merged(likelihood: ModuleType, sizes: tuple, origin: float, seen: Any, pieces: list) -> Any:
    x, labels, weights = devices.split(pieces)
    more = likelihood.statistics(x.astype(float) - origin, labels, *sizes, weights.astype(float))
    return devices.joined(more if seen is None else likelihood.merge(seen, more))


@partial(jax.jit, static_argnums=(0, 1))
def _scored(likelihood: ModuleType, origin: float, model: Any, x: Array) -> Array:
    each_row = jax.vmap(partial(likelihood.log_posterior, model))
    return devices.joined(each_row(devices.split(x).astype(float) - origin))
