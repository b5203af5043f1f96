"""`justenough predict`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from justenough_jax._support import files, terminal
from justenough_jax.apps.cli import common, reading
from justenough_jax.apps.cli.runtime import computing_on

if TYPE_CHECKING:
    from justenough_jax.apps.model.evaluation import Answer


@reading.with_options(*reading.TO_APPLY)
def predict(
    file: common.ModelFile,
    data: common.OptionalData = None,
    text: common.Text = None,
    out: Annotated[
        Path | None, typer.Option(help="Write every row's probabilities to this CSV file.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL,…", help="Columns to copy beside the predictions."),
    ] = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    as_json: common.Json = False,
    *,
    hints: Any,
) -> None:
    """Give each row a label, and the probability of each class."""
    from justenough_jax.apps.model import evaluation, storage

    files.check_outputs([out], [file, data])
    with computing_on(device):
        model = storage.load(file)
        names = common.split_names(keep)
        table = reading.rows_given(model, data, text, reading.naming(hints, names))
        kept = [table.column(name) for name in names]
        prediction = evaluation.predict(model, table)
    common.tell(prediction.reading["notes"])
    answers = evaluation.answers(model, table, prediction, kept)
    has_places = table.places is not None and data not in (None, "-")
    if out:
        key = "message" if has_places else "row"
        heading = [
            key,
            *(x.name for x in kept),
            "label",
            *(f"P({label})" for label in model.labels),
        ]
        files.write_csv(out, heading, (_as_row(x, has_places, len(model.labels)) for x in answers))
        answers = evaluation.answers(model, table, prediction, kept)
    if as_json:
        predictions = [_as_json(x, model.labels, names, has_places) for x in answers]
        print(terminal.to_json({"predictions": predictions, **prediction.reading}))
    elif out:
        terminal.say(f"Wrote {len(table) + len(table.empty):,} predictions to {out}.")
    else:
        sys.stdout.writelines(_as_line(x, has_places) for x in answers)


def _as_row(answer: "Answer", has_place: bool, classes: int) -> list[Any]:
    key = files.escape_formula(answer.place) if has_place else answer.row
    texts = map(files.escape_formula, [*answer.kept, answer.label or ""])
    return [key, *texts, *answer.probabilities, *[""] * (classes - len(answer.probabilities))]


def _as_json(
    answer: "Answer", labels: Sequence[str], kept: list[str], has_place: bool
) -> dict[str, Any]:
    entry = {
        "row": answer.row,
        "label": answer.label,
        "probabilities": dict(zip(labels, answer.probabilities, strict=False)),
    }
    entry |= {"message": answer.place} if has_place else {}
    return entry | ({"kept": dict(zip(kept, answer.kept, strict=True))} if kept else {})


def _as_line(answer: "Answer", has_place: bool) -> str:
    if answer.label is None:
        return "\n"
    cells = [answer.label, f"{answer.probability:.4f}", *answer.kept]
    cells = [" ".join(cell.split()) for cell in cells] + [answer.place] * has_place
    return terminal.plain("\t".join(cells)) + "\n"
