"""What differs between two folders of results, and whether the seeds' noise could explain it."""

import difflib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from justenough_jax.report.folder import source_copy
from justenough_jax.report.settings import as_typed
from justenough_jax.sweep import results, statistics
from justenough_jax.sweep.columns import label, labelled
from justenough_jax.sweep.results import Row, Stored
from justenough_jax.sweep.statistics import Sample

NUMBERS = "first", "second", "difference", "low", "high"


class Side(NamedTuple):
    """One folder's runs of one setting: a metric by seed, as it was stored and as a sample."""

    stored: dict[tuple[int, ...], Any]
    sample: Sample | None
    has_raised: bool


def compare(first: Path, second: Path) -> dict[str, Any]:
    """The `settings`, `versions`, `source` and `results` that differ, and how many are the `same`.

    The intervals hold together at 95%, or one in twenty would be a false alarm.
    """
    summaries = results.summary_in(first), results.summary_in(second)
    kinds = [results.by_kind(results.rows_of(summary)) for summary in summaries]
    names = [dict.fromkeys(name for name, _ in each) for each in kinds]
    shared = [name for name in names[0] if name in names[1]]
    raised = [{error["folder"] for error in summary["errors"]} for summary in summaries]
    pairs = [
        pair
        for kind in kinds[0] | kinds[1]
        if kind[0] in shared
        for pair in _pairs(kind[0], [each.get(kind, []) for each in kinds], raised)
    ]
    differing = [(place, a, b) for place, a, b in pairs if not _are_same(a, b)]
    level = statistics.together(sum(bool(a.sample and b.sample) for _, a, b in differing))
    return {
        "only_in_first": [name for name in names[0] if name not in shared],
        "only_in_second": [name for name in names[1] if name not in shared],
        "settings": [
            each
            for name in shared
            for each in _differing(*(_settings(own, name) for own in kinds), experiment=name)
        ],
        "versions": _differing(
            *(_provenance(*both, shared) for both in (summaries, summaries[::-1]))
        ),
        "source": [each for name in shared for each in _edits(name, (first, second), summaries)],
        "unfinished": [
            str(x) for x, y in zip((first, second), summaries, strict=True) if not y["complete"]
        ],
        "errors": [
            {"in": str(path), **error}
            for path, summary in zip((first, second), summaries, strict=True)
            for error in summary["errors"]
        ],
        "results": [place | _judged(a, b, level) for place, a, b in differing],
        "same": len(pairs) - len(differing),
    }


def _differing(first: dict, second: dict, **more: str) -> list[dict[str, Any]]:
    return [
        {**more, "name": name, "first": first.get(name), "second": second.get(name)}
        for name in first | second
        if _spelled(first.get(name)) != _spelled(second.get(name))
    ]


def _spelled(value: Any) -> Any:
    """A sweep's tuples were once stored as text."""
    if isinstance(value, list):
        return list(map(_spelled, value))
    return as_typed(value) if isinstance(value, tuple) else value


def _settings(kinds: dict[tuple[str, bool], list[Row]], experiment: str) -> dict[str, Any]:
    """Each setting's value, or its values if it was swept."""
    values: dict[str, dict] = {}
    for row in kinds.get((experiment, False), []) + kinds.get((experiment, True), []):
        for name, value in (row.settings | {"seed": row.seeds[0]}).items():
            values.setdefault(name, {})[value] = None
    return {name: list(x) if len(x) > 1 else next(iter(x)) for name, x in values.items()}


def _provenance(summary: Stored, other: Stored, experiments: list[str]) -> dict[str, Any]:
    """What made these results, as far as the other folder records it too."""
    sources = {
        f"{run['name']}: {words}": run["source"].get(key)
        for run in summary["experiments"]
        if run["name"] in experiments
        for key, words in (("hash", "source hash"), ("git_commit", "git commit"))
    }
    used = {
        f"{name}: {file}": digest
        for name in experiments
        if name in other["used"]
        for hashes in summary["used"].get(name, {}).values()
        for file, digest in hashes.items()
    }
    imported = {name: x for name, x in summary["releases"].items() if name in other["releases"]}
    return imported | summary["versions"] | {"device": summary["device"]} | sources | used


