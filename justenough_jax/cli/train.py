"""`justenough train`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from justenough_jax import terminal
from justenough_jax.cli import common, tables
from justenough_jax.cli.common import Data, Device, Header, Json, Seed, Sheet
from justenough_jax.cli.runtime import computing_on
from justenough_jax.errors import InputError

if TYPE_CHECKING:
    from justenough_jax.model.kinds import Model
    from justenough_jax.model.training import Task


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
    from justenough_jax import checks
    from justenough_jax.data import sources
    from justenough_jax.model import evaluation, schema, storage, training

    options: dict[Kind, dict[str, Any]] = {
        Kind.MLP: {
            "hidden_layer_sizes": _sizes(layers),
            "activation": activation,
            "cost": cost,
            "solver": optimiser,
            "learning_rate_init": learning_rate,
            "schedule": schedule,
            "max_iter": epochs,
            "batch_size": batch_size,
            "weight_decay": weight_decay,
            "label_smoothing": label_smoothing,
            "dropout": dropout,
            "class_weight": class_weights,
            "n_estimators": ensemble,
            "augment": augment or None,
            "bfloat16": bfloat16 or None,
            "resume": resume or None,
        },
        Kind.KNN: {"k": k, "p": p},
        Kind.BAYES: {
            "variant": variant,
            "alpha": alpha,
            "no_calibration": no_calibration or None,
            "priors": priors,
            "tolerate": tolerate,
        },
    }
    options = {
        kind: {name: x for name, x in own.items() if x is not None} for kind, own in options.items()
    }
    if others := [kind for kind, own in options.items() if own and kind != model]:
        raise InputError(f"Some of these options are for --model {others[0]}, not for {model}.")
    checks.whole_number("The seed", seed, 0, 2**64 - 1)
    common.check_outputs([out, *(_beside(out, x) for x in ("curves", "confusion"))], [data, test])
    kinds = {
        "ignored": ignore,
        "number": numeric,
        "category": categorical,
        "text": text,
        "day first": day_first,
        "month first": month_first,
    }
    asked = {name: kind for kind, names in kinds.items() for name in common.split_names(names)}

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
            trained, more = _train_networks(task, options[model], seed, out)
        elif model == Kind.BAYES:
            trained, more = _train_bayes(task, options[model], seed)
        else:
            trained, more = training.train_neighbours(task, k, 2 if p is None else p, seed), {}
        storage.save(trained, out)
        _checkpoint(out).unlink(missing_ok=True)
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
    _finish(result, found, out, as_json)
    return 1 if result.get("diverged") else 0


def _finish(result: dict[str, Any], found: dict[str, Any] | None, out: Path, as_json: bool) -> None:
    from justenough_jax.data.table import listing
    from justenough_jax.report import classification, figures

    result["figures"] = []
    if "history" in result:
        result["figures"].append(str(_beside(out, "curves")))
        figures.save(
            _beside(out, "curves"),
            classification.learning_curves,
            result["history"],
            result["settings"]["best_epoch"],
        )
        result["history"] = [measures._asdict() for measures in result["history"]]
    if found:
        result["figures"].append(str(_beside(out, "confusion")))
        figures.save(_beside(out, "confusion"), classification.confusion, found)
    if result.get("diverged"):
        terminal.note(f"{result['diverged']} The best model before that was kept.", "red")
    if as_json:
        print(terminal.to_json(result))
        return
    shown = {
        name: f"{x:.3g}" if isinstance(x, float) else x
        for name, x in result["settings"].items()
        if x
    }
    terminal.say(
        "Settings: "
        + ", ".join(f"{name.replace('_', ' ')} {x}" for name, x in shown.items())
        + "\n"
    )
    for kind in dict.fromkeys(result.get("likelihoods", {}).values()):
        names = [name for name, own in result["likelihoods"].items() if own == kind]
        terminal.say(f"{kind.capitalize()}: {listing(names)}")
    tables.show_words(result.get("telling_words", {}))
    if found:
        tables.show_metrics(found)
    terminal.say(f"Wrote {', '.join([str(out), *result['figures']])}.")


def _train_networks(
    task: "Task", options: dict[str, Any], seed: int, out: Path
) -> tuple["Model", dict[str, Any]]:
    from justenough_jax.model import training

    saved, resume = _checkpoint(out), options.pop("resume", False)
    if resume != saved.exists():
        terminal.note(
            "There is no checkpoint to resume from."
            if resume
            else f"Starting again, in place of {saved}: --resume would carry on from it."
        )
    if "class_weight" in options:
        options["class_weight"] = _weights(options["class_weight"], task.labels)
    with terminal.progress() as bar:
        job = bar.add_task("Training", total=None)

        def on_epoch(progress: Any, epochs: int) -> None:
            done, text = (
                len(progress.history),
                f"validation accuracy {progress.history[-1].validation_accuracy:.2%}",
            )
            bar.update(job, completed=done, total=epochs, description=text)
            if bar.disable and done % -(-epochs // 10) == 0:
                terminal.note(f"Epoch {done} of {epochs}: {text}")

        try:
            trained, estimator = training.train_networks(
                task, options, seed, saved, resume and saved.exists(), on_epoch
            )
        except KeyboardInterrupt:
            terminal.note("Stopped. Add --resume to the same command to carry on.")
            raise
    return trained, {"history": estimator.history_, "diverged": estimator.advice_ or None}


def _train_bayes(
    task: "Task", options: dict[str, Any], seed: int
) -> tuple["Model", dict[str, Any]]:
    from justenough_jax import checks
    from justenough_jax.model import bayes, bayes_training, explanation
    from justenough_jax.naive_bayes import columns, selection

    fixed = selection.Fixed(
        options.get("variant"), options.get("alpha"), "no_calibration" not in options
    )
    checks.choice("variant", options.get("variant", "multinomial"), dict.fromkeys(columns.TEXT))
    checks.within("--alpha", options.get("alpha", 1), 1e-10, 1e10)
    priors, tolerated = (
        common.by_label(options[name], task.labels, f"--{name}") if name in options else {}
        for name in ("priors", "tolerate")
    )
    terminal.note("Counting, and choosing the settings on held-out folds.")
    trained = bayes_training.train(task, fixed, priors, tolerated, seed)
    assert isinstance(trained.learned, bayes.Bayes)
    likelihoods = {
        name: column.likelihood for name, column in trained.learned.mixed.columns.items()
    }
    return trained, {
        "likelihoods": likelihoods,
        "telling_words": explanation.telling_words(trained),
    }


def _checkpoint(out: Path) -> Path:
    return out.with_name(f"{out.name}.checkpoint")


def _beside(out: Path, figure: str) -> Path:
    return out.parent / f"{out.name.removesuffix('.safetensors')}.{figure}.png"


def _sizes(layers: str | None) -> tuple[int, ...] | None:
    if layers is None:
        return None
    sizes = [] if layers.lower() == "none" else common.split_names([layers])
    if not all(size.isdecimal() for size in sizes):
        raise InputError(f"--layers takes sizes such as 500,200, or none; not {layers!r}.")
    return tuple(map(int, sizes))


def _weights(text: str, labels: tuple[str, ...]) -> str | dict[int, float]:
    return (
        "balanced"
        if text.lower() == "balanced"
        else common.by_label(text, labels, "--class-weights")
    )
