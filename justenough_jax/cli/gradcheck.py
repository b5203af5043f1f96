"""`justenough gradcheck`."""

import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from justenough_jax import terminal
from justenough_jax.cli.common import Device, Json, Seed, check_figure, check_outputs
from justenough_jax.cli.runtime import computing_on
from justenough_jax.errors import InputError

if TYPE_CHECKING:
    from justenough_jax.gradcheck import Report


def gradcheck(
    file: Annotated[
        Path | None,
        typer.Argument(
            exists=True,
            dir_okay=False,
            help="A Python file that defines loss, grad, params and perhaps args. It is run.",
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
    check_outputs([plot], [file])
    # Compiled code holds whatever data a user's function closes over, so that is never cached.
    with computing_on(device, shared=False, cached=file is None):
        if file is None:
            return _check_our_own(seed, as_json)
        report = _check_file(file, seed)
    if plot:
        from justenough_jax.report import figures, gradients

        figures.save(plot, gradients.taylor_figure, report)
    if as_json:
        print(terminal.to_json(report.as_dict()))
    else:
        terminal.say(report)
    return 0 if report else 1


def _check_file(file: Path, seed: int) -> "Report":
    from justenough_jax.gradcheck import check

    sys.path.insert(0, str(file.resolve().parent))  # as `python FILE` would
    try:
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(str(file))
            if missing := [name for name in ("loss", "grad", "params") if name not in names]:
                raise InputError(f"{file} must define {' and '.join(missing)}.")
            args = names.get("args", ())
            if not isinstance(args, tuple | list):
                raise InputError(f"In {file}, args must be a tuple, such as (x, y) or (x,).")
            return check(names["loss"], names["grad"], names["params"], *args, seed=seed)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            at.lineno
            for at in traceback.extract_tb(error.__traceback__)
            if at.filename == str(file)
        ]
        place = f"{file}, line {lines[-1]}" if lines else file
        reason = str(error).partition("\n")[0]
        raise InputError(f"{place}: {type(error).__name__}: {reason}") from error
    finally:
        sys.path.pop(0)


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
        rows = [
            [
                *case,
                r.verdict,
                f"{max(x.relative_error for x in r.leaves):.0e}",
                f"{r.resolution:.0e}",
            ]
            for case, r in reports.items()
        ]
        terminal.table("network.backprop against autodiff and finite differences", header, rows)
        for case, report in reports.items():
            if not report:
                terminal.say(f"{case}\n{report}\n")
        terminal.say(verdict.upper(), style="bold")
    return 0 if verdict == "pass" else 1
