"""`justenough new`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from justenough_jax._support import terminal
from justenough_jax.apps.cli.common import Device, Json, Seed


def new(
    file: Annotated[Path, typer.Argument(help="The Python file to write.")],
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> int:
    """Write a small experiment that runs as it is, to change into your own."""
    from justenough_jax.report import scripts

    scripts.write_starter(file)
    if as_json:
        print(terminal.to_json({"file": str(file)}))
    else:
        terminal.say(f"Wrote {file}. Run it with: justenough reproduce {shlex.quote(str(file))}")
    return 0
