"""The steps of `justenough train` that differ with the model, and what it prints and draws."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from justenough_jax._support import terminal
from justenough_jax._support.errors import InputError
from justenough_jax.apps.cli import common, tables

if TYPE_CHECKING:
    from justenough_jax.apps.model.kinds import Model
    from justenough_jax.apps.model.training import Task

AS_ESTIMATOR = {
    "optimiser": "solver",
    "learning_rate": "learning_rate_init",
    "epochs": "max_iter",
    "class_weights": "class_weight",
    "ensemble": "n_estimators",
}


def finish(
    result: dict[str, Any], metrics: dict[str, Any] | None, out: Path, as_json: bool
) -> None:
    from justenough_jax import figures
    from justenough_jax.apps.model import plots
    from justenough_jax.data.table import listing

    result["figures"] = []
    if "history" in result:
        result["figures"].append(str(beside(out, "curves")))
        best = result["settings"]["best_epoch"]
        figures.save(beside(out, "curves"), plots.learning_curves, result["history"], best)
        result["history"] = [measures._asdict() for measures in result["history"]]
    if metrics:
        result["figures"].append(str(beside(out, "confusion")))
        figures.save(beside(out, "confusion"), plots.confusion, metrics)
    if result.get("diverged"):
        terminal.note(f"{result['diverged']} The best model before that was kept.", "red")
    if as_json:
        print(terminal.to_json(result))
        return
    shown = {
        name: f"{x:.3g}" if isinstance(x, float) else x
        for name, x in result["settings"].items()
        if x and name not in ("held_out_of", "copies")
    }
    settings = ", ".join(f"{name.replace('_', ' ')} {x}" for name, x in shown.items())
    terminal.say(f"Settings: {settings}\n")
    for kind in dict.fromkeys(result.get("likelihoods", {}).values()):
        names = [name for name, own in result["likelihoods"].items() if own == kind]
        terminal.say(f"{kind.capitalize()}: {listing(names)}")
    tables.show_words(result.get("telling_words", {}))
    if metrics:
        tables.show_metrics(metrics)
    terminal.say(f"Wrote {', '.join([str(out), *result['figures']])}.")


def networks(
    task: "Task", options: dict[str, Any], seed: int, out: Path
) -> tuple["Model", dict[str, Any]]:
    from justenough_jax.apps.model import network_training

    options = {AS_ESTIMATOR.get(name, name): value for name, value in options.items()}
    saved, resume = checkpoint_of(out), options.pop("resume", False)
    if saved.exists() and not resume:
        raise InputError(
            f"{saved} holds a run that was stopped. Add --resume to carry on from it, or else "
            "delete it or choose another --out."
        )
    if resume and not saved.exists():
        terminal.note("There is no checkpoint to resume from.")
    if "layers" in options:
        options["hidden_layer_sizes"] = _layer_sizes(options.pop("layers"))
    if "class_weight" in options:
        options["class_weight"] = _weights(options["class_weight"], task.labels)
    commonest = max(Counter(task.y.tolist()).values()) / len(task.y)
    with terminal.progress() as bar:
        job = bar.add_task("Training", total=None)

        def on_epoch(progress: Any, epochs: int) -> None:
            done = len(progress.history)
            text = f"validation accuracy {progress.history[-1].validation_accuracy:.2%}"
            text += f" (commonest class {commonest:.0%})"
            bar.update(job, completed=done, total=epochs, description=text)
            if bar.disable and done % -(-epochs // 10) == 0:
                terminal.note(f"Epoch {done} of {epochs}: {text}")

        try:
            trained, estimator = network_training.train(
                task, options, seed, saved, resume and saved.exists(), on_epoch
            )
        except KeyboardInterrupt:
            terminal.note("Stopped. Add --resume to the same command to carry on.")
            raise
    return trained, {"history": estimator.history_, "diverged": estimator.advice_ or None}


def naive_bayes(task: "Task", options: dict[str, Any], seed: int) -> tuple["Model", dict[str, Any]]:
    from justenough_jax.apps.model import bayes_training, explanation
    from justenough_jax.estimators import selection

    fixed = selection.Fixed(
        options.get("variant"), options.get("alpha"), "no_calibration" not in options
    )
    priors, tolerated = (
        common.by_label(options[name], task.labels, f"--{name}") if name in options else {}
        for name in ("priors", "tolerate")
    )
    terminal.note("Counting, and choosing the settings on held-out folds.")
    trained = bayes_training.train(task, fixed, priors, tolerated, seed)
    likelihoods, words = explanation.likelihoods(trained), explanation.telling_words(trained)
    return trained, {"likelihoods": likelihoods, "telling_words": words}


def checkpoint_of(out: Path) -> Path:
    return out.with_name(f"{out.name}.checkpoint")


def beside(out: Path, figure: str) -> Path:
    return out.parent / f"{out.name.removesuffix('.safetensors')}.{figure}.png"


def _layer_sizes(layers: str) -> tuple[int, ...]:
    sizes = [] if layers.lower() == "none" else common.split_names([layers])
    if not all(size.isdecimal() for size in sizes):
        raise InputError(f"--layers takes sizes such as 500,200, or none; not {layers!r}.")
    return tuple(map(int, sizes))


def _weights(text: str, labels: tuple[str, ...]) -> str | dict[int, float]:
    if text.lower() == "balanced":
        return "balanced"
    return common.by_label(text, labels, "--class-weights")
