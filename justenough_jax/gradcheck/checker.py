"""The check itself: structure first, then precision, then each leaf."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax._support import checks
from justenough_jax.gradcheck import precision, probes, structure
from justenough_jax.gradcheck.differences import Differences, loss_noise, scale_of, size_of
from justenough_jax.gradcheck.findings import Leaf, Report, Verdict
from justenough_jax.gradcheck.judgement import KINK, Evidence, judge
from justenough_jax.gradcheck.problem import EPS32, EPS64, Point, Problem, as_slopes, is_array

Gradient = Callable[..., Point]


def check(loss: Callable, grad: Callable, params: Any, *args: Any, seed: int = 0) -> Report:
    """Is `grad(params, *args)` the gradient of `loss(params, *args)` with respect to `params`?

    `params` is any pytree, and either function may be written in JAX or in NumPy. There is no
    tolerance to choose: what rounding can excuse is measured. `seed` picks the random directions.
    """
    seed = checks.whole_number("The seed", seed, 0, 2**64 - 1)
    given = Problem(loss, params, args)
    with np.errstate(all="ignore"):  # steps may leave the loss's domain, and are then shortened
        return _check(given, grad, seed)


def assert_correct(loss: Callable, grad: Callable, params: Any, *args: Any, seed: int = 0) -> None:
    """`check` for a test: anything but a pass raises `AssertionError`, with the report."""
    __tracebackhide__ = True
    report = check(loss, grad, params, *args, seed=seed)
    if report.verdict != "pass":
        raise AssertionError(f"The gradient check did not pass.\n{report}")


def _check(given: Problem, grad: Callable, seed: int) -> Report:
    value, result = given.loss({}), given.call(grad, given.point)
    if fault := structure.tree_fault(given, result):
        return Report("fail", (), "none", (fault,))
    results = structure.by_path(result)
    with given.settings():
        faults = [
            structure.leaf_fault(p, results[path])
            for p, path in zip(given.given, given.paths, strict=True)
        ]
    if not math.isfinite(value):
        leaves = [
            Leaf(path, "fail" if f else "inconclusive", f or f"the loss is {value}")
            for path, f in zip(given.paths, faults, strict=True)
        ]
        return Report(_overall(leaves), tuple(leaves), "none", ())

    problem, obstacle = precision.widest(given, np.random.default_rng(seed))
    gradient, lost = _widest_gradient(given, problem, grad, faults)
    eps = _input_eps(given, problem)
    leaves = _judge_all(problem, gradient, eps, faults, seed)
    if any(leaf.cause == KINK for leaf in leaves):
        share = 1e-3 if problem.eps == EPS64 else 3e-2
        beside = problem.moved_to(_nudged(problem.point, share, np.random.default_rng(seed)))
        leaves = _past_kinks(leaves, _judge_all(beside, gradient, eps, faults, seed))
    notes = [*_notes(given, problem, obstacle, leaves), *lost]
    return Report(_overall(leaves), tuple(leaves), precision.name_of(problem.eps), tuple(notes))


def _overall(leaves: list[Leaf]) -> Verdict:
    verdicts = {leaf.verdict for leaf in leaves}
    return (
        "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"
    )


def _input_eps(given: Problem, problem: Problem) -> float:
    """The precision that the user's numbers have, or that the loss cuts them to."""
    own = max(float(jnp.finfo(np.asarray(leaf).dtype).eps) for leaf in given.given)
    return max(min(own, EPS32), problem.eps)


def _widest_gradient(
    given: Problem, problem: Problem, grad: Callable, faults: list[str]
) -> tuple[Gradient, list[str]]:
    """The user's gradient as vectors, in float64 if it runs there: we judge its formula.

    Also notes where its own precision loses much of that answer.
    """

    def in_precision(of: Problem) -> Gradient:
        def gradient(point: Point, jitter: Callable | None = None) -> Point:
            leaves = structure.by_path(of.call(grad, point, jitter))
            usable = zip(of.paths, point, faults, strict=True)
            return [0 * p if fault else as_slopes(leaves[path]) for path, p, fault in usable]

        return gradient

    narrow, wide = in_precision(given), in_precision(problem)
    if problem is given:
        return narrow, []
    try:
        exact = wide(given.point)
    except Exception:  # the user's code may refuse float64 in any way it likes
        return narrow, []
    if not all(np.isfinite(leaf).all() for leaf in exact):
        return narrow, []
    pairs = zip(given.paths, narrow(given.point), exact, strict=True)
    least = 1e-9 * max(map(size_of, exact))
    lost = [
        path for path, a, b in pairs if size_of(b) > least and size_of(a - b) > 0.1 * size_of(b)
    ]
    note = f"In the parameters' own precision, rounding changes {', '.join(lost)} by over a tenth."
    return wide, [note] if lost else []


