"""Running a user's Python file: an experiment, a gradient to check, or homework."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from types import ModuleType

from justenough_jax._support.errors import InputError, described


@contextmanager
def loaded(file: Path) -> Iterator[ModuleType]:
    """The file as a module. What it raises, now or in the block, is one message with its line."""
    module = ModuleType(f"script_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # where dataclasses and `inspect` look for it
    try:
        with beside(file):
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
            yield module
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(described(error, file)) from error


@contextmanager
def beside(file: Path) -> Iterator[None]:
    """A script can import the modules in its folder, and what it prints does not spoil our JSON."""
    folder = str(file.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        with suppress(ValueError):  # the script may have changed the path too
            sys.path.remove(folder)