def _edits(experiment: str, folders: Sequence[Path], summaries: Sequence[Stored]) -> Iterator[dict]:
    """The lines that differ, in each Python file of which both folders have a copy."""
    a, b = (summary["used"].get(experiment, {}).get("code", {}) for summary in summaries)
    for name in (name for name in a if b.get(name, a[name]) != a[name]):
        paths = [(x.parent if x.is_file() else x) / source_copy(experiment, name) for x in folders]
        if all(path.is_file() for path in paths):
            old, new = (path.read_text("utf-8", "replace").splitlines() for path in paths)
            lines = difflib.unified_diff(old, new, str(paths[0]), str(paths[1]), n=1, lineterm="")
            yield {"experiment": experiment, "file": name, "lines": list(lines)}


def _pairs(
    experiment: str, both: Sequence[list[Row]], raised: Sequence[set[str]]
) -> Iterator[tuple[dict, Side, Side]]:
    """Runs are matched by the settings that either folder swept."""
    swept = list(dict.fromkeys(x for rows in both if rows for x in results.as_runs(rows).varying))
    groups: dict[tuple, tuple[list[Row], list[Row]]] = {}
    for side, rows in enumerate(both):
        for row in rows:
            values = tuple(_spelled(row.settings.get(name)) for name in swept)
            groups.setdefault(values, ([], []))[side].append(row)
    metrics = dict.fromkeys(name for rows in both for row in rows for name in row.results)
    by_setting = {x: list(map(_sides, pair, raised, [metrics] * 2)) for x, pair in groups.items()}
    for metric in metrics:
        for values, (a, b) in by_setting.items():
            if a[metric].stored or b[metric].stored:
                setting = labelled(dict(zip(swept, values, strict=True)))
                place = {"experiment": experiment, "setting": setting, "metric": metric}
                yield place, a[metric], b[metric]


def _sides(rows: list[Row], raised: set[str], metrics: dict[str, None]) -> dict[str, Side]:
    has_raised, sides = any(row.folder in raised for row in rows), {}
    for metric in metrics:
        stored = {row.seeds: row.results[metric] for row in rows if metric in row.results}
        is_numeric = stored and not any(isinstance(value, str) for value in stored.values())
        own = [x._replace(settings={}, tuned=(), results={"": x.results.get(metric)}) for x in rows]
        sample = results.as_runs(own).samples("").get(()) if is_numeric else None
        sides[metric] = Side(stored, sample, has_raised)
    return sides


def _are_same(a: Side, b: Side) -> bool:
    """Seed by seed; or, if the seeds are other ones, in having one and the same value."""
    if not (a.stored and b.stored) or a.has_raised or b.has_raised:
        return False
    if any(each.sample and np.isnan(each.sample.values).any() for each in (a, b)):
        return False
    fewer, more = sorted((a.stored, b.stored), key=len)
    if fewer.keys() <= more.keys():
        return all(_is_same(value, more[seed]) for seed, value in fewer.items())
    first, *others = (*fewer.values(), *more.values())
    return all(_is_same(first, other) for other in others)


def _is_same(x: Any, y: Any) -> bool:
    """Whole numbers and text exactly, and fractions but for rounding."""
    if x == y or not (isinstance(x, float) and isinstance(y, float)):
        return x == y
    return bool(abs(x - y) <= statistics.rounding(np.array([x, y])) < np.inf)


def _judged(a: Side, b: Side, level: float) -> dict[str, Any]:
    blank = dict.fromkeys(NUMBERS, np.nan) | {"seeds": ""}
    if a.sample and b.sample:
        found = statistics.difference(a.sample, b.sample, level)
        seeds = f"{found.seeds[0]}, paired" if found.is_paired else "{} and {}".format(*found.seeds)
        numbers = map(float, (found.first, found.second, *found.interval))
        row = dict(zip(NUMBERS, numbers, strict=True)) | {"seeds": seeds, "verdict": found.verdict}
    elif a.stored and b.stored:
        texts = (label(list(dict.fromkeys(each.stored.values()))) for each in (a, b))
        row = blank | dict(zip(NUMBERS, texts, strict=False)) | {"verdict": "the text differs"}
    else:
        name, side = ("first", a) if a.stored else ("second", b)
        value = side.sample.values.mean() if side.sample else next(iter(side.stored.values()))
        row = blank | {name: value, "verdict": f"only in the {name}"}
    if a.has_raised or b.has_raised:
        row["verdict"] = "a run raised an error, as if it had diverged"
    return row
