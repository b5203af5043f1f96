"""Find the experiments, run them, and write their results. Each script in the folder is one."""

import dataclasses
import importlib.util
import platform
import runpy
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import jax

from justenough_jax import __version__, devices
from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError
from justenough_jax.report import page
from justenough_jax.report.experiment import Experiment, Record, perform
from justenough_jax.report.settings import configure


def scripts() -> dict[str, Path]:
    """The scripts by name: inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "_experiments"
    folder = installed if installed.is_dir() else package.parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("[a-z]*.py"))}


def load(names: Sequence[str] = ()) -> list[Experiment]:
    """The experiments with these names or files, or all of them, in the order of the report."""
    available, wanted = scripts(), {}
    for given in names or available:
        path, name = Path(given), given.lower().replace("-", "_")
        if name in available:
            path = available[name]
        elif path.suffix != ".py" or not path.is_file():
            raise InputError(
                f"There is no experiment {name!r}. Choose from: {', '.join(available)}."
            )
        wanted[path.stem] = path
    experiments = [_imported(name, path) for name, path in wanted.items()]
    return sorted(experiments, key=lambda experiment: experiment.lesson.position)


def reproduce(
    experiments: Sequence[Experiment], changes: Sequence[str], seed: int, full: bool, out: Path
) -> dict[str, Any]:
    """Run the experiments, write `report.html` and `results.json`, and return the latter."""
    configs = configure({each.name: each.config for each in experiments}, changes, seed, full)
    for name in ("report.html", "results.json"):
        files.check_writable(out / name)
    records = []
    for position, experiment in enumerate(experiments, 1):
        terminal.note(f"[{position}/{len(experiments)}] {experiment.name}: {experiment.question}")
        records.append(perform(experiment, configs[experiment.name]))
    terminal.note("Drawing the figures.")
    summary = _summary(records)
    files.write(
        out / "report.html", page.render("report", "report.html", records=records, summary=summary)
    )
    files.write(out / "results.json", terminal.to_json(summary, indent=1))
    return summary


def run_as_script() -> None:
    """The `__main__` of an experiment: `python -m justenough_jax reproduce` on this file alone."""
    script, *options = sys.argv
    sys.argv[1:] = ["reproduce", script, "--out", str(Path("results", Path(script).stem)), *options]
    runpy.run_module("justenough_jax", run_name="__main__")


def _imported(name: str, path: Path) -> Experiment:
    qualified = f"justenough_jax._experiments.{name}"
    package = sys.modules.setdefault("justenough_jax._experiments", ModuleType("_experiments"))
    package.__path__ = [str(path.parent)]
    if getattr(sys.modules.get(qualified), "__file__", None) != str(path):
        spec = importlib.util.spec_from_file_location(qualified, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[qualified] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[qualified])
    return Experiment.from_module(name, sys.modules[qualified])


def _summary(records: Sequence[Record]) -> dict[str, Any]:
    device = devices.current()
    claims = [
        {"experiment": record.experiment.name, **claim._asdict()}
        for record in records
        for claim in record.result.claims
    ]
    return {
        "holds": all(claim["holds"] for claim in claims),
        "claims": claims,
        "experiments": [
            {
                "name": record.experiment.name,
                "question": record.experiment.question,
                "data": record.result.data,
                "settings": dataclasses.asdict(record.config),
                "tables": [table._asdict() for table in record.result.tables],
                "compile_seconds": record.compile_seconds,
                "run_seconds": record.run_seconds,
            }
            for record in records
        ],
        "device": device.device_kind
        + f" × {len(jax.devices(device.platform))}" * (len(jax.devices(device.platform)) > 1),
        "versions": {
            "justenough_jax": __version__,
            "Python": platform.python_version(),
            **{name: version(name) for name in ("jax", "optax", "numpy")},
        },
    }
