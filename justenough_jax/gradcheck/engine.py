"""The check that every entry point shares: one loss, one gradient, and a verdict for each leaf."""

import math

import jax
import numpy as np

from justenough_jax.gradcheck import own_precision, precision, solvers, structure
from justenough_jax.gradcheck.differences import JUST_BESIDE, nearby, size_of
from justenough_jax.gradcheck.findings import Leaf, Report, overall
from justenough_jax.gradcheck.inputs import EPS32, as_vector, eps_of
from justenough_jax.gradcheck.judgement import KINK
from justenough_jax.gradcheck.program import SMALL, Program
from justenough_jax.gradcheck.references import Options, References

REPEATS = 3  # of a small function, whose random draws may recur by luck
BESIDE = 3e-2  # of each entry: how far to go for a second look, if not in float64
SLIGHT = 0.01  # a relative error that may be there by design
ZERO = "zero at the point itself"
RANDOM = (
    "the {} gives another value on each call, as if it drew new random numbers. Pass it a fixed "
    "key or seed, and the same batch"
)


def examine(loss: Program, grad: Program, options: Options) -> Report:
    """`grad` gives a list, with a gradient for each free leaf."""
    inputs = loss.inputs
    is_users = options.subject == "gradient"  # autodiff's modes were vetted as one function
    gradient = grad.first_call if is_users else grad(inputs.point)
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
    judged = _here_and_beside(references, options.rtol)
    if inexactness := solvers.inexactness(references, judged):
        rtol = max(options.rtol, solvers.excused(inexactness))
        judged = [
            solvers.in_doubt(leaf, inexactness) for leaf in _here_and_beside(references, rtol)
        ]
        notes = [f"The loss is only as exact as its solver, so an error of {rtol:.0e} was excused."]
    judged = own_precision.review(references, judged)
    name = precision.name_of(references.loss.eps)
    return Report(overall(judged), tuple(judged), name, (*_notes(references, judged), *notes))


def obstacle_in(program: Program, name: str) -> str:
    """Why differences of this program would mean nothing, or ""."""
    repeats = 0 if program.is_jitted else REPEATS if program.work < SMALL else 1
    first = jax.tree.leaves(program.first_call)
    others = (jax.tree.leaves(program.as_written(program.inputs.point)) for _ in range(repeats))
    sizes = [size_of(as_vector(leaf)) for leaf in first]
    if not np.isfinite(sizes).all():
        return f"the {name} is NaN or infinite here"
    differs = any(  # by more than a sum taken in another order would
        size_of(as_vector(a) - as_vector(b))
        > precision.SAME_VALUE * min(eps_of(a), EPS32) * max(sizes)
        for other in others
        for a, b in zip(first, other, strict=True)
    )
    return RANDOM.format(name) if differs else ""


def _without_faults(grad: Program, faults: list[str]) -> Program:
    def usable(*arrays: list) -> list:
        return [None if fault else x for x, fault in zip(grad.flat(*arrays), faults, strict=True)]

    return Program(grad.inputs, usable, grad.is_jitted)


def _here_and_beside(references: References, rtol: float) -> list[Leaf]:
    """What a kink or a zero hides at the point, a check just beside it shows.

    A formula that is right there, and takes autodiff's side at the kink itself, is as right as it
    can be: dead ReLU units do this. But if the whole point is a kink, there is no gradient to
    check.
    """
    point, rng = references.inputs.point, np.random.default_rng(references.options.seed)
    here = list(references.judge_all(point, rtol, range(len(point))).values())
    is_zero = [x.verdict == "pass" and math.isnan(x.resolution) for x in here]
    hidden = [i for i, leaf in enumerate(here) if is_zero[i] or leaf.cause == KINK]
    if not hidden:
        return here
    share = JUST_BESIDE if references.loss.eps < EPS32 else BESIDE
    beside = references.judge_all(nearby(references.loss, share, rng), rtol, hidden)
    something_shown = any(leaf.verdict == "pass" and leaf.resolution > 0 for leaf in here)

    def settled(leaf: Leaf, near: Leaf) -> Leaf:
        if near.verdict == "fail":
            what = "a kink" if leaf.cause == KINK else "the point, where the gradient is zero"
            return near._replace(agreement=f"{near.agreement} This was found just beside {what}.")
        if leaf.cause != KINK:
            if near.verdict == "inconclusive":
                return leaf._replace(unchecked="a wrong factor or sign, since it is zero here")
            return near if math.isnan(near.resolution) else near._replace(cause=ZERO)
        if near.verdict == "inconclusive":
            return leaf
        if something_shown and not leaf.relative_error > leaf.resolution:
            return near._replace(cause=KINK)
        return leaf._replace(agreement="Just beside the kink, the gradient is right.")

    for i, near in beside.items():
        here[i] = settled(here[i], near)
    return here


def _notes(references: References, leaves: list[Leaf]) -> list[str]:
    eps = references.loss.eps
    why = ", with their noise measured: the loss does not run unchanged in float64"
    notes = [f"The differences were taken in {precision.name_of(eps)}{why * (eps >= EPS32)}."]
    if references.is_frugal:
        notes.append(
            "To keep to the `budget`, each leaf had fewer probes, and no Taylor remainders."
        )
    passed = [leaf for leaf in leaves if leaf.verdict == "pass"]
    for paths, remark in (
        (references.inputs.passed_over, "Passed over, having no derivative"),
        ([x.path for x in passed if x.cause == KINK], "On a kink, so checked just beside it"),
        ([x.path for x in passed if x.cause == ZERO], "Zero here, so checked just beside"),
        (
            [x.path for x in passed if math.isnan(x.resolution) and not x.unchecked],
            "Rightly zero, here and just beside, where a wrong factor or sign would not show",
        ),
        ([f"{x.path} ({x.unchecked})" for x in passed if x.unchecked], "Not checked"),
        (
            [x.path for x in leaves if x.verdict == "fail" and x.relative_error < SLIGHT],
            "Wrong by less than 1%, which `rtol` can excuse if the code is approximate by design",
        ),
    ):
        notes += [f"{remark}: {', '.join(paths)}."] if paths else []
    for agreement in dict.fromkeys(x.agreement for x in passed if x.doubts_autodiff):
        notes.append(
            f"{', '.join(x.path for x in passed if x.agreement == agreement)}: {agreement}"
        )
    return notes
