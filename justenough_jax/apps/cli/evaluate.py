"""`justenough evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from justenough_jax._support import files, terminal
from justenough_jax.apps.cli import common, reading, tables
from justenough_jax.apps.cli.common import Data, Device, Json, ModelFile, Seed
from justenough_jax.apps.cli.runtime import computing_on


@reading.with_options(*reading.TO_APPLY)
def evaluate(
    file: ModelFile,
    data: Data,
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="Compare the groups of this column.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw confusion and calibration in this .png or .svg.")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
    *,
    hints: Any,
) -> None:
    """Measure a model on labelled data."""
    from justenough_jax.apps.model import evaluation, storage

    common.check_figure(plot)
    files.check_outputs([plot], [file, data])
    with computing_on(device):
        model = storage.load(file)
        table = evaluation.table_to_apply(model, data, hints)
        metrics = evaluation.evaluate(model, table, by)
    common.tell(metrics["notes"])
    if plot:
        from justenough_jax import figures
        from justenough_jax.apps.model import plots

        figures.save(plot, plots.confusion, metrics)
    if as_json:
        print(terminal.to_json(metrics))
    else:
        tables.show_metrics(metrics)
