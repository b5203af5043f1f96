"""`justenough predict`."""

from pathlib import Path
from typing import Annotated

import typer

from justenough_jax import files, terminal
from justenough_jax.cli import common
from justenough_jax.cli.common import Data, Device, Header, Json, ModelFile, Seed, Sheet


def predict(
    file: ModelFile,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(help="Write every row's probabilities to this CSV file.")
    ] = None,
    header: Header = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Give each row a label, and the probability of each class."""
    from justenough_jax.model import evaluation, storage

    common.check_outputs([out], [file, data])
    with common.computing_on(device):
        model = storage.load(file)
        table = evaluation.table_to_apply(model, data, common.reading_hints(header, sheet))
        common.tell(table.notes)
        probabilities, predicted = evaluation.predict(model, table)
    labels = model.labels
    if out:
        names = [files.inert(label) for label in labels]
        rows = (
            [row, names[c], *p.tolist()]
            for row, (c, p) in enumerate(zip(predicted, probabilities, strict=True))
        )
        files.write_csv(out, ["row", "label", *(f"P({label})" for label in labels)], rows)
    if as_json:
        pairs = zip(predicted.tolist(), probabilities.tolist(), strict=True)
        found = [
            {"label": labels[c], "probabilities": dict(zip(labels, p, strict=True))}
            for c, p in pairs
        ]
        print(terminal.to_json({"predictions": found}))
    elif out:
        terminal.say(f"Wrote {len(predicted):,} predictions to {out}.")
    else:
        names = [terminal.plain(" ".join(label.split())) for label in labels]
        print(
            "\n".join(
                f"{names[c]}\t{p[c]:.4f}" for c, p in zip(predicted, probabilities, strict=True)
            )
        )
