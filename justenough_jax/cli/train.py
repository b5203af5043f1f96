"""`justenough train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError
from justenough_jax.cli import common, train_steps
from justenough_jax.cli.common import Data, Device, Header, Json, Seed, Sheet
from justenough_jax.cli.runtime import computing_on


class Kind(StrEnum):
    MLP = "mlp"
    KNN = "knn"
    BAYES = "naive-bayes"


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


def _columns(text: str, *names: str) -> Any:
    return _option("Reading the columns", text, *names, metavar="COL,…")


Names = list[str] | None
MLP, KNN, BAYES = (f"For --model {kind}" for kind in Kind)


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
    ignore: Annotated[Names, _columns("Do not learn from these.")] = None,
    numeric: Annotated[Names, _columns("Read these as numbers.")] = None,
    categorical: Annotated[Names, _columns("Read these as categories.")] = None,
    text: Annotated[Names, _columns("Read these as free text.")] = None,
    day_first: Annotated[Names, _columns("Read these as dates such as 31/12/2026.")] = None,
    month_first: Annotated[Names, _columns("Read these as dates such as 12/31/2026.")] = None,
    header: Header = None,
    sheet: Sheet = None,
    layers: Annotated[
        str | None, _option(MLP, "Hidden layers' sizes, such as 500,200; or none.")
    ] = None,
    activation: Annotated[str | None, _option(MLP, "relu, sigmoid, tanh or gelu.")] = None,
    cost: Annotated[str | None, _option(MLP, "xe or tse.")] = None,
    optimiser: Annotated[
        str | None,
        _option(MLP, "adamw, adam, rmsprop, momentum or sgd.", "--optimiser", "--optimizer"),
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
) -> int:
    """Train a classifier on your data, test it, and save it."""
    from justenough_jax.data import sources
    from justenough_jax.model import evaluation, schema, storage, training

    options = _options_for(model, context)
    files.check_outputs(
        [out, *(train_steps.beside(out, x) for x in ("curves", "confusion"))], [data, test]
    )
    kinds = "ignored", "number", "category", "text", "day first", "month first"
    lists = zip(kinds, (ignore, numeric, categorical, text, day_first, month_first), strict=True)
    asked = {name: kind for kind, names in lists for name in common.split_names(names)}

    with computing_on(device):
        hints = common.reading_hints(header, sheet, [*asked, *filter(None, [target])])
        source = sources.load(data, hints)
        names = source.table.names if source.table.has_header else []
        tested = None if test is None else evaluation.test_table(test, hints._replace(names=names))
        task = training.prepare(
            source, tested, target, asked, reads_text=model == Kind.BAYES, seed=seed
        )
        notes = [*source.table.notes, *(tested.notes if tested else ()), *task.notes]
        title = (
            f"{len(source.table):,} rows, {'with a' if source.table.has_header else 'no'} header"
        )
        terminal.table(
            title, ["column", "read as", ""], schema.summary(task.schema), stderr=as_json
        )
        common.tell(notes)

        if model == Kind.MLP:
            trained, more = train_steps.networks(task, options, seed, out)
        elif model == Kind.BAYES:
            trained, more = train_steps.naive_bayes(task, options, seed)
        else:
            trained, more = training.train_neighbours(task, k, 2 if p is None else p, seed), {}
        storage.save(trained, out)
        if model == Kind.MLP:
            train_steps.checkpoint_of(out).unlink(missing_ok=True)
        found = None if task.test is None else evaluation.evaluate(trained, task.test)

    result = {
        **(found or {"accuracy": None, "log_loss": None, "labels": trained.labels}),
        "rows": len(source.table),
        "training_rows": trained.rows,
        "test_rows": found["rows"] if found else 0,
        "model": str(out),
        "target": task.schema.target,
        "columns": {field.name: field.kind for field in task.schema.fields},
        "settings": trained.settings,
        "notes": notes,
        **more,
    }
    train_steps.finish(result, found, out, as_json)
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
