"""A model's metrics, printed for people."""

from collections.abc import Collection
from typing import Any

from justenough_jax._support import terminal

MOST_IN_A_MATRIX = 12


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def show_metrics(metrics: dict[str, Any]) -> None:
    low, high = metrics["accuracy_interval"]
    accuracy = f"Accuracy {metrics['accuracy']:.2%} on {metrics['rows']:,} rows"
    terminal.say(f"{accuracy} (95% interval {low:.2%} to {high:.2%})", "bold")
    terminal.say(
        f"Always guessing the commonest class would get {metrics['commonest_class_share']:.2%}."
    )
    area = "" if metrics["auc"] is None else f", AUC {metrics['auc']:.4f}"
    terminal.say(f"Log loss {metrics['log_loss']:.4f}, MCC {metrics['mcc']:.3f}{area}")
    calibration = metrics["calibration"]
    terminal.say(
        f"Mean confidence {calibration['mean_confidence']:.1%}, calibration error "
        f"{calibration['error']:.1%}\n"
    )
    labels = metrics["labels"] if len(metrics["labels"]) <= MOST_IN_A_MATRIX else []
    rows = []
    for (label, x), counts in zip(metrics["classes"].items(), metrics["confusion"], strict=True):
        rates = percent(x["precision"]), percent(x["recall"])
        rows.append([label, f"{x['rows']:,}", *rates, *counts[: len(labels)]])
    header = ["class", "rows", "precision", "recall", *(f"→ {x[:12]}" for x in labels)]
    terminal.table("Each true class", header, rows)
    if metrics["unlabelled_rows"]:
        terminal.say(f"Left out {metrics['unlabelled_rows']:,} rows with no label.")
    if metrics["unknown_labels"]:
        terminal.say(
            f"The model never saw {', '.join(metrics['unknown_labels'])}, so those rows are errors."
        )
    if "groups" in metrics:
        _show_groups(metrics)


def _show_groups(metrics: dict[str, Any]) -> None:
    """With two classes, the rates of the rarer one tell all. Otherwise, show the widest gap's."""
    gaps, classes = metrics["gaps"], metrics["classes"]
    label = max(classes, key=lambda x: (round(gaps["selection_rate"][x], 9), -classes[x]["rows"]))
    rows = []
    for name, x in metrics["groups"].items():
        error, highest, lowest = (percent(1 - y) for y in (x["accuracy"], *x["accuracy_interval"]))
        overall = (
            f"{error} ({lowest} to {highest})",
            percent(x["commonest_class_share"]),
            f"{x['log_loss']:.3f}",
        )
        rates = [x["classes"][label][rate] for rate in ("selection_rate", "precision", "recall")]
        shares = map(percent, [x["calibration"]["error"], *rates])
        rows.append([name, f"{x['rows']:,}", *overall, *shares])
    measures = (
        "error (95%)",
        "commonest class",
        "log loss",
        "calibration error",
        "selected",
        "precision",
        "recall",
    )
    header = [metrics["by"], "rows", *measures]
    terminal.table(f"Each group; the last three columns are for {label}", header, rows)
    selection, recall = (percent(gaps[rate][label]) for rate in ("selection_rate", "recall"))
    terminal.say(
        f"Widest gaps among {len(gaps['groups'])} groups: error rate "
        f"{percent(gaps['error_rate'])}, selection rate {selection}, recall {recall}."
    )
    if len(gaps["groups"]) < len(rows):
        terminal.say("Groups of fewer than 20 rows are left out of the gaps.")


def show_words(words: dict[str, list[str]], only: Collection[str] = ()) -> None:
    rows = [[label, "  ".join(own)] for label, own in words.items() if not only or label in only]
    if rows:
        terminal.table("The most telling words of each class", ["class", "words"], rows)
