"""`justenough reproduce`."""

import dataclasses
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from justenough_jax._support import terminal
from justenough_jax.apps.cli.common import Device, Json, Seed
from justenough_jax.apps.cli.runtime import computing_on

if TYPE_CHECKING:
    from justenough_jax.report.experiment import Experiment
    from justenough_jax.report.summaries import Study


def reproduce(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            help="Our experiments by name, or your .py files and folders. By default, all of ours."
        ),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Use the real data sets, downloading them if need be.")
    ] = False,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated."),
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option(
            "--sweep",
            metavar="KEY=A,B,C",
            help="Run once for each value, or draw from uniform(A,B) or log_uniform(A,B). "
            "May be repeated.",
        ),
    ] = None,
    draws: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many settings to draw.")
    ] = None,
    listed: Annotated[
        Path | None,
        typer.Option("--settings", metavar="TABLE", help="Run once for each row of this table."),
    ] = None,
    seeds: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run once for each of N seeds, from --seed on.")
    ] = 1,
    resume: Annotated[
        bool, typer.Option("--resume", help="Do only the runs that the folder lacks.")
    ] = False,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("results"),
    only_list: Annotated[
        bool, typer.Option("--list", help="List the experiments and their settings.")
    ] = False,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> int:
    """Run experiments, ours or your own. Check their claims, keep their results, write a report."""
    from justenough_jax.report import folder, runner, scripts
    from justenough_jax.report.request import Request

    # Compiled code holds whatever data a user's function closes over, so that is never cached.
    with computing_on(device, cached=scripts.are_ours(names or ())):
        loaded = scripts.load(names or (), [out.absolute() / name for name in folder.OWN])
        if only_list:
            _list_settings([each.experiment for each in loaded], full, as_json)
            return 0
        request = Request(changes or (), sweeps or (), listed, draws, seed, seeds, full)
        summary, studies = runner.reproduce(loaded, request, out, resume)
    if as_json:
        print(terminal.to_json(summary))
    else:
        _show(summary, studies, out)
    return 0 if summary["holds"] else 1


def _show(summary: dict[str, Any], studies: dict[str, "Study"], out: Path) -> None:
    """Print each experiment's claims and metrics, or their summary if it was run several times."""
    from justenough_jax.report import summaries
    from justenough_jax.report.claims import number

    for name, run in {run["name"]: run for run in summary["experiments"]}.items():
        title = f"{name}: {run['question']}"
        claims = [claim for claim in summary["claims"] if claim["experiment"] == name]
        if study := studies.get(name):
            tables = [study.means._asdict(), study.differences._asdict()]
            claims = summaries.failed_claims(claims, summary["experiments"])
        else:
            metrics = {"title": "", "header": ["metric", "value"], "rows": run["metrics"].items()}
            tables = [metrics, *([] if claims else run["tables"])]
        for table in filter(itemgetter("rows"), tables):
            cells = ([number(cell, 4) for cell in row] for row in table["rows"])
            terminal.table("\n".join(filter(None, (title, table["title"]))), table["header"], cells)
            title = ""
        if claims:
            _show_claims(title, claims)
        if answer := "\n".join(study.sentences) if study else run["answer"]:
            terminal.say(answer + "\n")
    for error in summary["errors"]:
        terminal.say(summaries.failure(error), style="bold red")
    if summary["claims"]:
        held = sum(claim["holds"] for claim in summary["claims"])
        terminal.say(f"{held} of {len(summary['claims'])} claims hold.", style="bold")
    terminal.say(
        f"Open {out / 'report.html'}. The numbers are in {out / 'runs.csv'} and results.json."
    )


def _show_claims(title: str, claims: list[dict[str, Any]]) -> None:
    from justenough_jax.report.claims import measurement, number

    rows = [
        [
            claim["name"],
            claim["lecture"] or "–",
            number(claim["expected"]),
            measurement(claim["measured"], claim["expected"]),
            Text("yes", "green") if claim["holds"] else Text("NO", "bold red"),
        ]
        for claim in claims
    ]
    terminal.table(title, ["claim", "lecture", "right value", "measured", "holds"], rows)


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
