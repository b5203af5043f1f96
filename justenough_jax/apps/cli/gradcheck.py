"""`justenough gradcheck`."""

from pathlib import Path
from typing import Annotated

import typer

from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError
from justenough_jax.apps.cli.common import Device, Json, Seed, check_figure
from justenough_jax.apps.cli.runtime import computing_on


def gradcheck(
    file: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="A Python file, which is run. It defines loss, grad and params; or f and args.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the file's Taylor remainders in this .png or .svg.")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> int:
    """Check a gradient and name its bug. With no file, check our own backward pass."""
    if plot and not file:
        raise InputError("--plot needs a file to check.")
    check_figure(plot)
    files.check_outputs([plot], [file])
    # Compiled code holds whatever data a user's function closes over, so that is never cached.
    with computing_on(device, shared=False, cached=file is None):
        if file is None:
            return _check_our_own(seed, as_json)
        from justenough_jax.gradcheck import script

        report = script.check_file(file, seed)
    if plot:
        from justenough_jax import figures
        from justenough_jax.report import gradients

        figures.save(plot, gradients.taylor_figure, report)
    if as_json:
        print(terminal.to_json(report.as_dict()))
    else:
        terminal.say(report)
    return 0 if report else 1


def _check_our_own(seed: int, as_json: bool) -> int:
    from justenough_jax.gradcheck import own

    with terminal.progress() as bar:
        cases = bar.track(own.cases(), description="Checking")
        reports = {case: own.check_case(*case, seed=seed) for case in cases}
    verdicts = {report.verdict for report in reports.values()}
    verdict = next(word for word in ("fail", "inconclusive", "pass") if word in verdicts)
    if as_json:
        checks = [
            {"activation": activation, "cost": cost, "hidden_layers": depth, **report.as_dict()}
            for (activation, cost, depth), report in reports.items()
        ]
        print(terminal.to_json({"verdict": verdict, "checks": checks}))
    else:
        header = ["activation", "cost", "hidden layers", "verdict", "worst error", "could see"]
        rows = []
        for case, report in reports.items():
            worst = max(leaf.relative_error for leaf in report.leaves)
            rows.append([*case, report.verdict, f"{worst:.0e}", f"{report.resolution:.0e}"])
        terminal.table("network.backprop against autodiff and finite differences", header, rows)
        for case, report in reports.items():
            if not report:
                terminal.say(f"{case}\n{report}\n")
        terminal.say(verdict.upper(), style="bold")
    return 0 if verdict == "pass" else 1
