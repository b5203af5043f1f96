"""Find the experiments. There is no list of them: each script in the folder is one."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

from justenough_jax.errors import InputError
from justenough_jax.report.experiment import Experiment


def scripts() -> dict[str, Path]:
    """The scripts by name: inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "_experiments"
    folder = installed if installed.is_dir() else package.parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("[a-z]*.py"))}


def load(names: Sequence[str] = ()) -> list[Experiment]:
    """The named experiments, or all of them, in the order of the report."""
    available = scripts()
    wanted = dict.fromkeys(name.lower().replace("-", "_") for name in names or available)
    for name in wanted:
        if name not in available:
            raise InputError(
                f"There is no experiment {name!r}. Choose from: {', '.join(available)}."
            )
    experiments = [_imported(name, available[name]) for name in wanted]
    return sorted(experiments, key=lambda experiment: experiment.lesson.position)


def _imported(name: str, path: Path) -> Experiment:
    qualified = f"justenough_jax._experiments.{name}"
    if qualified not in sys.modules:
        spec = importlib.util.spec_from_file_location(qualified, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[qualified] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[qualified])
    return Experiment.from_module(name, sys.modules[qualified])
