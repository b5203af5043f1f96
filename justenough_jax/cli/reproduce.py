"""`justenough reproduce`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from justenough_jax._support import terminal
from justenough_jax.cli.common import Device, Json, Seed
from justenough_jax.cli.runtime import computing_on

if TYPE_CHECKING:
    from justenough_jax.report.experiment import Experiment


def reproduce(
    names: Annotated[
        list[str] | None, typer.Argument(help="Experiments to run. By default, all.")
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Use the real data sets, downloading them if need be.")
    ] = False,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the report.")] = Path("results"),
    only_list: Annotated[
        bool, typer.Option("--list", help="List the experiments and their settings.")
    ] = False,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> int:
    """Run the experiments, check the lectures' claims and write a report."""
    from justenough_jax.report import runner

    with computing_on(device):
        experiments = runner.load(names or ())
        if only_list:
            _list_settings(experiments, full, as_json)
            return 0
        summary = runner.reproduce(experiments, changes or (), seed, full, out)
    if as_json:
        print(terminal.to_json(summary))
    else:
        _show(summary, out)
    return 0 if summary["holds"] else 1


def _show(summary: dict[str, Any], out: Path) -> None:
    """Print a table of each experiment's claims."""
    from justenough_jax.report.claims import measurement, number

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


def _list_settings(experiments: Sequence["Experiment"], full: bool, as_json: bool) -> None:
    """Print each experiment's settings, with their defaults."""
    from justenough_jax.report.settings import Settings, as_typed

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
