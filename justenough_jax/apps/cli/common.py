"""Options, and checks of them, that the commands share."""

import csv
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer

from justenough_jax._support import terminal
from justenough_jax._support.errors import InputError

MOST_NOTES = 30

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, for programs.")]
Seed = Annotated[
    int, typer.Option(min=0, max=2**64 - 1, metavar="N", help="Fixes every random draw.")
]
Device = Annotated[
    str | None,
    typer.Option(metavar="cpu|gpu|tpu", help="Where to compute. By default, JAX's own choice."),
]
Data = Annotated[
    str, typer.Argument(help="A file, a folder, or digits, wine, mnist, sms or adult.")
]
OptionalData = Annotated[
    str | None, typer.Argument(help="A file, a folder or a named set. By default, a piped message.")
]
Text = Annotated[str | None, typer.Option(help="One message, in place of DATA.")]
ModelFile = Annotated[Path, typer.Argument(help="A model file, as written by train.")]


def split_names(options: list[str] | None) -> list[str]:
    """Names given with commas between, or by repeating the option.

    Quotes keep a comma in a name.
    """
    rows = csv.reader(options or (), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def check_figure(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"A figure's name must end in .png or .svg, and {path} does not.")


def tell(notes: Iterable[str]) -> None:
    """Say what reading did, without flooding the terminal."""
    notes = list(dict.fromkeys(notes))
    for note in notes[:MOST_NOTES]:
        terminal.note(note)
    if len(notes) > MOST_NOTES:
        terminal.note(f"… and {len(notes) - MOST_NOTES:,} more such notes, which --json lists.")


def by_label(text: str, labels: Sequence[str], option: str) -> dict[int, float]:
    """LABEL=NUMBER,… as a number for each of those labels' positions."""
    known = {label.casefold(): i for i, label in enumerate(labels)} | {
        label: i for i, label in enumerate(labels)
    }
    try:
        pairs = [item.rsplit("=", 1) for item in split_names([text])]
        return {known[name if name in known else name.casefold()]: float(x) for name, x in pairs}
    except (KeyError, ValueError):
        raise InputError(
            f"{option} takes LABEL=NUMBER,… for the labels {', '.join(labels)}; not {text!r}."
        ) from None


def count(name: str, text: str) -> int:
    """A whole number of at least 1, written as 300000000, 300,000,000 or 3e8."""
    try:
        number = Decimal(re.sub(r",(?=\d{3}\b)", "", text))
        if 1 <= number <= 10**100 and number == int(number):
            return int(number)
    except ArithmeticError:
        pass
    raise InputError(f"{name} must be a whole number, 1 or more, not {text!r}.")
