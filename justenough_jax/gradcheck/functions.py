"""Check the derivatives that autodiff gives a function with any inputs and outputs."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.gradcheck import arguments, calculus, engine, progress, rules
from justenough_jax.gradcheck.calculus import Function
from justenough_jax.gradcheck.findings import Leaf, Report, Rule, merged
from justenough_jax.gradcheck.program import Program
from justenough_jax.gradcheck.references import BUDGET, Options

HIGHEST_ORDER = 3
MODES = {"rev": "reverse", "reverse": "reverse", "fwd": "forward", "forward": "forward"}
# How JAX and PyTorch say that a function lacks a mode, where it is not a NotImplementedError.
_NO_SUCH_MODE = re.compile(
    "can't apply forward-mode|Reverse-mode differentiation does not work|do not support JVP"
)


def check_function(
    f: Callable,
    /,
    *args: Any,
    order: int = 1,
    argnums: int | Sequence[int] | None = None,
    modes: Sequence[str] | None = None,
    seed: int = 0,
    rtol: float = 0,
    budget: float = BUDGET,
    **kwargs: Any,
) -> Report:
    """Are the derivatives of `f(*args, **kwargs)` right, up to this order, in JAX or PyTorch?

    It is differentiated in every float of `args` and, if it is a model, in its own parameters; or
    else only in the arguments in `argnums`. By default each mode that it has is checked. Those
    named in `modes`, "reverse" or "forward", it must have. The other options are those of `check`.
    """
    order = checks.whole_number("The order", order, 1, HIGHEST_ORDER)
    named = [modes] if isinstance(modes, str) else modes or ()
    required = list(dict.fromkeys(checks.choice("mode", mode, MODES) for mode in named))
    with progress.reporting() as say:
        options = Options.checked(seed, rtol, budget, say)
        function, names, held = arguments.flattened(f, args, kwargs, argnums)
        report = _check(function, names, order, required, options)
        report = report._replace(notes=(*report.notes, *arguments.notes(function, held)))
        if report or function.is_pytorch:
            return report
        is_first_wrong = any(x.verdict != "pass" and " over " not in x.path for x in report.leaves)
        program = function.program()
        return report._replace(rules=check_rules(program, 1 if is_first_wrong else order, options))


def assert_function_correct(f: Callable, /, *args: Any, **options: Any) -> None:
    """`check_function` for a test: anything but a pass raises `AssertionError`, with the report."""
    __tracebackhide__ = True
    check_function(f, *args, **options).require()


def check_rules(program: Program, order: int, options: Options) -> tuple[Rule, ...]:
    """Each custom rule that the program holds, checked alone."""

    def alone(rule: Callable, inputs: tuple, argnums: list[int]) -> Report:
        function, names, _ = arguments.flattened(rule, inputs, {}, argnums)
        quiet = options._replace(say=lambda task: options.say(f"a custom rule alone, {task}"))
        return _check(function, names, order, [], quiet)

    return tuple(dict.fromkeys(rules.check_each(program, alone)))


def _check(
    f: Function, names: list[str], order: int, required: list[str], options: Options
) -> Report:
    program = f.program(names)
    with program.settings(), np.errstate(all="ignore"):
        if not program.first_call:
            raise InputError("The function gives no floating-point numbers to differentiate.")
        if obstacle := engine.obstacle_in(program, "function"):
            leaves = tuple(Leaf(name, "inconclusive", obstacle) for name in names)
            return Report("inconclusive", leaves, "none", ())
        return merged(list(_derivatives(f, "", names, order, required, options)))


def _derivatives(
    f: Function, taken: str, names: list[str], order: int, required: list[str], options: Options
) -> Iterator[Report]:
    """A report on each mode of f. If they pass, the same for each derivative in turn.

    `taken` names the derivatives that led to f, as in " over reverse".
    """
    rng, program = np.random.default_rng([options.seed, order]), f.program()
    (loss, curved), checks = calculus.as_losses(f, program, rng), {}
    for mode in required or ("reverse", "forward"):
        if f.is_pytorch and taken and mode == "forward":  # PyTorch cannot nest it
            continue
        pair = loss, calculus.reverse(loss)
        if mode == "forward":
            pair = calculus.in_coordinates(loss, rng, bool(program.traced))
        paths = [f"{name} ({mode}{taken})" for name in names]
        if (
            report := _one_mode(*pair, paths, bool(required), options._replace(subject=mode))
        ) is None:
            yield Report("pass", (), "none", (f"It has no {mode} mode{taken}.",))
        else:
            checks[mode] = report
    yield from checks.values()
    if not checks:
        yield Report("inconclusive", (), "none", (f"There is no derivative{taken} to check.",))
    if len(checks) == 2 and all(checks.values()) and not taken:
        yield Report("pass", (), "none", ("Forward and reverse mode are each other's transpose.",))
    if order == 1 or not all(checks.values()):
        return
    derivatives = {"reverse": calculus.reverse(curved), "forward": calculus.forward(curved, rng)}
    for mode in checks:
        if mode == "reverse" or not f.is_pytorch:
            deeper = f" over {mode}{taken}"
            yield from _derivatives(derivatives[mode], deeper, names, order - 1, required, options)


def _one_mode(
    loss: Function, gradient: Function, paths: list[str], is_required: bool, options: Options
) -> Report | None:
    """None if there is no such mode."""
    grad = gradient.program(paths, is_gradient=True)
    try:
        grad(grad.inputs.point)
    except Exception as error:  # a faulty rule may raise anything
        lacks = isinstance(error, NotImplementedError) or _NO_SUCH_MODE.search(str(error))
        if lacks and not is_required:
            return None
        reason = f"it raises {type(error).__name__}: " + str(error).partition("\n")[0]
        return Report("fail", tuple(Leaf(path, "fail", reason) for path in paths), "none", ())
    report = engine.examine(loss.program(paths), grad, options)
    if options.subject == "forward":  # its entries are coordinates, which would mean nothing
        return report._replace(leaves=tuple(x._replace(worst=None) for x in report.leaves))
    return report
