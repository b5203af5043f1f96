"""Check the gradient that a user's Python file defines."""

import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path

from justenough_jax._support.errors import InputError
from justenough_jax.gradcheck.checker import check
from justenough_jax.gradcheck.findings import Report


def check_file(file: Path, seed: int) -> Report:
    """Run the file. Whatever goes wrong in it becomes one message that names the line."""
    sys.path.insert(0, str(file.resolve().parent))  # as `python FILE` would
    try:
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(str(file))
            if missing := [name for name in ("loss", "grad", "params") if name not in names]:
                raise InputError(f"{file} must define {' and '.join(missing)}.")
            args = names.get("args", ())
            if not isinstance(args, tuple | list):
                raise InputError(f"In {file}, args must be a tuple, such as (x, y) or (x,).")
            return check(names["loss"], names["grad"], names["params"], *args, seed=seed)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [at.lineno for at in frames if at.filename == str(file)]
        place = f"{file}, line {lines[-1]}" if lines else file
        reason = str(error).partition("\n")[0]
        raise InputError(f"{place}: {type(error).__name__}: {reason}") from error
    finally:
        sys.path.pop(0)
