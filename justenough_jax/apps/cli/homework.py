"""`justenough homework`."""

from pathlib import Path
from typing import Annotated

import typer

from justenough_jax._support import terminal
from justenough_jax.apps.cli.common import Device, Json, Seed
from justenough_jax.apps.cli.runtime import computing_on

STYLES = {"right": "green", "wrong": "bold red"}


def homework(
    file: Annotated[
        Path,
        typer.Argument(dir_okay=False, help="Your answer, which is run. If absent, it is written."),
    ] = Path("homework.py"),
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> int:
    """Write the lecture's backprop exercise, or mark your answer to it."""
    from justenough_jax.apps.homework import marking

    if not file.exists():
        marking.write_exercise(file)
        news = f"Wrote {file}. Fill in softmax first, and run this command again to have it marked."
        print(terminal.to_json({"written": str(file)})) if as_json else terminal.say(news)
        return 0
    with computing_on(device, shared=False):
        marks = marking.mark(file, seed)
    right = sum(mark.verdict == "right" for mark in marks)
    if as_json:
        print(
            terminal.to_json({"passed": right == len(marks), "steps": [x._asdict() for x in marks]})
        )
        return int(right < len(marks))
    for mark in marks:
        terminal.say(f"{mark.function}: {mark.verdict}", STYLES.get(mark.verdict))
    for mark in (mark for mark in marks if mark.verdict == "wrong"):
        where = (
            f"The first wrong quantity is {mark.quantity}"
            if mark.quantity
            else f"In {mark.function}"
        )
        terminal.say(
            f"\n{where}{': ' if mark.mistake else ''}{mark.mistake}.".replace("?.", "?"), "bold"
        )
        terminal.say(mark.detail)
    terminal.say(f"{right} of {len(marks)} functions are right.", "bold")
    return int(right < len(marks))
