"""Run experiments and give out their results: in the terminal, as JSON and as a page."""

import argparse
import dataclasses
import platform
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import jax
from rich.text import Text

from justenough_jax import __version__, devices, files, terminal
from justenough_jax.errors import InputError
from justenough_jax.report import page
from justenough_jax.report.claims import measurement, number
from justenough_jax.report.experiment import Experiment, Record, perform
from justenough_jax.report.settings import Settings, as_typed, configure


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
    files.write(out / "report.html", page.render("report.html", records=records, summary=summary))
    files.write(out / "results.json", terminal.to_json(summary, indent=1))
    return summary


def show(summary: dict[str, Any], out: Path) -> None:
    """Print a table of each experiment's claims."""
    for experiment in summary["experiments"]:
        rows = [
            [
                claim["name"],
                claim["lecture"] or "–",
                number(claim["expected"]),
                measurement(claim["measured"], claim["expected"]),
                Text("yes", "green") if claim["holds"] else Text("NO", "bold red"),
            ]
            for claim in summary["claims"]
            if claim["experiment"] == experiment["name"]
        ]
        header = ["claim", "lecture", "right value", "measured", "holds"]
        terminal.table(f"{experiment['name']}: {experiment['question']}", header, rows)
    held = sum(claim["holds"] for claim in summary["claims"])
    terminal.say(f"{held} of {len(summary['claims'])} claims hold.", style="bold")
    terminal.say(f"Open {out / 'report.html'}. The numbers are in {out / 'results.json'}.")


def list_settings(experiments: Sequence[Experiment], full: bool, as_json: bool) -> None:
    """Print each experiment's settings, with their defaults."""
    defaults = {each.name: dataclasses.asdict(each.config(full=full)) for each in experiments}
    if as_json:
        print(terminal.to_json({"experiments": defaults}))
        return
    for each in experiments:
        rows = [
            [key, as_typed(defaults[each.name][key]), declared.meaning, declared.allowed]
            for key, declared in each.config.declared().items()
            if key not in Settings.declared()
        ]
        header = ["setting", "default", "meaning", "values"]
        terminal.table(f"{each.name}: {each.question}", header, rows)


def run_as_script() -> NoReturn:
    """The `__main__` of an experiment: run it alone, and report on it."""
    module = sys.modules["__main__"]
    experiment = Experiment.from_module(Path(str(module.__file__)).stem, module)
    parser = argparse.ArgumentParser(description=experiment.question)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results", experiment.name))
    asked = parser.parse_args()
    try:
        summary = reproduce([experiment], asked.set, asked.seed, asked.full, asked.out)
    except InputError as error:
        parser.exit(2, f"{terminal.plain(error)}\n")
    show(summary, asked.out)
    raise SystemExit(0 if summary["holds"] else 1)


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
