"""Find experiments by name, file or folder, and load them."""

import ast
import importlib
import runpy
import sys
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from types import ModuleType

from justenough_jax._support import files
from justenough_jax._support.errors import InputError
from justenough_jax._support.scripts import loaded
from justenough_jax.report.experiment import Experiment

OURS = "justenough_jax._experiments"


def ours() -> dict[str, Path]:
    """Our scripts by name: inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "_experiments"
    folder = installed if installed.is_dir() else package.parent / "experiments"
    return {path.stem: path.resolve() for path in sorted(folder.glob("[a-z]*.py"))}


def are_ours(names: Sequence[str]) -> bool:
    """Whether none of these is, or holds, a user's own script."""
    return {path for given in names for path in _paths(given)} <= set(ours().values())


def load(names: Sequence[str] = ()) -> list[Experiment]:
    """The experiments with these names, files or folders, or all of ours, in the report's order."""
    paths = list(dict.fromkeys(path for given in names or ours() for path in _paths(given)))
    stems = [path.stem for path in paths]
    if twice := [stem for stem in stems if stems.count(stem) > 1]:
        raise InputError(f"Two of these experiments are called {twice[0]}. Rename one.")
    return sorted(map(_loaded, paths), key=lambda experiment: experiment.lesson.position)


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
