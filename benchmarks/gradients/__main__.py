"""Score the checkers, and print their tables in Markdown. It exits with 1 on a wrong verdict."""

import argparse
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads

from benchmarks.__main__ import table
from benchmarks.gradients import libraries
from benchmarks.gradients.operations import OPERATIONS
from justenough_jax import gradcheck

OWN_RULES = tuple(f"{name}," for name in OPERATIONS if not name.startswith("pytorch"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gradients", description=__doc__)
    parser.add_argument("names", nargs="*", help="operations, libraries, or any one's own name")
    parser.add_argument("--seeds", type=int, default=3, help="for the operations")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-peers", action="store_true")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")

    def wanted(group: str, name: str) -> bool:
        return not asked.names or bool({group, name} & set(asked.names))

    checkers: dict[str, Callable] = {"`check_function`": ours}
    if not asked.no_peers:
        checkers |= {"`check_grads`": by_jax, "`torch.autograd.gradcheck`": by_torch}
    seeds = range(asked.first_seed, asked.first_seed + asked.seeds)
    planted = [
        (f"{name}, {bug or 'right'}", *each.problem(bug, seed), each.order, bool(bug))
        for name, each in OPERATIONS.items()
        if wanted("operations", name)
        for bug in ("", *each.bugs)
        for seed in seeds
    ]
    others = [
        (name, function, args, 2, libraries.is_really_wrong(name, args[0]))
        for name, function, args in libraries.cases(asked.first_seed)
        if wanted("libraries", name)
    ]
    checkers_of_others = dict(list(checkers.items())[:2])
    return int(score(planted, checkers) + score(others, checkers_of_others) > 0)


def score(cases: list[tuple], checkers: dict[str, Callable]) -> int:
    """Print a table, and give the number of our verdicts that were wrong."""
    tallies: dict[str, Counter] = {name: Counter() for name in checkers}
    for title, function, args, order, has_bug in cases:
        for name, checker in checkers.items():
            jax.clear_caches()  # each pays for its own compiling, as in a test run
            start = time.perf_counter()
            found = checker(function, args, order, title.startswith("pytorch"))
            tallies[name]["milliseconds"] += round(1000 * (time.perf_counter() - start))
            verdict = getattr(found, "verdict", found)
            tallies[name][verdict, has_bug] += 1
            if checker is ours:
                is_due = has_bug and title.startswith(OWN_RULES)
                is_named = [rule.name for rule in found.guilty] == ["rule"] * is_due
                tallies[name].update(due=is_due, named=is_due and is_named)
                if verdict != ("fail" if has_bug else "pass") or not is_named:
                    print(f"{title}\n{found}\n", file=sys.stderr)
    rows = [
        [
            name,
            f"{n['fail', True]} / {n['inconclusive', True]} / {n['pass', True]}",
            f"{n['pass', False]} / {n['inconclusive', False]} / {n['fail', False]}",
            f"{n['named']} of {n['due']}" if n["due"] else "–",
            str(n["cannot", True] + n["cannot", False]),
            f"{n['milliseconds'] / 1000:.0f} s",
        ]
        for name, n in tallies.items()
    ]
    outcomes = "bugs: failed / in doubt / passed", "right code: passed / in doubt / failed"
    if cases:
        table(["checker", *outcomes, "guilty rule named", "cannot take", "time"], rows)
    own = tallies["`check_function`"]
    return own["pass", True] + own["fail", False] + own["due"] - own["named"]


def ours(function: Callable, args: list, order: int, is_torch: bool) -> gradcheck.Report:
    if is_torch:
        import torch

        args = list(map(torch.tensor, args))
    return gradcheck.check_function(function, *args, order=order)


def by_jax(function: Callable, args: list, order: int, is_torch: bool) -> str:
    """With its default tolerances, in the inputs' own type, in each mode that there is."""
    if is_torch:
        return "cannot"
    of_floats, floats = _on_floats(function, args)
    for modes in (["fwd", "rev"], ["rev"], ["fwd"]):
        try:
            check_grads(of_floats, floats, order, modes)
        except AssertionError:
            return "fail"
        except (TypeError, ValueError, NotImplementedError):
            continue
        return "pass"
    return "cannot"


def by_torch(function: Callable, args: list, order: int, is_torch: bool) -> str:
    """In float64, as its manual asks. A JAX function is wrapped with its own backward rule."""
    import torch

    wide = [np.asarray(x, np.complex128 if np.iscomplexobj(x) else np.float64) for x in args]
    tensors = [torch.tensor(x, requires_grad=True) for x in wide]
    if is_torch:
        has_jvp = "jvp" in vars(function.__self__)  # type: ignore[attr-defined]
        found = torch.autograd.gradcheck(
            function, tensors, check_forward_ad=has_jvp, raise_exception=False
        )
        return "pass" if found else "fail"
    if order > 1:
        return "cannot"
    flat = jax.jit(
        lambda *x: jnp.concatenate([y.ravel() for y in _on_floats(function, args)[0](*x)])
    )
    pull_back = jax.jit(lambda g, *x: jax.vjp(flat, *x)[1](g))

    class Wrapped(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Any) -> Any:
            context.inputs = [x.numpy(force=True).copy() for x in inputs]
            return torch.tensor(np.array(flat(*context.inputs)))

        @staticmethod
        def backward(context: Any, g: Any) -> Any:
            slopes = pull_back(g.numpy(force=True).conj(), *context.inputs)
            return tuple(torch.tensor(np.conj(np.asarray(each))) for each in slopes)

    try:
        with jax.enable_x64(True):
            found = torch.autograd.gradcheck(Wrapped.apply, tensors, raise_exception=False)
    except (NotImplementedError, jax.errors.JaxRuntimeError):
        return "cannot"
    return "pass" if found else "fail"


def _on_floats(function: Callable, args: list) -> tuple[Callable, tuple]:
    """The peers take and give only floats. Any integer arguments come last."""
    floats = tuple(jnp.asarray(x) for x in args if x.dtype.kind != "i")

    def of_floats(*inputs: Any) -> list:
        outputs = jax.tree.leaves(function(*map(jnp.asarray, inputs), *args[len(floats) :]))
        return [y for y in outputs if jnp.issubdtype(y.dtype, jnp.inexact)]

    return of_floats, floats


if __name__ == "__main__":
    raise SystemExit(main())
