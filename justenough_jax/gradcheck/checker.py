"""Check a loss and a gradient, in whatever form the user has them."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from justenough_jax.gradcheck import engine, functions, progress, pytorch, structure
from justenough_jax.gradcheck.findings import Report
from justenough_jax.gradcheck.inputs import Inputs
from justenough_jax.gradcheck.program import Program, as_number
from justenough_jax.gradcheck.references import BUDGET, Options


def check(
    loss: Callable,
    grad: Callable,
    params: Any,
    *args: Any,
    seed: int = 0,
    rtol: float = 0,
    has_aux: bool = False,
    budget: float = BUDGET,
) -> Report:
    """Is `grad(params, *args)` the gradient of `loss(params, *args)` with respect to `params`?

    `params` is any pytree, and the functions may be written in JAX, NumPy or PyTorch. What rounding
    can excuse is measured, and `rtol` excuses that share of each leaf's norm as well. With
    `has_aux`, the loss returns a pair. `seed` picks the random directions. A check that would
    compute more numbers than `budget` takes fewer of them.
    """
    if pytorch.holds_tensors(params):
        loss = pytorch.on_arrays(loss, (params, *args))
        grad = pytorch.on_arrays(grad, (params, *args), is_gradient=True)
        params, args = pytorch.as_numpy((params, args))

    def loss_on(inputs: Inputs) -> Program:
        def flat(*arrays: list) -> Any:
            return _part(loss(*inputs.rebuilt(*arrays)), 0 if has_aux else None)

        return Program(inputs, flat, isinstance(loss, jax.stages.Wrapped))

    def grad_on(inputs: Inputs, place: int | None) -> Program:
        def flat(*arrays: list) -> list:
            gradient = _part(grad(*inputs.rebuilt(*arrays)), place)
            return [structure.leaf_at(gradient, keys) for keys in inputs.keys]

        return Program(inputs, flat, isinstance(grad, jax.stages.Wrapped))

    with progress.reporting() as say, np.errstate(all="ignore"):  # a step may leave the domain
        options = Options.checked(seed, rtol, budget, say)
        params = structure.with_float_lists(params)
        program = loss_on(Inputs(params, args))
        as_number(program.first_call)
        with program.settings():  # on the user's own leaves, to see which it differentiates
            result = grad(*_copied((params, *args)))
        place = structure.gradient_within(result, params, has_aux)
        claimed = _part(result, place)
        params = structure.with_claimed_floats(params, claimed)
        inputs = Inputs(params, args, structure.held_leaves(params, claimed))
        if inputs.paths != program.inputs.paths:
            program = loss_on(inputs)
        inputs = program.inputs
        if fault := structure.tree_fault(inputs, claimed):
            return Report("fail", (), "none", (fault,))
        return _with_rules(program, grad_on(inputs, place), options)


def assert_correct(loss: Callable, grad: Callable, params: Any, *args: Any, **options: Any) -> None:
    """`check` for a test: anything but a pass raises `AssertionError`, with the report."""
    __tracebackhide__ = True
    check(loss, grad, params, *args, **options).require()


def _with_rules(loss: Program, grad: Program, options: Options) -> Report:
    """Where autodiff is in doubt, check each custom rule alone. If all pass, it can be trusted."""
    report = engine.examine(loss, grad, options)
    if not any(leaf.doubts_autodiff for leaf in report.leaves):
        return report
    rules = functions.check_rules(loss, 1, options)
    if report.verdict == "inconclusive" and rules and all(x.verdict == "pass" for x in rules):
        report = engine.examine(loss, grad, options._replace(rules_cleared=True))
    return report._replace(rules=rules)


def _part(result: Any, place: int | None) -> Any:
    return result if place is None else result[place]


def _copied(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, tree)
