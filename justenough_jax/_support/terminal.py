"""Printing for people. Results go to standard output, and progress to standard error."""

import json
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PIPED_WIDTH = 160
_QUIET_SECONDS = 5


def plain(text: object) -> str:
    """Text with its control characters spelled out, so that it cannot steer the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match.group())[1:-1], str(text))


def console(stderr: bool = False) -> Console:
    """A console that takes text literally, with no markup."""
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = _PIPED_WIDTH
    return made


def say(text: object = "", style: str | None = None) -> None:
    """Print a line of the result."""
    console().print(plain(text), style=style, soft_wrap=True)


def note(text: object, style: str | None = None) -> None:
    """Print a line that is not part of the result."""
    console(stderr=True).print(plain(text), style=style, soft_wrap=True)


def table(
    title: str, header: Sequence[object], rows: Iterable[Sequence[object]], stderr: bool = False
) -> None:
    """Print a table. A cell is text, or `rich.text.Text` for colour."""
    drawn = Table(title=plain(title), title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    for heading in header:
        drawn.add_column(plain(heading), overflow="fold")
    for row in rows:
        drawn.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    drawn.min_width = min(len(title), 78)
    console(stderr).print(drawn)


def progress() -> Progress:
    """A progress bar that shows only on a terminal, and vanishes when done."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    target = console(stderr=True)
    return Progress(
        *columns,
        TimeElapsedColumn(),
        console=target,
        transient=True,
        disable=not target.is_terminal,
        redirect_stdout=False,
    )


@contextmanager
def counter(what: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts work: with a bar on a terminal, and else a line now and then."""
    with progress() as bar:
        task, said = bar.add_task(what, total=total, completed=done), time.monotonic()

        def advance(steps: int) -> None:
            nonlocal said
            bar.advance(task, steps)
            if bar.disable and time.monotonic() - said > _QUIET_SECONDS:
                note(f"{what}: {bar.tasks[task].completed:,.0f} of {total:,}")
                said = time.monotonic()

        yield advance


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, in which NaN and infinity become null."""
    return json.dumps(_strict(value), indent=indent, allow_nan=False)


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
