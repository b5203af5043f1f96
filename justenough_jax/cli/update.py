"""`justenough update`."""

from typing import Annotated

import typer

from justenough_jax._support import files, terminal
from justenough_jax.cli import common
from justenough_jax.cli.runtime import computing_on


def update(
    file: common.ModelFile,
    data: common.OptionalData = None,
    text: common.Text = None,
    label: Annotated[
        str | None, typer.Option(help="The class of every row, if the data has no labels.")
    ] = None,
    header: common.Header = None,
    sheet: common.Sheet = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    as_json: common.Json = False,
) -> None:
    """Teach a naive Bayes model more rows or messages, keeping its settings."""
    from justenough_jax.model import bayes_training, storage

    files.check_outputs([file], [data])
    with computing_on(device, shared=False):
        table = common.rows_given(
            storage.load(file), data, text, common.reading_hints(header, sheet), to_learn=True
        )
        model, learned, new = bayes_training.update_file(file, table, label)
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
