"""From the pattern of a leaf's error to the slip that most likely made it."""

import math
from collections.abc import Callable, Collection

import numpy as np

from justenough_jax.gradcheck.differences import size_of
from justenough_jax.gradcheck.inputs import Inputs, Vector

NO_PATTERN = "no simple pattern"
UNEXPLAINED = 0.01  # the share of an error that a slip may leave, beyond the uncertainty
MOST_UNEXPLAINED = 1 / 4  # and with it
PARALLEL = 1 - UNEXPLAINED**2  # a cosine
TRACE = 1 / 300  # of the worst entry's error
FEW = 1 / 8  # of a leaf's entries
SAME_FACTOR = 2e-3

Projection = Callable[[Vector], Vector]


def cosine(a: Vector, b: Vector) -> float:
    """The cosine of the angle between two vectors, and NaN if one is zero."""
    return float((a / size_of(a)) @ (b / size_of(b))) if a.any() and b.any() else math.nan


def likely_cause(
    inputs: Inputs,
    leaf: int,
    vector: Vector,
    reference: Vector,
    uncertainty: float,
    project: Projection = lambda vector: vector,
) -> str:
    """Name the slip in a leaf's gradient. `project` makes one comparable with the `reference`.

    The reference is the true gradient or a few of its slopes, known to within `uncertainty`.
    """
    gradient, claimed = vector.reshape(inputs.shape(leaf)), project(vector)
    error = claimed - reference
    slack = UNEXPLAINED * size_of(error)

    def explains(candidate: Vector) -> bool:
        left = size_of(candidate - reference)
        return left <= min(uncertainty + slack, MOST_UNEXPLAINED * size_of(error))

    if not gradient.any():
        return "zero, though the loss depends on this leaf"
    if size_of(reference) <= uncertainty:
        return "not zero, though the true gradient is"
    if np.iscomplexobj(inputs.given[leaf]):
        if explains(project(np.conj(vector.view(np.complex128)).view(np.float64))):
            return "conjugated: JAX's gradient is ∂/∂x − i ∂/∂y, and PyTorch's is ∂/∂x + i ∂/∂y"
    elif gradient.ndim >= 2:
        flipped = gradient.swapaxes(-1, -2)
        if any(
            explains(project(each.ravel()))
            for each in (flipped, gradient.reshape(flipped.shape).swapaxes(-1, -2))
        ):
            return "transposed"
    factor = cosine(claimed, reference) * size_of(claimed) / size_of(reference)
    allowed = abs(factor) * uncertainty + slack * min(1, abs(factor))
    if factor and size_of(claimed - factor * reference) <= allowed:
        return _named_factor(factor, inputs.batch_sizes())
    decay = project(inputs.point[leaf])
    if len(reference) > 2 and abs(cosine(error, decay)) > PARALLEL:
        weight = cosine(error, decay) * size_of(error) / size_of(decay)
        return f"off by {weight:.3g} × the parameter: a weight decay term?"
    return NO_PATTERN


def few_entries(error: Vector) -> str:
    """Whether a few entries hold all but a trace of the error."""
    wrong = int(np.count_nonzero(np.abs(error) > TRACE * np.abs(error).max()))
    if wrong > max(1, FEW * len(error)) or len(error) == 1:
        return ""
    return f"a few entries only: {wrong:,} of {len(error):,}"


def _named_factor(factor: float, batch_sizes: Collection[int]) -> str:
    names = {
        float(n): f"{n}, the batch size: a sum where the loss has a mean?" for n in batch_sizes
    }
    names |= {
        1 / n: f"1/{n}, one over the batch size: a mean where the loss has a sum?"
        for n in batch_sizes
    }
    names |= {2.0: "2", 0.5: "½"}
    if math.isclose(factor, -1, rel_tol=SAME_FACTOR):
        return "sign flipped"
    known = (
        name
        for value, name in names.items()
        if math.isclose(abs(factor), value, rel_tol=SAME_FACTOR)
    )
    name = next(known, f"{abs(factor):.6g}")
    return f"{'sign flipped, and ' if factor < 0 else ''}off by a constant factor, {name}"
