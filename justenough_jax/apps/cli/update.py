"""`justenough update`."""

from typing import Annotated, Any

import typer

from justenough_jax._support import files, terminal
from justenough_jax.apps.cli import common, reading
from justenough_jax.apps.cli.runtime import computing_on


@reading.with_options(*reading.TO_APPLY)
def update(
    file: common.ModelFile,
    data: common.OptionalData = None,
    text: common.Text = None,
    label: Annotated[
        str | None, typer.Option(help="The class of every row, if the data has no labels.")
    ] = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    as_json: common.Json = False,
    *,
    hints: Any,
) -> None:
    """Teach a naive Bayes model more rows or messages, keeping its settings."""
    from justenough_jax.apps.model import bayes_training, storage

    files.check_outputs([file], [data])
    with computing_on(device, shared=False):
        table = reading.rows_given(storage.load(file), data, text, hints, to_learn=True)
        updated = bayes_training.update_file(file, table, label)
    common.tell(updated["notes"])
    if as_json:
        print(terminal.to_json(updated))
        return
    learned = f"Learned {updated['learned_rows']:,} of {updated['rows']:,} rows."
    terminal.say(f"{learned} {file} now knows {updated['total_rows']:,}.")
    if updated["new_labels"]:
        terminal.say(f"New classes: {', '.join(updated['new_labels'])}.")
