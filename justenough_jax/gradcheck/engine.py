"""The check that every entry point shares: one loss, one gradient, and a verdict for each leaf."""

import math

import jax
import numpy as np

from justenough_jax.gradcheck import own_precision, precision, solvers, structure
from justenough_jax.gradcheck.differences import nudged, size_of
from justenough_jax.gradcheck.findings import Leaf, Report, overall
from justenough_jax.gradcheck.inputs import EPS32, as_vector, eps_of
from justenough_jax.gradcheck.judgement import KINK
from justenough_jax.gradcheck.program import Program
from justenough_jax.gradcheck.references import Options, References

RANDOM = (
    "the {} gives another value on each call, as if it drew new random numbers. Pass it a fixed "
    "key or seed, and the same batch"
)


def examine(loss: Program, grad: Program, options: Options) -> Report:
    """`grad` gives a list, with a gradient for each free leaf."""
    inputs = loss.inputs
    is_users = options.subject == "gradient"  # autodiff's modes were vetted as one function
    gradient = grad.first_call[0] if is_users else grad(inputs.point)
    with loss.settings():
        faults = list(map(structure.leaf_fault, inputs.given, gradient))
    if any(faults):
        grad = _without_faults(grad, faults)
    if is_users and (obstacle := obstacle_in(loss, "loss") or obstacle_in(grad, "gradient")):
        leaves = tuple(
            Leaf(path, "fail" if fault else "inconclusive", fault or obstacle)
            for path, fault in zip(inputs.paths, faults, strict=True)
        )
        return Report(overall(leaves), leaves, "none", ())

    references, notes = References(loss, grad, faults, options), []
    judged = _past_kinks(references, options.rtol)
    if inexactness := solvers.inexactness(references, judged):
        rtol = max(options.rtol, solvers.excused(inexactness))
        judged = [solvers.in_doubt(leaf, inexactness) for leaf in _past_kinks(references, rtol)]
        notes = [f"The loss is only as exact as its solver, so an error of {rtol:.0e} was excused."]
    judged = own_precision.review(references, judged)
    name = precision.name_of(references.loss.eps)
    return Report(overall(judged), tuple(judged), name, (*_notes(references, judged), *notes))


def obstacle_in(program: Program, name: str) -> str:
    """Why differences of this program would mean nothing, or ""."""
    result, seconds = program.first_call
    repeats = 0 if program.is_jitted else 1 if seconds > 0.1 else 3  # a draw may recur by luck
    first = jax.tree.leaves(result)
    others = (jax.tree.leaves(program.as_written(program.inputs.point)) for _ in range(repeats))
    sizes = [size_of(as_vector(leaf)) for leaf in first]
    if not np.isfinite(sizes).all():
        return f"the {name} is NaN or infinite here"
    differs = any(  # by more than a sum taken in another order would
        size_of(as_vector(a) - as_vector(b)) > 100 * min(eps_of(a), EPS32) * max(sizes)
        for other in others
        for a, b in zip(first, other, strict=True)
    )
    return RANDOM.format(name) if differs else ""


def _without_faults(grad: Program, faults: list[str]) -> Program:
    def usable(*arrays: list) -> list:
        return [None if fault else x for x, fault in zip(grad.flat(*arrays), faults, strict=True)]

    return Program(grad.inputs, usable, grad.is_jitted)


def _past_kinks(references: References, rtol: float) -> list[Leaf]:
    """A kink hides nothing from a check made just beside it.

    A formula that is right there, and takes autodiff's side at the kink itself, is as right as it
    can be: dead ReLU units do this. But if the whole point is a kink, there is no gradient to
    check.
    """
    point, rng = references.inputs.point, np.random.default_rng(references.options.seed)
    here = references.judge_all(point, rtol)
    if all(leaf.cause != KINK for leaf in here):
        return here
    beside = nudged(point, 1e-3 if references.loss.eps < EPS32 else 3e-2, rng)
    something_shown = any(leaf.verdict == "pass" and leaf.resolution > 0 for leaf in here)

    def settled(leaf: Leaf, near: Leaf) -> Leaf:
        if leaf.cause != KINK or near.verdict == "inconclusive":
            return leaf
        if near.verdict == "fail":
            return near._replace(agreement=f"{near.agreement} This was found just beside a kink.")
        if something_shown and not leaf.relative_error > leaf.resolution:
            return near._replace(cause=KINK)
        return leaf._replace(agreement="Just beside the kink, the gradient is right.")

    return list(map(settled, here, references.judge_all(beside, rtol)))


def _notes(references: References, leaves: list[Leaf]) -> list[str]:
    eps = references.loss.eps
    why = ", with their noise measured: the loss does not run unchanged in float64"
    notes = [f"The differences were taken in {precision.name_of(eps)}{why * (eps >= EPS32)}."]
    if references.is_slow:
        notes.append("The loss is slow, so each leaf had fewer probes, and no Taylor remainders.")
    passed = [leaf for leaf in leaves if leaf.verdict == "pass"]
    for paths, remark in (
        (references.inputs.passed_over, "Passed over, having no derivative"),
        ([x.path for x in passed if x.cause == KINK], "On a kink, so checked just beside it"),
        (
            [x.path for x in passed if math.isnan(x.resolution)],
            "Rightly zero at this point, where a wrong factor or sign would not show",
        ),
        (
            [x.path for x in leaves if x.verdict == "fail" and x.relative_error < 0.01],
            "Wrong by less than 1%, which `rtol` can excuse if the code is approximate by design",
        ),
    ):
        notes += [f"{remark}: {', '.join(paths)}."] if paths else []
    for agreement in dict.fromkeys(x.agreement for x in passed if x.doubts_autodiff):
        notes.append(
            f"{', '.join(x.path for x in passed if x.agreement == agreement)}: {agreement}"
        )
    return notes