def _judge_all(
    problem: Problem, gradient: Gradient, eps: float, faults: list[str], seed: int
) -> list[Leaf]:
    rng, point = np.random.default_rng(seed), problem.point
    claimed = gradient(point)
    allowed = np.array(precision.rounding_allowance(gradient, point, claimed, eps, seed))
    try:
        autodiff: Any = problem.autodiff(point)
    except Exception:  # a NumPy loss, a while loop, a callback: the differences must do alone
        autodiff = [np.full(1, np.nan)] * len(point)
    else:
        allowed += precision.rounding_allowance(problem.autodiff, point, autodiff, eps, seed)
    noise = loss_noise(problem, rng)
    nearby = max(
        np.nan_to_num([size_of(leaf) for leaf in gradient(_nudged(point, 0.1, rng))], posinf=0)
    )
    overrides = problem.inspection.overrides if problem.inspection else frozenset(["untraced code"])
    data = [leaf for leaf in jax.tree.leaves(problem.args) if is_array(leaf) and leaf.ndim]
    batch_sizes = frozenset(len(leaf) for leaf in data if len(leaf) > 1)

    leaves = []
    for i, (path, fault) in enumerate(zip(problem.paths, faults, strict=True)):
        if fault:
            leaves.append(Leaf(path, "fail", fault))
            continue
        second = autodiff[i] if np.isfinite(autodiff[i]).all() else None
        suspects = [claimed[i]] if second is None else [claimed[i], second]
        tolerance = allowed[i] + precision.relative_floor(eps) * size_of(suspects[-1])
        differences = Differences(problem, i, noise, good_enough=tolerance / probes.SAFETY)
        probed = probes.probe_leaf(differences, suspects, tolerance, rng)
        shape = np.shape(problem.given[i]) + (2,) * np.iscomplexobj(problem.given[i])
        seen = Evidence(
            path,
            shape,
            claimed[i],
            second,
            tolerance,
            nearby,
            overrides,
            differences,
            probed,
            batch_sizes,
        )
        leaves.append(judge(seen, rng))
    return leaves


def _nudged(point: Point, share: float, rng: np.random.Generator) -> Point:
    """Each entry moved by up to this share of itself, or of its leaf's scale if it is zero."""
    sizes = (np.where(p == 0, scale_of(p), p) * rng.uniform(0.5, 1, p.shape) for p in point)
    moves = (share * size * probes.random_signs(rng, size.size) for size in sizes)
    return list(map(np.add, point, moves))


def _past_kinks(here: list[Leaf], nearby: list[Leaf]) -> list[Leaf]:
    """A kink hides nothing from a check made just beside it.

    A formula that is right there, and takes autodiff's side at the kink itself, is as right as it
    can be: dead ReLU units do this. But if the whole point is a kink, there is no gradient to
    check.
    """
    something_shown = any(leaf.verdict == "pass" and leaf.resolution > 0 for leaf in here)

    def settled(leaf: Leaf, near: Leaf) -> Leaf:
        if leaf.cause != KINK or near.verdict == "inconclusive":
            return leaf
        if near.verdict == "fail":
            return near._replace(agreement=f"{near.agreement} This was found just beside a kink.")
        if something_shown and not leaf.relative_error > leaf.resolution:
            return near._replace(cause=KINK)
        return leaf._replace(agreement="Just beside the kink, the gradient is right.")

    return list(map(settled, here, nearby))


def _notes(given: Problem, problem: Problem, obstacle: str, leaves: list[Leaf]) -> list[str]:
    name = precision.name_of(problem.eps)
    why = f", with their noise measured, because of the loss: {obstacle}" if obstacle else ""
    notes = [f"The differences were taken in {name}{why}."]
    passed = [leaf for leaf in leaves if leaf.verdict == "pass"]
    skipped = [path for path in structure.by_path(given.params) if path not in given.paths]
    for paths, remark in (
        (skipped, "Passed over, having no derivative"),
        ([x.path for x in passed if x.cause == KINK], "On a kink, so checked just beside it"),
        (
            [x.path for x in passed if math.isnan(x.resolution)],
            "Rightly zero at this point, where a wrong factor or sign would not show",
        ),
    ):
        notes += [f"{remark}: {', '.join(paths)}."] if paths else []
    for agreement in dict.fromkeys(x.agreement for x in passed if "all agree" not in x.agreement):
        paths = [x.path for x in passed if x.agreement == agreement]
        notes.append(f"{', '.join(paths)}: {agreement}")
    return notes
