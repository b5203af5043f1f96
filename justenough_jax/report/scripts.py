"""Find experiments by name, file or folder, and load them."""

import ast
import importlib
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import resources
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from justenough_jax._support import files
from justenough_jax._support.errors import InputError
from justenough_jax._support.scripts import beside, loaded
from justenough_jax.report.experiment import Experiment, Record, perform
from justenough_jax.report.sandbox import Sandbox
from justenough_jax.report.usage import OUR_CODE, Usage, git_commit
from justenough_jax.sweep.store import Used

T = TypeVar("T")
OURS = "justenough_jax._experiments"


def ours() -> dict[str, Path]:
    """Our scripts by name: inside the package once installed, and beside it in a checkout."""
    return {path.stem: path.resolve() for path in sorted(OUR_CODE[1].glob("[a-z]*.py"))}


def are_ours(names: Sequence[str]) -> bool:
    """Whether none of these is, or holds, a user's own script."""
    return {path for given in names for path in _paths(given)} <= set(ours().values())


class Script:
    """An experiment's file, loaded in a sandbox of its own, and watched for what it uses."""

    def __init__(self, file: Path, ignored: Sequence[Path] = ()) -> None:
        self.usage, self.git_commit = Usage(file, ignored), git_commit(file.parent)
        self._sandbox = Sandbox(partial(self._load, file))
        self.experiment = self._sandbox.loaded

    def perform(self, given: Mapping[str, Any], export: Callable[[Record], T]) -> tuple[T, Used]:
        """One run, exported while the script's own settings hold, and all that it used.

        If a run changes the script's globals, what earlier runs compiled may hold their old
        values. So that run is done again, on the script as it is when freshly loaded.
        """
        with self._sandbox.entered() as experiment, beside(experiment.file):
            with self.usage.watching():
                record = perform(experiment, config := experiment.config(**given))
            used = {**self.usage.used(), **self.usage.named(vars(config).values())}
            outcome = export(record), {**self.used_to_load, **used}
        is_doubtful = self._sandbox.is_marked and self._sandbox.uses > 1
        return self.perform(given, export) if is_doubtful else outcome

    def _load(self, file: Path) -> Experiment:
        with self.usage.watching():
            experiment = _loaded(file)
        self.used_to_load = self.usage.used()
        return experiment


def load(names: Sequence[str] = (), ignored: Sequence[Path] = ()) -> list[Script]:
    """The scripts with these names, files or folders, or all of ours, in the report's order.

    Files under the paths that are `ignored` do not count as used.
    """
    paths = list(dict.fromkeys(path for given in names or ours() for path in _paths(given)))
    stems = [path.stem for path in paths]
    if twice := [stem for stem in stems if stems.count(stem) > 1]:
        raise InputError(f"Two of these experiments are called {twice[0]}. Rename one.")
    scripts = [Script(path, ignored) for path in paths]
    return sorted(scripts, key=lambda script: script.experiment.lesson.position)


def write_starter(path: Path) -> None:
    """A small experiment that runs as it is. It never replaces a file."""
    if path.suffix != ".py":
        raise InputError(f"An experiment's name must end in .py, and {path} does not.")
    if files.check_writable(path).exists():
        raise InputError(f"{path} already exists. Choose another name.")
    files.write(path, resources.files(__package__).joinpath("templates", "starter.py").read_bytes())


def run_as_script() -> None:
    """The `__main__` of an experiment: `python -m justenough_jax reproduce` on this file alone."""
    script, *options = sys.argv
    sys.argv[1:] = ["reproduce", script, "--out", str(Path("results", Path(script).stem)), *options]
    runpy.run_module("justenough_jax", run_name="__main__")


def _paths(given: str) -> list[Path]:
    path, name = Path(given).expanduser(), given.lower().replace("-", "_")
    if name in ours():
        return [ours()[name]]
    if path.is_file() and path.suffix == ".py":
        return [path.resolve()]
    if not path.is_dir():
        raise InputError(
            f"There is no experiment, .py file or folder {given!r}. Ours are: {', '.join(ours())}."
        )
    if scripts := [
        each.resolve() for each in sorted(path.glob("[!_.]*.py")) if _is_experiment(each)
    ]:
        return scripts
    raise InputError(f"No .py file in {path} defines Config and run, so it holds no experiment.")


def _is_experiment(file: Path) -> bool:
    """Told without running the file, which may be any script."""
    try:
        statements = ast.parse(file.read_bytes(), file).body
    except SyntaxError:  # loading it will say where
        return b"Config" in file.read_bytes()
    names = {getattr(each, "name", "") for each in statements}
    imported = {
        x.asname or x.name
        for each in statements
        if isinstance(each, ast.ImportFrom)
        for x in each.names
    }
    return {"Config", "run"} <= names | imported


def _loaded(file: Path) -> Experiment:
    if file in ours().values():
        sys.modules.setdefault(OURS, ModuleType(OURS)).__path__ = [str(file.parent)]
        module = importlib.import_module(f"{OURS}.{file.stem}")
        return Experiment.from_module(module, file, file.stem)
    with loaded(file) as module:
        experiment = Experiment.from_module(module, file, str(file))
        experiment.config.declared()  # which refuses a setting with no default
        return experiment
