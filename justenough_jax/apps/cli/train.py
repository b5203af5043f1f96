"""`justenough train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError
from justenough_jax.apps.cli import common, reading, train_steps
from justenough_jax.apps.cli.common import Data, Device, Json, Seed
from justenough_jax.apps.cli.runtime import computing_on


class Kind(StrEnum):
    MLP = "mlp"
    KNN = "knn"
    BAYES = "naive-bayes"


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


Names = list[str] | None
MLP, KNN, BAYES = (f"For --model {kind}" for kind in Kind)


@reading.with_options(*reading.TO_TRAIN)
def train(
    context: typer.Context,
    data: Data,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    model: Annotated[
        Kind, typer.Option(case_sensitive=False, help="The kind of model.")
    ] = Kind.MLP,
    target: Annotated[str | None, typer.Option(metavar="COL", help="The label's column.")] = None,
    test: Annotated[
        str | None, typer.Option(metavar="DATA", help="Test on this, not on a held-out fifth.")
    ] = None,
    ignore: Annotated[Names, reading.columns("Do not learn from these.")] = None,
    numeric: Annotated[Names, reading.columns("Read these as numbers.")] = None,
    categorical: Annotated[Names, reading.columns("Read these as categories.")] = None,
    text: Annotated[Names, reading.columns("Read these as free text.")] = None,
    layers: Annotated[
        str | None, _option(MLP, "Hidden layers' sizes, such as 500,200; or none.")
    ] = None,
    activation: Annotated[
        str | None, _option(MLP, "relu, sigmoid, tanh, gelu or identity.")
    ] = None,
    cost: Annotated[str | None, _option(MLP, "xe or tse.")] = None,
    optimiser: Annotated[
        str | None,
        _option(
            MLP, "adamw, adam, rmsprop, momentum, nesterov or sgd.", "--optimiser", "--optimizer"
        ),
    ] = None,
    learning_rate: Annotated[float | None, _option(MLP, "The schedule's peak.")] = None,
    schedule: Annotated[str | None, _option(MLP, "one-cycle, cosine or constant.")] = None,
    epochs: Annotated[int | None, _option(MLP, "Passes over the rows.")] = None,
    batch_size: Annotated[int | None, _option(MLP, "Rows in a step.")] = None,
    weight_decay: Annotated[float | None, _option(MLP, "Decoupled, as in AdamW.")] = None,
    label_smoothing: Annotated[
        float | None, _option(MLP, "The share of each target spread out.")
    ] = None,
    dropout: Annotated[float | None, _option(MLP, "The share of hidden units dropped.")] = None,
    class_weights: Annotated[str | None, _option(MLP, "balanced, or LABEL=WEIGHT,…")] = None,
    ensemble: Annotated[
        int | None, _option(MLP, "Train this many bagged networks at once.")
    ] = None,
    augment: Annotated[
        bool, _option(MLP, "Distort the images while training.", "--augment")
    ] = False,
    bfloat16: Annotated[
        bool, _option(MLP, "Round products' inputs: quicker on accelerators.", "--bfloat16")
    ] = False,
    resume: Annotated[
        bool, _option(MLP, "Carry on from where this command was stopped.", "--resume")
    ] = False,
    k: Annotated[
        int | None, _option(KNN, "Neighbours. By default, chosen by validation.", "--k")
    ] = None,
    p: Annotated[float | None, _option(KNN, "The p of the p-norm. By default, 2.", "--p")] = None,
    variant: Annotated[
        str | None, _option(BAYES, "For text: multinomial, complement or bernoulli.")
    ] = None,
    alpha: Annotated[
        float | None, _option(BAYES, "The pseudocount. By default, chosen by validation.")
    ] = None,
    no_calibration: Annotated[
        bool, _option(BAYES, "Give the textbook posterior.", "--no-calibration")
    ] = False,
    priors: Annotated[
        str | None, _option(BAYES, "The classes' shares in use, as LABEL=SHARE,…")
    ] = None,
    tolerate: Annotated[
        str | None, _option(BAYES, "The share of a class that may be lost, as ham=0.001.")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
    *,
    hints: Any,
) -> int:
    """Train a classifier on your data, test it, and save it."""
    from justenough_jax.apps.model import evaluation, schema, storage, training
    from justenough_jax.data import sources

    options = _options_for(model, context)
    files.check_outputs(
        [out, *(train_steps.beside(out, x) for x in ("curves", "confusion"))], [data, test]
    )
    kinds = "ignored", "number", "category", "text"
    lists = zip(kinds, (ignore, numeric, categorical, text), strict=True)
    asked = {name: kind for kind, names in lists for name in common.split_names(names)}

    with computing_on(device):
        source = sources.load(data, reading.naming(hints, [*asked, target]))

        def tested(metrics: schema.Schema) -> Any:
            return evaluation.test_table(str(test), evaluation.expecting(metrics, hints))

        task = training.prepare(
            source, tested if test else None, target, asked, model == Kind.BAYES, seed
        )
        title = (
            f"{len(source.table):,} rows, {'with a' if source.table.has_header else 'no'} header"
        )
        terminal.table(
            title, ["column", "read as", ""], schema.summary(task.schema), stderr=as_json
        )
        common.tell(task.reading["notes"])

        if model == Kind.MLP:
            trained, more = train_steps.networks(task, options, seed, out)
        elif model == Kind.BAYES:
            trained, more = train_steps.naive_bayes(task, options, seed)
        else:
            trained, more = training.train_neighbours(task, k, 2 if p is None else p, seed), {}
        storage.save(trained, out)
        if model == Kind.MLP:
            train_steps.checkpoint_of(out).unlink(missing_ok=True)
        metrics = (
            None if task.test is None else evaluation.evaluate(trained, task.test, checked=False)
        )
    of_test = (
        [f"In the test data: {note}" for note in metrics["notes"]]
        if metrics and not task.held_out_of
        else []
    )
    common.tell(of_test)

    result = {
        **(metrics or {"accuracy": None, "log_loss": None, "labels": trained.labels}),
        "rows": len(source.table),
        "training_rows": trained.rows,
        "test_rows": metrics["rows"] if metrics else 0,
        "model": str(out),
        "target": task.schema.target,
        "columns": {field.name: field.kind for field in task.schema.fields},
        "settings": trained.settings,
        **task.reading,
        "notes": task.reading["notes"] + of_test,
        **more,
    }
    train_steps.finish(result, metrics, out, as_json)
    return 1 if result.get("diverged") else 0


def _options_for(model: Kind, context: typer.Context) -> dict[str, Any]:
    """Those that were given from this model's panel of the help. Another model's are an error."""
    options = {}
    for option in context.command.params:
        panel, value = getattr(option, "rich_help_panel", None), context.params[str(option.name)]
        if panel in (MLP, KNN, BAYES) and value is not None and value is not False:
            if not panel.endswith(model):
                raise InputError(f"{option.opts[0]} is {panel.lower()}, not for {model}.")
            options[str(option.name)] = value
    return options
