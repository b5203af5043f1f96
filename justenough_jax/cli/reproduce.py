"""`justenough reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from justenough_jax import terminal
from justenough_jax.cli.common import Device, Json, Seed
from justenough_jax.cli.runtime import computing_on, prefer_quick_compiling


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
    from justenough_jax import runner
    from justenough_jax.report import publish

    prefer_quick_compiling()
    with computing_on(device):
        experiments = runner.load(names or ())
        if only_list:
            publish.list_settings(experiments, full, as_json)
            return 0
        summary = publish.reproduce(experiments, changes or (), seed, full, out)
    if as_json:
        print(terminal.to_json(summary))
    else:
        publish.show(summary, out)
    return 0 if summary["holds"] else 1
