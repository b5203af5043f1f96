"""`justenough explain`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError
from justenough_jax.apps.cli import common, reading, tables
from justenough_jax.apps.cli.runtime import computing_on

LISTS = {
    "units": "Hidden units (layer.unit) that carried most of it",
    "weights": "Weights that carried most of it",
    "influential": "Training rows that pushed that way",
    "suspects": "Training rows most at odds with the rest: check their labels",
    "neighbours": "The nearest training rows",
}


@reading.with_options(*reading.TO_APPLY)
def explain(
    file: common.ModelFile,
    data: common.OptionalData = None,
    text: common.Text = None,
    row: Annotated[int | None, typer.Option(help="The row to explain, counted from 0.")] = None,
    train: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="A network's training data, to find the rows behind it."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the explanation in this .png or .svg.")
    ] = None,
    seed: common.Seed = 0,
    device: common.Device = None,
    as_json: common.Json = False,
    *,
    hints: Any,
) -> None:
    """Say why the model gave one row its label."""
    from justenough_jax.apps.model import evaluation, explanation, storage

    common.check_figure(plot)
    files.check_outputs([plot], [file, data, train])
    with computing_on(device):
        model = storage.load(file)
        table = reading.rows_given(model, data, text, hints)
        numbers = table.origins.tolist()
        row = numbers[0] if row is None and len(table) == 1 else row
        if row not in numbers:
            empty = f" Row {row} was skipped." if row is not None and 0 <= row < numbers[-1] else ""
            raise InputError(
                f"Choose a row of {table.source} with --row, from 0 to {numbers[-1]}.{empty}"
            )
        training = (
            None
            if train is None
            else evaluation.table_to_learn(model, train, hints._replace(stand_ins={}, lines=False))
        )
        explained = explanation.explain(model, table, numbers.index(row), training)
    common.tell(explained["notes"])
    if plot:
        from justenough_jax import figures
        from justenough_jax.apps.model import plots

        figures.save(
            plot, plots.explanation, explained, *explanation.pictures(model, explained, training)
        )
    if as_json:
        print(terminal.to_json(explained))
    else:
        _show(explained, "pixel " if model.schema.image_shape else "")


def _show(explained: dict[str, Any], prefix: str) -> None:
    label, rival, truth = explained["label"], explained["rival"], explained["true_label"]
    right = (
        "" if truth is None else ", which is right" if truth == label else f", but it is {truth}"
    )
    terminal.say(
        f"The model says {label} (probability {explained['probabilities'][label]:.3f}){right}.",
        "bold",
    )
    if "margin" in explained:
        terminal.say(f"Its log odds against {rival} are {explained['margin']:+.2f}:\n")
        rows = [
            [name if name.startswith("(") else prefix + name, f"{share:+.3f}"]
            for name, share in explained["strongest"]
        ]
        rest = sum(explained["contributions"].values()) - sum(
            share for _, share in explained["strongest"]
        )
        rows += [["all the others", f"{rest:+.3f}"]] * (len(rows) < len(explained["contributions"]))
        if "baseline" in explained:
            rows.append([explained["baseline_is"], f"{explained['baseline']:+.3f}"])
        terminal.table(f"Inputs for {label} (+) and for {rival} (−)", ["input", "share"], rows)
    tables.show_words(explained.get("telling_words", {}), only=(label, rival))
    for key, title in LISTS.items():
        if explained.get(key):
            cells = [
                [f"{x:.4g}" if isinstance(x, float) else x for x in each.values()]
                for each in explained[key]
            ]
            terminal.table(title, list(explained[key][0]), cells)
