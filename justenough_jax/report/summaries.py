"""What an experiment's several runs come to: their means, and the differences between settings."""

import math
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from justenough_jax.report.claims import number
from justenough_jax.report.experiment import Table
from justenough_jax.sweep import Runs, results, statistics
from justenough_jax.sweep.columns import as_csv, label, labelled
from justenough_jax.sweep.results import Row, Stored
from justenough_jax.sweep.statistics import BEYOND, DIVERGED, ONE_SEED, WITHIN, Difference

MOST_SENTENCES = 6
DOUBTFUL = "could be chance, among so many"


class Study(NamedTuple):
    """`metrics` has each numeric one, with the runs that gave it."""

    metrics: list[tuple[str, Runs]]
    means: Table
    differences: Table
    sentences: list[str]


class Contrast(NamedTuple):
    """A metric with one setting, minus that with a baseline, each given in words."""

    metric: str
    setting: str
    baseline: str
    difference: Difference
    verdict: str


def studies(summary: Stored) -> dict[str, Study]:
    """One for each experiment that was run more than once."""
    metrics: dict[str, list[tuple[str, Runs]]] = {}
    kinds = results.by_kind(results.rows_of(summary))
    for (name, _), rows in kinds.items():
        if len({row.folder for row in rows}) > 1:
            runs = results.as_runs(rows)
            metrics.setdefault(name, []).extend((x, runs) for x in numeric(runs))
    return {name: _study(each) for name, each in metrics.items()}


def failed_claims(claims: Sequence[Stored], runs: Sequence[Stored]) -> list[Stored]:
    """Those of these runs, each with its run's settings in its name."""
    named = {run["folder"]: named_run(run) for run in runs}
    failed = (claim for claim in claims if not claim["holds"] and claim["folder"] in named)
    return [claim | {"name": f"{claim['name']} ({named[claim['folder']]})"} for claim in failed]


def named_run(run: Stored) -> str:
    """The settings and the seed of a run, or of an error."""
    return labelled({x: y for x, y in run["settings"].items() if x != "full" or y})


def failure(error: Stored) -> str:
    """Which run raised, and what."""
    return f"{error['experiment']} ({named_run(error)}) failed: {error['error']}"


def numeric(runs: Runs) -> list[str]:
    """The results that are not text."""
    return [x for x in runs.results if not any(isinstance(y, str) for y in runs.table[x].tolist())]


def rows_as_csv(rows: Sequence[Row]) -> str:
    """A cell is empty where its row has no such setting or metric."""
    settings = list(dict.fromkeys(name for row in rows for name in row.settings))
    metrics = dict.fromkeys(name for row in rows for name in row.results)
    has_sweep = any(row.is_inner for row in rows)
    header = ["experiment", "seed", *["experiment_seed"] * has_sweep, *settings, "diverged"]

    def cells(row: Row) -> list:
        seeds = row.seeds[-1], *row.seeds[:has_sweep]
        values = *map(row.settings.get, settings), row.diverged, *map(row.results.get, metrics)
        return [row.experiment, *seeds, *values]

    return as_csv([*header, *results.renamed(metrics, header)], map(cells, rows))


def _study(metrics: list[tuple[str, Runs]]) -> Study:
    names = list(dict.fromkeys(name for _, runs in metrics for name in runs.varying))
    parts, means = ("seeds", "diverged", "mean", "low", "high"), []
    for metric, runs in metrics:
        summary = runs.summary(metric)
        for row in (dict(zip(summary.header, each, strict=True)) for each in summary.rows):
            means.append([metric, *(_cell(row.get(x)) for x in names), *map(row.get, parts)])
    contrasts = _contrasts(metrics)
    differences = [
        [*each[:3], min(each.difference.seeds), *map(float, each.difference.interval), each.verdict]
        for each in contrasts
    ]
    return Study(
        metrics,
        Table("The mean over seeds, and its 95% interval", ["metric", *names, *parts], means),
        Table(
            "Each setting minus a baseline, seed by seed, and its 95% interval",
            ["metric", "setting", "baseline", "seeds", "difference", "low", "high", "verdict"],
            differences,
        ),
        _sentences(metrics, contrasts),
    )


