"""Check what a user's Python file defines."""

from pathlib import Path
from typing import Any

from justenough_jax._support import scripts
from justenough_jax._support.errors import InputError
from justenough_jax.gradcheck.checker import check
from justenough_jax.gradcheck.findings import Report
from justenough_jax.gradcheck.functions import check_function
from justenough_jax.gradcheck.parts import check_part


def check_file(file: Path, seed: int) -> Report:
    """Run the file. Whatever goes wrong in it becomes one message that names the line."""
    with scripts.loaded(file) as module:
        return _check_defined(vars(module), file, seed)


def _check_defined(names: dict[str, Any], file: Path, seed: int) -> Report:
    def options(*allowed: str) -> dict[str, Any]:
        return {"seed": seed} | {x: names[x] for x in ("rtol", *allowed) if x in names}

    args = names.get("args", ())
    if not isinstance(args, tuple | list):
        raise InputError(f"In {file}, args must be a tuple, such as (x, y) or (x,).")
    missing = [name for name in ("loss", "grad", "params") if name not in names]
    if not missing:
        return check(names["loss"], names["grad"], names["params"], *args, **options("has_aux"))
    if "part" in names:
        return check_part(names["part"], *args, **options())
    function = names.get("function", names.get("f"))
    if callable(function) and args:
        own = options("order", "argnums", "modes")
        return check_function(function, *args, **own, **names.get("kwargs", {}))
    raise InputError(
        f"{file} must define {' and '.join(missing)}, to check a gradient; or f and args, to check "
        "a function; or part and args, to check a layer, an activation or a cost."
    )
