"""A model's metrics, printed for people."""

from collections.abc import Collection
from typing import Any

from justenough_jax._support import terminal

MOST_IN_A_MATRIX = 12


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def show_metrics(found: dict[str, Any]) -> None:
    low, high = found["accuracy_interval"]
    terminal.say(
        f"Accuracy {found['accuracy']:.2%} on {found['rows']:,} rows (95% interval {low:.2%} "
        f"to {high:.2%})",
        "bold",
    )
    area = "" if found["auc"] is None else f", AUC {found['auc']:.4f}"
    terminal.say(f"Log loss {found['log_loss']:.4f}, MCC {found['mcc']:.3f}{area}")
    calibration = found["calibration"]
    terminal.say(
        f"Mean confidence {calibration['mean_confidence']:.1%}, calibration error "
        f"{calibration['error']:.1%}\n"
    )
    labels = found["labels"] if len(found["labels"]) <= MOST_IN_A_MATRIX else []
    rows = [
        [
            label,
            f"{x['rows']:,}",
            percent(x["precision"]),
            percent(x["recall"]),
            *counts[: len(labels)],
        ]
        for (label, x), counts in zip(found["classes"].items(), found["confusion"], strict=True)
    ]
    terminal.table(
        "Each true class",
        ["class", "rows", "precision", "recall", *(f"→ {x[:12]}" for x in labels)],
        rows,
    )
    if found["unlabelled_rows"]:
        terminal.say(f"Left out {found['unlabelled_rows']:,} rows with no label.")
    if found["unknown_labels"]:
        terminal.say(
            f"The model never saw {', '.join(found['unknown_labels'])}, so those rows are errors."
        )
    if "groups" in found:
        _show_groups(found)


def _show_groups(found: dict[str, Any]) -> None:
    """With two classes, the rates of the rarer one tell all. Otherwise, show the widest gap's."""
    gaps, classes = found["gaps"], found["classes"]
    label = max(classes, key=lambda x: (round(gaps["selection_rate"][x], 9), -classes[x]["rows"]))
    rows = [
        [
            name,
            f"{x['rows']:,}",
            f"{percent(1 - x['accuracy'])} ({percent(1 - x['accuracy_interval'][1])} to "
            f"{percent(1 - x['accuracy_interval'][0])})",
            f"{x['log_loss']:.3f}",
            percent(x["calibration"]["error"]),
            *(
                percent(x["classes"][label][rate])
                for rate in ("selection_rate", "precision", "recall")
            ),
        ]
        for name, x in found["groups"].items()
    ]
    header = [
        found["by"],
        "rows",
        "error (95%)",
        "log loss",
        "calibration error",
        "selected",
        "precision",
        "recall",
    ]
    terminal.table(f"Each group; the last three columns are for {label}", header, rows)
    terminal.say(
        f"Widest gaps among {len(gaps['groups'])} groups: error rate "
        f"{percent(gaps['error_rate'])}, "
        f"selection rate {percent(gaps['selection_rate'][label])}, recall "
        f"{percent(gaps['recall'][label])}."
    )
    if len(gaps["groups"]) < len(rows):
        terminal.say("Groups of fewer than 20 rows are left out of the gaps.")


def show_words(words: dict[str, list[str]], only: Collection[str] = ()) -> None:
    rows = [
        [label, "  ".join(found)] for label, found in words.items() if not only or label in only
    ]
    if rows:
        terminal.table("The most telling words of each class", ["class", "words"], rows)
