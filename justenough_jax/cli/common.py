"""Options, and checks of them, that the commands share."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from justenough_jax._support import terminal
from justenough_jax._support.errors import InputError

if TYPE_CHECKING:
    from justenough_jax.data.layout import Hints
    from justenough_jax.data.table import DataTable
    from justenough_jax.model.kinds import Model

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
Header = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header",
        help="Whether the first row names the columns.",
        show_default="worked out",
    ),
]
Sheet = Annotated[str | None, typer.Option(help="The sheet to read, if a workbook has several.")]


def reading_hints(header: bool | None, sheet: str | None, names: Iterable[str] = ()) -> "Hints":
    from justenough_jax.data.layout import Hints

    return Hints(header, list(names), sheet)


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
    """Say what reading left out, without flooding the terminal."""
    notes = list(notes)
    for note in notes[:10]:
        terminal.note(note)
    if len(notes) > 10:
        terminal.note(f"… and {len(notes) - 10:,} more such notes.")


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


def rows_given(
    model: "Model", data: str | None, text: str | None, hints: "Hints", to_learn: bool = False
) -> "DataTable":
    """The rows of DATA, or the one message in --text or on standard input."""
    from justenough_jax.data import messages, sources
    from justenough_jax.model import evaluation

    if data is not None and text is not None:
        raise InputError("Give either DATA or --text, not both.")
    if data not in (None, "-"):
        table = (
            sources.load(data, evaluation.expecting(model, hints)).table
            if to_learn
            else evaluation.table_to_apply(model, data, hints)
        )
    elif text is not None:
        table = messages.table("The text", [(None, "--text", text)])
    elif data is None and (sys.stdin.isatty() or not model.schema.reads_messages):
        raise InputError(
            "Give DATA: a file, a folder or a named set. For one message, give --text or "
            "pipe it in."
        )
    else:
        content = sys.stdin.buffer.read(messages.MOST_BYTES)
        while sys.stdin.buffer.read(2**20):  # so that the program that is writing can finish
            pass
        if not content.strip():
            raise InputError("Standard input is empty. Give DATA or --text, or pipe a message in.")
        table = messages.table("Standard input", [(None, "standard input", content)])
    tell(table.notes)
    return table


def count(name: str, text: str) -> int:
    """A whole number of at least 1, written as 300000000, 300,000,000 or 3e8."""
    try:
        number = Decimal(re.sub(r",(?=\d{3}\b)", "", text))
        if 1 <= number <= 10**100 and number == int(number):
            return int(number)
    except ArithmeticError:
        pass
    raise InputError(f"{name} must be a whole number, 1 or more, not {text!r}.")