def _cell(setting: Any) -> Any:
    """A table shows four digits of a number, so one that needs more is given as text."""
    if isinstance(setting, int | float):
        return setting if number(setting, 4) == number(setting, 15) else repr(setting)
    return None if setting is None else label(setting)


def _contrasts(metrics: list[tuple[str, Runs]]) -> list[Contrast]:
    """A difference is beyond the noise only if it would be with all the intervals held together."""
    pairs: list[tuple] = []
    for metric, runs in metrics:
        samples = runs.samples(metric)
        for pair in _partners(runs):
            if all(setting in samples for setting in pair):
                words = (_named(runs, setting) for setting in pair)
                pairs.append((metric, *words, samples[pair[1]], samples[pair[0]]))
    contrasts = []
    for metric, setting, baseline, a, b in pairs:
        alone = statistics.difference(a, b)
        verdict = statistics.difference(a, b, statistics.together(len(pairs))).verdict
        verdict = DOUBTFUL if alone.verdict == BEYOND != verdict else verdict
        contrasts.append(Contrast(metric, setting, baseline, alone, verdict))
    return contrasts


def _partners(runs: Runs) -> Iterator[tuple[tuple, tuple]]:
    """On a grid, each setting in turn is put back to its first value. Off one, all of them are."""
    first = {name: runs.table[name].item(0) for name in runs.varying}
    for baseline in [{x: y} for x, y in first.items()] if runs.is_grid else [first]:
        yield from runs.partners(**baseline).items()


def _sentences(metrics: list[tuple[str, Runs]], contrasts: list[Contrast]) -> list[str]:
    """Each difference read out; or, of many, the extremes and some that are beyond the noise."""
    if len(contrasts) <= MOST_SENTENCES:
        return list(map(_sentence, contrasts))
    beyond = [each for each in contrasts if each.verdict == BEYOND]
    count = f"Of {len(contrasts)} differences, {len(beyond)} can be told from the noise."
    extremes = [x for x in starmap(_extremes, metrics) if x][: MOST_SENTENCES // 2]
    return [*extremes, count, *map(_sentence, beyond[: MOST_SENTENCES - len(extremes)])]


def _extremes(metric: str, runs: Runs) -> str:
    means = {setting: each.values.mean() for setting, each in runs.samples(metric).items()}
    ranked = sorted((x for x in means if math.isfinite(means[x])), key=means.__getitem__)
    if not ranked or means[ranked[0]] == means[ranked[-1]]:
        return ""
    low, high = (f"{number(means[x], 4)} ({_named(runs, x)})" for x in (ranked[0], ranked[-1]))
    return f"The mean of {metric} runs from {low} to {high}."


def _named(runs: Runs, setting: tuple) -> str:
    values = dict(zip(runs.settings, setting, strict=True))
    return labelled({name: values[name] for name in runs.varying})


def _sentence(contrast: Contrast) -> str:
    metric, setting, baseline, found, verdict = contrast
    if verdict == DIVERGED:
        lost = baseline if math.isfinite(found.second) else setting
        return f"With {lost}, {metric} has no mean, for a run diverged or raised an error."
    change, low, high = map(float, found.interval)
    how = f"{number(abs(change), 3)} {'higher' if change > 0 else 'lower'} than"
    text = f"With {setting}, {metric} is {how if change else 'the same as'} with {baseline}"
    if verdict == ONE_SEED:
        return f"{text}. One seed cannot show the noise: add --seeds 5."
    seeds = f"{min(found.seeds)} {'paired ' * found.is_paired}seeds"
    interval = f"95% interval {low:+.3g} to {high:+.3g}, from " * (low == low)
    reading = {
        BEYOND: f"That is {BEYOND}",
        WITHIN: f"That is {WITHIN}, so there may be no difference",
        DOUBTFUL: "Among so many comparisons, that could be chance",
    }
    return f"{text} ({interval}{seeds}). {reading.get(verdict, 'There are ' + verdict)}."
