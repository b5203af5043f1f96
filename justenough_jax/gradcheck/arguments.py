"""What a call can be differentiated in: its arguments, and a model's own parameters."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from justenough_jax._support import checks, jaxprs
from justenough_jax._support.errors import InputError
from justenough_jax.gradcheck import calculus, pytorch, structure
from justenough_jax.gradcheck.calculus import Function
from justenough_jax.gradcheck.inputs import is_array


class Call(NamedTuple):
    """`f(*args, **kwargs)` as a pytree, whose paths name the leaves in a report."""

    f: Any
    args: tuple
    kwargs: dict


class Bound(NamedTuple):
    """A method, or a partial function, as a pytree of what it holds."""

    func: Any
    args: tuple
    keywords: dict

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.func(*self.args, *args, **self.keywords | kwargs)


def flattened(
    f: Callable, args: tuple, kwargs: dict, argnums: int | Sequence[int] | None
) -> tuple[Function, list[str], list[str]]:
    """The function of its free leaves, their names, and the names of the numbers that are held."""
    count, takes_model = len(args), argnums is None
    if argnums is None:
        argnums = [i for i in range(count) if i not in getattr(f, "nondiff_argnums", ())]
    asked = {
        checks.whole_number("argnums", i, -count, count - 1) % count for i in np.ravel(argnums)
    }
    call = pytorch.with_open_modules(Call(_opened(f), structure.with_float_lists(args), kwargs))
    with_paths, tree = jax.tree.flatten_with_path(call)
    leaves = [leaf for _, leaf in with_paths]
    names = [jax.tree_util.keystr(keys)[1:] for keys, _ in with_paths]
    roles = _roles(call)

    def is_asked(keys: tuple, leaf: Any) -> bool:
        if keys[0].name == "f":  # whose Python numbers are settings, as Equinox has it
            return takes_model and not isinstance(leaf, float | complex)
        return keys[0].name == "args" and keys[1].idx in asked

    numbers = [i for i, x in enumerate(leaves) if calculus.has_derivative(x)]
    floats = [i for i in numbers if is_asked(*with_paths[i]) and roles[i] != "state"]
    if not floats:
        raise InputError("The arguments hold no floating-point numbers to differentiate.")
    if tensors := [i for i in floats if pytorch.is_tensor(leaves[i])]:
        # A module's parameters ask for gradients by default, which says nothing of the others.
        some_ask = any(leaves[i].requires_grad and roles[i] != "parameter" for i in tensors)
        choices = [[i for i in tensors if leaves[i].requires_grad or not some_ask]]
    else:  # a Python number may be a setting that the function cannot have traced
        choices = [floats, [i for i in floats if is_array(leaves[i])] or floats]

    def of(free: list[int]) -> Function:
        arrays = (i for i, x in enumerate(leaves) if is_array(x) or pytorch.is_tensor(x))
        held = [i for i in arrays if i not in free]

        def called(*arrays: list) -> Any:
            given = dict(zip(free + held, [*arrays[0], *arrays[1]], strict=True))
            f, args, kwargs = jax.tree.unflatten(tree, [given.get(*x) for x in enumerate(leaves)])
            return f(*args, **kwargs)

        start = [leaves[i] if tensors else jnp.asarray(leaves[i]) for i in free]
        return Function(called, start, [leaves[i] for i in held])

    free = next((x for x in choices[:-1] if of(x).program().traced), choices[-1])
    numbers += [i for i, x in enumerate(leaves) if type(x) is int and names[i].startswith("args")]
    return of(free), [names[i] for i in free], [names[i] for i in sorted(numbers) if i not in free]


def notes(function: Function, held: list[str]) -> list[str]:
    """What a pass says nothing of."""
    said = [f"Held fixed: {', '.join(held)}."] if held else []
    if shapes := _closed_over(function):
        listed = ", ".join(map(str, shapes[: structure.MOST_LISTED]))
        said.append(
            f"Not checked: the arrays that the function closes over, {len(shapes)} in all, of "
            f"shapes {listed}. If they are a model's, give the model as an argument."
        )
    return said


def _opened(f: Any) -> Any:
    """A `functools.partial`'s keywords are settings, like the call's. A JAX Partial's are not."""
    if isinstance(f, type):
        return getattr(f, "apply", f)  # of a torch.autograd.Function
    if inspect.ismethod(f) and not jax.tree_util.all_leaves(
        [pytorch.with_open_modules(f.__self__)]
    ):
        return Bound(f.__func__, (f.__self__,), {})
    if isinstance(f, jax.tree_util.Partial):
        return Bound(_opened(f.func), f.args, f.keywords)
    if type(f) is functools.partial:
        func = functools.partial(f.func, **f.keywords) if f.keywords else _opened(f.func)
        return Bound(func, f.args, {})
    return f


def _roles(call: Call) -> list[str]:
    """For each leaf: a PyTorch module's "parameter", a model's "state", or else ""."""
    roles = []
    for node in jax.tree.leaves(
        call, lambda x: structure.is_state(x) or type(x) is pytorch.OpenModule
    ):
        leaves = jax.tree.leaves(node)
        if type(node) is pytorch.OpenModule:
            roles += ["parameter" if x.requires_grad else "state" for x in leaves]
        else:
            roles += ["state" if structure.is_state(node) else ""] * len(leaves)
    return roles


def _closed_over(function: Function) -> list[tuple[int, ...]]:
    """The shapes of the arrays of floats that it uses, and was not given."""
    if function.is_pytorch:
        return pytorch.closed_over(function.call, function.free, function.held)
    if not (traced := function.program().traced):
        return []
    inner = (x for equation, _ in jaxprs.walk(traced[0].jaxpr) for x in equation.params.values())
    closed = [traced[0], *(x for x in inner if isinstance(x, core.ClosedJaxpr))]
    arrays = {id(x): x for each in closed for x in each.consts}.values()
    return [
        x.shape for x in arrays if np.ndim(x) and x.size and jnp.issubdtype(x.dtype, jnp.inexact)
    ]
