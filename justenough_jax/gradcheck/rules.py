"""Find each custom rule in a program, and the inputs that it really gets, to check it alone.

The program is run with a recorder before each rule. So a rule inside `jit`, a loop or a branch is
seen just as it was called, and one under `vmap` is seen with its whole batch.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero
from jax.extend import core

from justenough_jax.gradcheck import inspection, interpreter
from justenough_jax.gradcheck.findings import Report, Rule
from justenough_jax.gradcheck.inputs import is_float
from justenough_jax.gradcheck.program import Program

MOST_CALLS = 64  # of one rule, spread evenly over a loop

Calls = dict[core.JaxprEqn, list[list]]
Check = Callable[[Callable, tuple, list[int]], Report]  # of a function, its inputs and argnums


def check_each(program: Program, check: Check) -> list[Rule]:
    """A finding for each rule through which a derivative passes."""
    if not program.traced or not program.inspection or not program.inspection.overrides:
        return []
    point = program.inputs.point
    with program.settings():
        inputs = jax.tree.leaves(program.arrays(point))
        checked = _check_within(program.traced[0], [inputs], range(len(point)), check)
    # A library's rule may cut a derivative on purpose, so the user's own are blamed first.
    own = [rule for rule in checked if rule.verdict == "fail" and "site-packages" not in rule.file]
    return [
        rule._replace(verdict="inconclusive")
        if own and rule.verdict == "fail" and rule not in own
        else rule
        for rule in checked
    ]


def _check_within(jaxpr: Any, runs: list[list], free: Sequence[int], check: Check) -> list[Rule]:
    """`runs` holds the inputs of each call. The program is differentiated in the `free` ones."""
    try:
        moved = _differentiated(jaxpr, runs[0], free)
    except Exception:  # the inside of a rule need not have a derivative
        return []
    checked = []
    for equation, calls in _recorded(jaxpr, runs, moved).items():
        rule, inner = _check_alone(equation, calls, sorted(moved[equation]), check), []
        if rule.verdict != "pass":  # it may only be passing on the fault of one inside it
            body = interpreter.body_of(equation)
            inner = _check_within(body, calls, sorted(moved[equation]), check)
        guilty = [each for each in inner if each.verdict == "fail"]
        excused = rule._replace(verdict="inconclusive", cause="it calls a rule that is wrong")
        checked += [excused if guilty else rule, *guilty]
    return checked


def _check_alone(
    equation: core.JaxprEqn, calls: list[list], moved: list[int], check: Check
) -> Rule:
    name, file, line = _place(inspection.users_rule(equation))
    derivative = equation.params.get("bwd") or equation.params["jvp_jaxpr_fun"]
    rule = partial(Rule, name, file, line, derivative.debug_info.func_src_info)
    stacked = tuple(jax.numpy.stack(each) for each in zip(*calls, strict=True))
    closed_over = equation.params["num_consts"]

    def each_call(*inputs: Any) -> list:
        return jax.lax.map(partial(interpreter.apply, equation), inputs)

    try:
        report = check(each_call, stacked, moved)
    except Exception as error:  # a library's rule may refuse to be taken out of its place
        return rule("inconclusive", f"alone, it raises {type(error).__name__}")
    leaf = next((x for x in report.leaves if x.verdict == report.verdict != "pass"), None)
    if leaf is None:
        return rule(report.verdict, "" if report else report.notes[0])
    path = re.sub(r"args\[(\d+)\]", lambda at: f"input {int(at[1]) - closed_over}", leaf.path)
    verdict = "inconclusive" if leaf.cause.startswith("it raises") else report.verdict
    return rule(verdict, f"in {path}, {leaf.cause}")


def _place(source: str) -> tuple[str, str, int]:
    match = re.fullmatch(r"(.*?) at (.*):(\d+)", source)
    return (match[1], match[2], int(match[3])) if match else (source, "", 0)


def _differentiated(jaxpr: Any, inputs: list, free: Sequence[int]) -> dict[core.JaxprEqn, set[int]]:
    """Which inputs of each rule carry a tangent, as a mask, say, does not. Nothing is run."""
    moved: dict[core.JaxprEqn, set[int]] = {}

    def spy(equation: core.JaxprEqn, inputs: list) -> list:
        def rule(primals: tuple, tangents: tuple) -> tuple:
            carry = (i for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero))
            moved.setdefault(equation, set()).update(i for i in carry if is_float(primals[i]))
            return primals, tangents

        identity = jax.custom_jvp(lambda *inputs: inputs)
        identity.defjvp(rule, symbolic_zeros=True)
        return list(identity(*inputs))

    def outputs(*values: Any) -> list:
        given = dict(zip(free, values, strict=True))
        return _watched(spy, jaxpr, *(given.get(i, each) for i, each in enumerate(inputs)))

    jax.eval_shape(lambda *values: jax.jvp(outputs, values, values), *(inputs[i] for i in free))
    return moved


def _recorded(jaxpr: Any, runs: list[list], wanted: Container[core.JaxprEqn]) -> Calls:
    calls: Calls = defaultdict(list)
    counts: dict[core.JaxprEqn, int] = defaultdict(int)
    strides: dict[core.JaxprEqn, int] = defaultdict(lambda: 1)

    def record(equation: core.JaxprEqn, *inputs: Any) -> None:
        if counts[equation] % strides[equation] == 0:
            calls[equation].append(list(inputs))
        counts[equation] += 1
        if len(calls[equation]) > MOST_CALLS:
            calls[equation], strides[equation] = calls[equation][::2], 2 * strides[equation]

    def recorder(equation: core.JaxprEqn, inputs: list) -> list:
        if equation in wanted:
            jax.debug.callback(partial(record, equation), *inputs, ordered=True)
        return inputs

    recording = jax.jit(partial(_watched, recorder, jaxpr))
    for inputs in runs:
        recording(*inputs)
    jax.effects_barrier()
    return calls


def _watched(watcher: Callable[[core.JaxprEqn, list], list], jaxpr: Any, *inputs: Any) -> list:
    """The program's outputs, with each custom rule's inputs passed through the watcher."""

    def step(equation: core.JaxprEqn, inputs: list) -> Sequence:
        name, body = equation.primitive.name, partial(_watched, watcher)
        if inspection.users_rule(equation):
            return interpreter.apply(equation, watcher(equation, inputs))
        if name in interpreter.CALLS - interpreter.RULES:
            return body(interpreter.body_of(equation), *inputs)
        is_flow = name in ("scan", "while", "cond")
        bodies = interpreter.with_bodies(equation, body, lambda dtype: dtype) if is_flow else {}
        return interpreter.apply(equation, inputs, **bodies)

    return interpreter.run(jaxpr, inputs, step)
