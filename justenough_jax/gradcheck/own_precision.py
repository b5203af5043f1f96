"""The formula has been judged in float64. Is it what the user gets, in their own types?"""

import math

import numpy as np

from justenough_jax.gradcheck import diagnosis, precision
from justenough_jax.gradcheck.differences import JUST_BESIDE, nearby, size_of
from justenough_jax.gradcheck.findings import Leaf
from justenough_jax.gradcheck.inputs import EPS32, eps_of
from justenough_jax.gradcheck.judgement import COARSEST
from justenough_jax.gradcheck.references import References

LEAST = 1e-3  # a long sum in float32 can be off by this much, and in the same way each time
SURE = 3  # times the usual allowance for rounding, before a gap is put down to another formula


def review(references: References, leaves: list[Leaf]) -> list[Leaf]:
    """A leaf that passed fails if its own precision takes another formula.

    It is inconclusive if the formula is the same, but rounding spoils it.
    """
    if references.grad is references.given_grad:
        return leaves
    inputs, seed = references.inputs, references.options.seed
    own = references.given_grad
    is_users = references.options.subject == "gradient"
    as_called = references.as_vectors(own.as_written if is_users and not own.traced else own)
    formula = references.as_vectors(references.grad)
    eps = max(references.own_eps, eps_of(*inputs.given), EPS32)
    given = inputs.as_vectors(own.first_call) if is_users else as_called(inputs.point)
    exact = formula(inputs.point)
    sizes, gaps = np.array(list(map(size_of, exact))), _gaps(given, exact)
    is_suspect = np.array([leaf.verdict == "pass" for leaf in leaves]) & (gaps > LEAST * sizes)
    if not is_suspect.any():
        return leaves

    # Rounding may carry a unit across a kink, but will not do so again just beside the point.
    beside = nearby(references.loss, JUST_BESIDE, np.random.default_rng(seed))
    gaps = np.fmin(gaps, _gaps(as_called(beside), formula(beside)))
    noise = SURE * precision.rounding_allowance(as_called, inputs.point, given, eps, seed).norms
    name, unseen = precision.name_of(eps), precision.SAME_VALUE * eps * abs(references.loss({}))

    def reviewed(i: int, leaf: Leaf) -> Leaf:
        share = gaps[i] / sizes[i] if sizes[i] else math.inf
        figures = Leaf(
            leaf.path, "fail", relative_error=share, cosine=diagnosis.cosine(given[i], exact[i])
        )
        is_another = not references.takes_same_steps and gaps[i] > noise[i] + LEAST * sizes[i]
        # An error that could not move the loss may be a term that rounded to 0, such as 1 − σ.
        if is_another and gaps[i] * (size_of(inputs.point[i]) or 1) > unseen:
            slip = diagnosis.likely_cause(inputs, i, given[i], exact[i], noise[i])
            agreement = f"The gradient is right in float64, but another one runs in {name}."
            return figures._replace(cause=slip, agreement=agreement)
        if share > max(COARSEST, 2 * math.sqrt(eps)) and not math.isnan(leaf.resolution):
            cause = f"the formula is right, but rounding in {name} changes it by {share:.0%}"
            return figures._replace(verdict="inconclusive", cause=cause)
        return leaf

    return [reviewed(i, leaf) if is_suspect[i] else leaf for i, leaf in enumerate(leaves)]


def _gaps(one: list, other: list) -> np.ndarray:
    return np.array([size_of(a - b) for a, b in zip(one, other, strict=True)])
