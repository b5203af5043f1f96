"""The options that say how to read a file, which several commands share, and the rows they give."""

import inspect
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from justenough_jax._support.errors import InputError
from justenough_jax.apps.cli.common import split_names

if TYPE_CHECKING:
    from justenough_jax.apps.model.kinds import Model
    from justenough_jax.data.layout import Hints
    from justenough_jax.data.table import DataTable

PANEL = "Reading the data"
ANSWERS = {
    "day-first": "Read these as dates such as 31/12/2026.",
    "month-first": "Read these as dates such as 12/31/2026.",
    "decimal-point": "In these, 1.234 is near one.",
    "decimal-comma": "In these, 1,234 is near one.",
    "as-written": "In these, every spelling is a value of its own, NA too.",
    "na-missing": "In this label, NA, inf and the like mean no label.",
    "percent": "Where these have no % sign, 25% is 25.",
    "fraction": "Where these have no % sign, 25% is 0.25.",
    "ignore": "Go on without these columns of the model.",
}
NOTATION = "day-first", "month-first", "decimal-point", "decimal-comma"
TO_TRAIN = *NOTATION, "as-written", "na-missing", "percent", "fraction"
TO_APPLY = *NOTATION, "percent", "fraction", "ignore", "column", "lines"


def _option(kind: Any, name: str, text: str, **more: Any) -> Any:
    return Annotated[
        kind, typer.Option(name, help=text, rich_help_panel=PANEL, show_default=False, **more)
    ]


def columns(text: str, *names: str) -> Any:
    return typer.Option(
        *names, help=text, rich_help_panel=PANEL, show_default=False, metavar="COL,…"
    )


_OPTIONS = {
    "header": Annotated[
        bool | None,
        typer.Option(
            "--header/--no-header",
            help="Whether the first row names the columns.",
            rich_help_panel=PANEL,
            show_default="worked out",
        ),
    ],
    "sheet": _option(str | None, "--sheet", "The sheet to read, if a workbook has several."),
    "lines": _option(bool | None, "--lines", "Each line is one message."),
    "column": _option(
        list[str] | None,
        "--column",
        "Use your column in place of the model's.",
        metavar="MODEL'S=YOURS,…",
    ),
    **{
        name: Annotated[list[str] | None, columns(text, f"--{name}")]
        for name, text in ANSWERS.items()
    },
}


def with_options(*names: str) -> Callable[[Callable], Callable]:
    """Give a command these options, and --header and --sheet, in place of its parameter `hints`."""
    options = {name.replace("-", "_"): name for name in ("header", "sheet", *names)}

    def decorate(command: Callable) -> Callable:
        @wraps(command)
        def run(**given: Any) -> Any:
            hints = _hints({name: given.pop(key) for key, name in options.items()})
            return command(**given, hints=hints)

        signature, keyword = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
        own = [x for x in signature.parameters.values() if x.name != "hints"]
        more = [
            inspect.Parameter(key, keyword, default=None, annotation=_OPTIONS[name])
            for key, name in options.items()
        ]
        run.__signature__ = signature.replace(parameters=own + more)  # type: ignore[attr-defined]
        run.__annotations__ = {x.name: x.annotation for x in own + more}
        return run

    return decorate


def _hints(given: dict[str, Any]) -> "Hints":
    from justenough_jax.data.layout import Hints

    answers = {name: split_names(x) for name, x in given.items() if name in ANSWERS and x}
    pairs = [item.partition("=")[::2] for item in split_names(given.get("column"))]
    if not all(ours and theirs for ours, theirs in pairs):
        raise InputError("--column takes the model's name and yours, such as text=subject.")
    named = [name for names in answers.values() for name in names]
    return Hints(
        given["header"],
        named,
        given["sheet"],
        lines=bool(given.get("lines")),
        answers=answers,
        stand_ins=dict(pairs),
    )


def naming(hints: "Hints", names: Iterable[str | None]) -> "Hints":
    """With more columns that the user has named, and that a header would therefore hold."""
    return hints._replace(names=[*hints.names, *filter(None, names)])


def rows_given(
    model: "Model", data: str | None, text: str | None, hints: "Hints", to_learn: bool = False
) -> "DataTable":
    """The rows of DATA, or the one message in --text or on standard input."""
    from justenough_jax.apps.model import evaluation
    from justenough_jax.data import messages, sources

    if data is not None and text is not None:
        raise InputError("Give either DATA or --text, not both.")
    if data not in (None, "-"):
        hints = evaluation.expecting(model.schema, hints)
        return sources.load(data, hints).table if to_learn else evaluation.test_table(data, hints)
    if hints.lines:
        raise InputError("--lines needs DATA, a file with a message on each line.")
    if text is not None:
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
    return table
