"""Before comparing numbers: does the gradient have the parameters' tree, shapes and types?"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax.gradcheck.problem import Problem, is_float


def by_path(tree: Any) -> dict[str, Any]:
    """Each leaf under its path, such as `[0].weights`."""
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    return {jax.tree_util.keystr(path) or "params": leaf for path, leaf in leaves}


def tree_fault(problem: Problem, gradient: Any) -> str:
    """How the tree differs, or "". Where a parameter has no derivative, anything may stand."""
    wanted, found = by_path(problem.params), by_path(gradient)
    missing = [path for path in problem.paths if path not in found]
    extra = [path for path in found if path not in wanted]
    if missing or extra:
        parts = {"has no leaf at": missing, "has an extra leaf at": extra}
        listed = (f"{words} {', '.join(paths[:6])}" for words, paths in parts.items() if paths)
        return f"The gradient's tree {' and '.join(listed)}."
    ours: Any = jax.tree.structure(problem.params)
    theirs = jax.tree.structure(gradient)
    if len(wanted) == len(problem.paths) and ours != theirs:
        return (
            f"The gradient's tree has other containers: {theirs}, where the parameters have {ours}."
        )
    return ""


def leaf_fault(parameter: Any, gradient: Any) -> str:
    """What makes this leaf unusable, or "". A wider float than the parameter's does no harm."""
    shape, found = np.shape(parameter), np.shape(gradient)
    if found != shape:
        hint = ": transposed" if found == shape[::-1] else ""
        return f"wrong shape, {found} for a parameter of {shape}{hint}"
    dtype, found_dtype = jnp.result_type(parameter), np.asarray(gradient).dtype
    if (
        not is_float(gradient)
        or np.iscomplexobj(gradient) != np.iscomplexobj(parameter)
        or jnp.finfo(found_dtype).eps > jnp.finfo(dtype).eps
    ):
        return f"wrong dtype, {found_dtype} for a parameter of {dtype}"
    bad = np.argwhere(~np.isfinite(np.atleast_1d(gradient)))
    if len(bad):
        return (
            f"NaN or infinite in {len(bad):,} of {np.size(gradient):,} entries, first at "
            f"{bad[0].tolist()}"
        )
    return ""
