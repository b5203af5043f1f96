"""Save any tree, such as a network or training's whole state, and load it again exactly.

The file is safetensors, so opening it runs nothing. docs/model-files.md gives its format.
"""

from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from justenough_jax._support import checks, tensor_files
from justenough_jax._support.errors import InputError

T = TypeVar("T")

FORMAT = tensor_files.Format("tree", version=1)
_ARRAYS = jax.Array, np.ndarray, np.generic, jax.ShapeDtypeStruct


class Differs(InputError):
    """The file is sound, but holds another tree."""


def save(path: str | PathLike, tree: Any) -> None:
    """Write the `tree` to the `path`, whole or not at all.

    Its leaves may be arrays of any type, keys, Python's numbers, and text. A function is left out,
    as is whatever is static in a node: `load` takes those from the tree that it is shown.
    """
    if not checks.is_known(tree):
        raise InputError("A tree cannot be saved inside jit, vmap or grad.")
    leaves, arrays = {}, {}
    for name, leaf in _by_name(tree).items():
        leaves[name] = {"type": _type_of(name, leaf)}
        if isinstance(leaf, _ARRAYS):
            arrays[name] = _storable(leaf)
        elif not callable(leaf):  # as text, which holds NaN and integers of any size
            leaves[name]["value"] = str(leaf)
    tensor_files.write(Path(path), FORMAT, {"leaves": leaves}, arrays)


def load(path: str | PathLike, like: T) -> T:
    """The tree at the `path`, in the containers of the tree that it is `like`, and on its devices.

    That needs the same leaves, with the same shapes and types, and may be from `jax.eval_shape`.
    If one differs, or the file is damaged, an `InputError` names it.
    """
    content, arrays, _ = tensor_files.read(Path(path), FORMAT)
    stored, wanted = content["leaves"], _by_name(like)
    for name in wanted | stored:
        there = stored[name]["type"] if name in stored else "absent"
        here = _type_of(name, wanted[name]) if name in wanted else "absent"
        if there != here:
            raise Differs(f"{path} holds another tree: {name} is {there} there, and {here} here.")
    leaves = (_restored(x, stored[name], arrays.get(name)) for name, x in wanted.items())
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def _by_name(tree: Any) -> dict[str, Any]:
    """Such as tree.params[0].weights."""
    leaves = jax.tree.leaves_with_path(tree)
    named = {f"tree{jax.tree_util.keystr(keys)}": leaf for keys, leaf in leaves}
    if len(named) < len(leaves):
        raise InputError("Two leaves of this tree have the same name.")
    return named


def _type_of(name: str, leaf: Any) -> str:
    """Such as float32[64,10] or int."""
    if isinstance(leaf, _ARRAYS) and (checks.is_key(leaf) or leaf.dtype.kind not in "OUSMm"):
        return f"{leaf.dtype.name}[{','.join(map(str, leaf.shape))}]"
    if type(leaf) in (bool, int, float, complex, str):
        return type(leaf).__name__
    if callable(leaf):
        return "a function"
    raise InputError(
        f"{name} is not a number, an array of them, a key or text: it cannot be saved."
    )


def _storable(leaf: Any) -> np.ndarray:
    """A type that NumPy's safetensors lacks, such as bfloat16, is stored as its bytes."""
    array = np.asarray(jax.device_get(jax.random.key_data(leaf) if checks.is_key(leaf) else leaf))
    is_native = array.dtype.isbuiltin == 1 and array.dtype.kind in "biuf" and array.itemsize <= 8
    native_order = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array if is_native else np.frombuffer(native_order.tobytes(), np.uint8)


def _restored(like: Any, entry: dict[str, str], array: np.ndarray | None) -> Any:
    if array is None:
        if callable(like):
            return like
        return entry["value"] == "True" if isinstance(like, bool) else type(like)(entry["value"])
    if checks.is_key(like):
        value: Any = jax.random.wrap_key_data(jax.device_put(array), dtype=like.dtype)
    else:
        value = array.view(like.dtype.newbyteorder("=")).reshape(like.shape).copy()
    if isinstance(like, np.ndarray | np.generic):
        return value if isinstance(like, np.ndarray) else value[()]
    placed = jax.device_put(value, like.sharding if getattr(like, "committed", True) else None)
    if placed.dtype != like.dtype:
        raise InputError(f"To load {entry['type']} as JAX's array, switch on jax_enable_x64.")
    return placed
