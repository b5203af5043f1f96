"""What differs between two folders of results, and whether the seeds' noise could explain it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from justenough_jax.report import rows, store
from justenough_jax.report.rows import Row
from justenough_jax.report.store import Stored
from justenough_jax.sweep.columns import short
from justenough_jax.sweep.runs import LEVEL, half_width

ROUNDING = 1e-6  # relative: what another device or version may change

Sample = dict[tuple[int, ...], float]  # a metric, by seed


def compare(first: Path, second: Path) -> dict[str, Any]:
    """The `settings`, `versions` and `results` that differ, and the number that are the `same`.

    The intervals hold together at 95% (Bonferroni), or one in twenty would be a false alarm.
    """
    summaries = store.summary_in(first), store.summary_in(second)
    every = [rows.rows_of(summary) for summary in summaries]
    names = dict.fromkeys(row.experiment for each in every for row in each)
    own = {
        name: [[row for row in each if row.experiment == name] for each in every] for name in names
    }
    shared = {name: pair for name, pair in own.items() if all(pair)}
    pairs = [each for name, pair in shared.items() for each in _samples(name, *pair)]
    differing = [(place, a, b) for place, a, b in pairs if not _are_same(a, b)]
    level = 1 - (1 - LEVEL) / max(1, len(differing))
    return {
        "only_in_first": [name for name, (_, other) in own.items() if not other],
        "only_in_second": [name for name, (other, _) in own.items() if not other],
        "settings": [
            x
            for name, pair in shared.items()
            for x in _differing(*map(_settings, pair), experiment=name)
        ],
        "versions": _differing(*(_provenance(summary, list(shared)) for summary in summaries)),
        "results": [place | _judged(a, b, level) for place, a, b in differing],
        "same": len(pairs) - len(differing),
    }


def _differing(first: dict, second: dict, **more: str) -> list[dict[str, Any]]:
    return [
        {**more, "name": name, "first": first.get(name), "second": second.get(name)}
        for name in first | second
        if first.get(name) != second.get(name)
    ]


def _settings(own: Sequence[Row]) -> dict[str, Any]:
    """Each setting's value, or its values if it was swept."""
    by_experiment: dict[str, dict] = {}
    for row in own:
        for name, value in (row.settings | {"seed": row.seeds[0]}).items():
            by_experiment.setdefault(name, {})[value] = None
    return {name: list(x) if len(x) > 1 else next(iter(x)) for name, x in by_experiment.items()}


def _provenance(summary: Stored, experiments: list[str]) -> dict[str, Any]:
    sources = {
        f"{run['name']}: {words}": run["source"].get(key)
        for run in summary["experiments"]
        if run["name"] in experiments
        for key, words in (("hash", "source hash"), ("git_commit", "git commit"))
    }
    return summary["versions"] | {"device": summary["device"]} | sources


def _samples(experiment: str, *both: list[Row]) -> Iterator[tuple[dict, Sample, Sample]]:
    """Runs are matched by the settings that either folder swept."""
    metrics = [rows.by_metric(each) for each in both]
    for metric in metrics[0] | metrics[1]:
        having = [each.get(metric, []) for each in metrics]
        swept = list(dict.fromkeys(name for each in having for name in rows.varying(each)))
        groups: dict[tuple, tuple[Sample, Sample]] = {}
        for side, own in enumerate(having):
            for row in own:
                pair = groups.setdefault(tuple(map(row.settings.get, swept)), ({}, {}))
                pair[side][row.seeds] = rows.value_of(row, metric)
        for values, pair in groups.items():
            setting = ", ".join(f"{x}={short(y)}" for x, y in zip(swept, values, strict=True))
            yield {"experiment": experiment, "setting": setting, "metric": metric}, *pair


def _are_same(a: Sample, b: Sample) -> bool:
    """Seed by seed; or, if the seeds are other ones, in having one and the same value."""
    values = [*a.values(), *b.values()]
    pair: Any = (
        ([a[x] for x in a], [b[x] for x in a]) if a.keys() == b.keys() else (values, values[0])
    )
    return bool(a and b) and np.allclose(pair[0], pair[1], rtol=ROUNDING, atol=0, equal_nan=True)


def _judged(a: Sample, b: Sample, level: float) -> dict[str, Any]:
    """The difference of the means. The same seeds are paired; others get Welch's interval."""
    x, y = (np.array([sample[seed] for seed in sorted(sample)]) for sample in (a, b))
    means = [each.mean() if len(each) else np.nan for each in (x, y)]
    difference, reach = means[1] - means[0], np.nan
    if a.keys() == b.keys():
        reach = half_width(y - x, level)
    elif min(len(x), len(y)) > 1:
        parts = np.array([each.var(ddof=1) / len(each) for each in (x, y)])
        spread = (parts**2 / [len(x) - 1, len(y) - 1]).sum()
        reach = (
            stdtrit(parts.sum() ** 2 / spread, (1 + level) / 2) * parts.sum() ** 0.5
            if spread
            else 0
        )
    elif a and b and len(many := max(x, y, key=len)) > 1:  # where one more seed might have fallen
        reach = half_width(many, level) * np.sqrt(len(many) + 1)
    if not (a and b):
        verdict = f"only in the {'first' if a else 'second'}"
    elif np.isnan(difference):
        verdict = "a run diverged"
    elif np.isnan(reach):
        verdict = "noise unknown: one seed"
    else:
        is_beyond = abs(difference) > max(reach, ROUNDING * abs(means[0]))
        verdict = "beyond the noise" if is_beyond else "within the noise"
    numbers = *means, difference, difference - reach, difference + reach
    return dict(zip(("first", "second", "difference", "low", "high"), numbers, strict=True)) | {
        "verdict": verdict
    }
