"""Before comparing numbers: does the gradient have the parameters' leaves, shapes and types?

Leaves are matched by name, whatever holds them: a list will do for a tuple or an array, and an NNX
`State` for its module.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax.gradcheck.inputs import Inputs, is_array, is_float, path_name

MOST_LISTED = 6
_ABSENT = object()


def leaf_at(gradient: Any, keys: tuple) -> Any:
    """What stands at a parameter's path."""
    for key in keys:
        if gradient is None or gradient is _ABSENT:
            break
        gradient = _children(gradient).get(_name(key), _ABSENT)
    return gradient


def gradient_within(result: Any, params: Any, has_aux: bool) -> int | None:
    """The gradient's place in a pair, as `value_and_grad` and `has_aux` give. None if it is all."""
    leaves = [each for each in jax.tree_util.tree_leaves_with_path(params) if is_float(each[1])]

    def fitting(gradient: Any) -> tuple[bool, int]:
        candidates = [leaf_at(gradient, keys) for keys, _ in leaves]
        shapes = [
            _shape(each) == np.shape(leaf)
            for each, (_, leaf) in zip(candidates, leaves, strict=True)
        ]
        return not _extra(params, gradient), sum(shapes)

    if type(result) is not tuple or len(result) != 2:
        return None
    places = [None, 0, 1] if has_aux else [None, 1]
    return max(places, key=lambda place: fitting(result if place is None else result[place])[::-1])


def held_leaves(params: Any, gradient: Any) -> set[str]:
    """Floats that a framework does not differentiate: Equinox's Python numbers, and NNX's state."""
    held, with_paths = set(), jax.tree_util.tree_leaves_with_path
    for keys, node in with_paths(params, is_leaf=is_state):
        own = leaf_at(gradient, keys)
        if (is_state(node) and own is _ABSENT) or (isinstance(node, float) and own is None):
            held |= {path_name(keys + inner) for inner, _ in with_paths(node)}
    return held


def is_state(node: Any) -> bool:
    """Whether this is an NNX variable that is no parameter, such as a running mean."""
    nnx = sys.modules.get("flax.nnx")
    return bool(nnx and isinstance(node, nnx.Variable) and not isinstance(node, nnx.Param))


def with_float_lists(tree: Any) -> Any:
    """A list such as [1.5, 2] is a vector, and its 2 is a float like any other."""

    def is_vector(node: Any) -> bool:
        return (
            type(node) is list and _shape(node) is not None and _number_types(node) == {int, float}
        )

    return jax.tree.map(
        lambda x: jax.tree.map(float, x) if is_vector(x) else x, tree, is_leaf=is_vector
    )


def with_claimed_floats(params: Any, gradient: Any) -> Any:
    """Any other whole number is a float if the gradient gives it a derivative other than 0."""

    def leaf(keys: tuple, x: Any) -> Any:
        is_whole = type(x) is int or (is_array(x) and jnp.issubdtype(x.dtype, jnp.integer))
        is_claimed = is_whole and is_float(own := leaf_at(gradient, keys)) and np.any(own)
        return x * 1.0 if is_claimed else x

    return jax.tree.map_with_path(leaf, params)


def _number_types(node: list) -> set[type]:
    return {float if isinstance(x, float) else type(x) for x in jax.tree.leaves(node)}


def tree_fault(inputs: Inputs, gradient: Any) -> str:
    """How the tree differs, or "". Where a parameter has no derivative, anything may stand."""
    paths = zip(inputs.paths, inputs.keys, strict=True)
    parts = {
        "has no leaf at": [path for path, keys in paths if leaf_at(gradient, keys) is _ABSENT],
        "has an extra leaf at": _extra(inputs.params, gradient),
    }
    listed = [
        f"{words} {', '.join(paths[:MOST_LISTED])}" for words, paths in parts.items() if paths
    ]
    return f"The gradient's tree {' and '.join(listed)}." if listed else ""


def leaf_fault(parameter: Any, gradient: Any) -> str:
    """What makes this leaf unusable, or "". None is zero, and a wider float does no harm."""
    if gradient is None:
        return ""
    shape, given = np.shape(parameter), _shape(gradient)
    if given != shape:
        hint = ": transposed" if given == shape[::-1] else ""
        return f"wrong shape, {given} for a parameter of {shape}{hint}"
    gradient, dtype = np.asarray(gradient), jnp.result_type(parameter)
    if (
        not is_float(gradient)
        or np.iscomplexobj(gradient) != np.iscomplexobj(parameter)
        or jnp.finfo(gradient.dtype).eps > jnp.finfo(dtype).eps
    ):
        return f"wrong dtype, {gradient.dtype} for a parameter of {dtype}"
    bad = np.argwhere(~np.isfinite(np.atleast_1d(gradient)))
    if len(bad):
        return (
            f"NaN or infinite in {len(bad):,} of {gradient.size:,} entries, first at "
            f"{bad[0].tolist()}"
        )
    return ""


def _shape(node: Any) -> tuple[int, ...] | None:
    """The shape of an array, a number or a list of numbers. Anything else has none."""
    if isinstance(node, list | tuple):
        inner = set(map(_shape, node))
        return (len(node), *inner.pop()) if len(inner) == 1 and None not in inner else None  # type: ignore[misc]
    return np.shape(node) if is_array(node) or isinstance(node, int | float | complex) else None


def _extra(params: Any, gradient: Any, path: str = "") -> list[str]:
    if jax.tree_util.all_leaves([params]):
        return []
    own, extra = _children(params), []
    for name, child in _children(gradient).items():
        if name in own:
            extra += _extra(own[name], child, f"{path}[{name!r}]")
        elif jax.tree.leaves(child):
            extra.append(f"{path}[{name!r}]")
    return extra


def _children(node: Any) -> dict[Any, Any]:
    if is_array(node):
        return dict(enumerate(node)) if node.ndim else {}
    pairs = jax.tree_util.tree_leaves_with_path(node, is_leaf=lambda child: child is not node)
    return {_name(keys[0]): child for keys, child in pairs if keys}


def _name(key: Any) -> Any:
    """A key's name or number. NNX spells a list's numbers as text in some places."""
    name = jax.tree_util.keystr((key,), simple=True)
    return int(name) if name.isdecimal() else name
