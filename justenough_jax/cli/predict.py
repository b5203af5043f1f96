"""`justenough predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from justenough_jax._support import files, terminal
from justenough_jax.cli import common
from justenough_jax.cli.runtime import computing_on


def predict(
    file: common.ModelFile,
    data: common.OptionalData = None,
    text: common.Text = None,
    out: Annotated[
        Path | None, typer.Option(help="Write every row's probabilities to this CSV file.")
    ] = None,
    header: common.Header = None,
    sheet: common.Sheet = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    as_json: common.Json = False,
) -> None:
    """Give each row a label, and the probability of each class."""
    from justenough_jax.model import evaluation, storage

    files.check_outputs([out], [file, data])
    with computing_on(device):
        model = storage.load(file)
        table = common.rows_given(model, data, text, common.reading_hints(header, sheet))
        probabilities, predicted = evaluation.predict(model, table)

    def rows() -> Iterator[tuple[int, list[float]]]:
        """One at a time: as Python's lists, they would take many times the array's memory."""
        return ((c, p.tolist()) for c, p in zip(predicted, probabilities, strict=True))

    labels, count = model.labels, len(predicted)
    places = table.places.tolist() if table.places is not None and data not in (None, "-") else []
    if out:
        names = list(map(files.escape_formula, labels))
        keys = list(map(files.escape_formula, places)) or range(count)
        heading = ["message" if places else "row", "label", *(f"P({label})" for label in labels)]
        files.write_csv(
            out, heading, ([key, names[c], *p] for key, (c, p) in zip(keys, rows(), strict=True))
        )
    if as_json:
        found = [
            {"label": labels[c], "probabilities": dict(zip(labels, p, strict=True))}
            for c, p in rows()
        ]
        for prediction, place in zip(found, places, strict=False):
            prediction["message"] = place
        print(terminal.to_json({"predictions": found}))
    elif out:
        terminal.say(f"Wrote {count:,} predictions to {out}.")
    else:
        names = [terminal.plain(" ".join(label.split())) for label in labels]
        ends = [f"\t{terminal.plain(place)}" for place in places] or [""] * count
        lines = zip(rows(), ends, strict=True)
        print("\n".join(f"{names[c]}\t{p[c]:.4f}{end}" for (c, p), end in lines))
