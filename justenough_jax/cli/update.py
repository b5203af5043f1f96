"""`justenough update`."""

from typing import Annotated

import typer

from justenough_jax import terminal
from justenough_jax.cli import common
from justenough_jax.cli.common import (
    Device,
    Header,
    Json,
    ModelFile,
    OptionalData,
    Seed,
    Sheet,
    Text,
)
from justenough_jax.cli.runtime import computing_on


def update(
    file: ModelFile,
    data: OptionalData = None,
    text: Text = None,
    label: Annotated[
        str | None, typer.Option(help="The class of every row, if the data has no labels.")
    ] = None,
    header: Header = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Teach a naive Bayes model more rows or messages, keeping its settings."""
    from filelock import FileLock

    from justenough_jax.model import bayes_training, storage

    common.check_outputs([file], [data])
    with computing_on(device, shared=False):
        table = common.rows_given(
            storage.load(file), data, text, common.reading_hints(header, sheet), to_learn=True
        )
        with FileLock(f"{file.resolve()}.lock"):  # or of two updates at once, one would be lost
            before = storage.load(file)
            model, learned = bayes_training.update(before, table, label)
            storage.save(model, file)
    new = model.labels[len(before.labels) :]
    if as_json:
        found = {
            "rows": len(table),
            "learned_rows": learned,
            "total_rows": model.rows,
            "new_labels": new,
        }
        print(terminal.to_json(found))
        return
    terminal.say(f"Learned {learned:,} of {len(table):,} rows. {file} now knows {model.rows:,}.")
    if new:
        terminal.say(f"New classes: {', '.join(new)}.")
