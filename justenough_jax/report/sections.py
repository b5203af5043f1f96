"""The report's page, drawn from stored runs: a section for each experiment."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from justenough_jax.figures import Plot
from justenough_jax.report import exports, page, summaries
from justenough_jax.report.experiment import Experiment
from justenough_jax.report.request import Plan
from justenough_jax.report.settings import Setting
from justenough_jax.report.summaries import Study
from justenough_jax.sweep.columns import label
from justenough_jax.sweep.results import Stored
from justenough_jax.sweep.store import Store

MOST_PLOTS = 6  # of a swept experiment's metrics
MOST_VALUES = 6  # of a setting, that are spelled out


def page_of(
    store: Store,
    experiments: Sequence[Experiment],
    plans: dict[str, Plan],
    summary: Stored,
    studies: dict[str, Study],
) -> str:
    """For an experiment with several runs, this also fills `summaries/`."""
    sections = []
    for each in experiments:
        jobs, options = plans[each.name]
        settings = [job.settings for job in jobs]
        words = ["justenough", "reproduce", each.command, *options, "--out", f"again/{each.name}"]
        section = _section(store, each, studies.get(each.name), summary)
        stated = list(_stated(settings, each.config.declared()))
        sections.append(section | {"command": shlex.join(words), "settings": stated})
    are_ours = all(each.is_ours for each in experiments)
    return page.render(
        "report",
        "report.html",
        sections=sections,
        summary=summary,
        are_ours=are_ours,
        named=summaries.named_run,
    )


def _section(
    store: Store, experiment: Experiment, study: Study | None, summary: Stored
) -> dict[str, Any]:
    runs = [run for run in summary["experiments"] if run["name"] == experiment.name]
    claims = [claim for claim in summary["claims"] if claim["experiment"] == experiment.name]
    first: Stored = runs[0] if runs else {"figures": [], "folder": ""}
    return {
        "experiment": experiment,
        "runs": runs,
        "claims": claims,
        "shown_claims": [x for x in claims if x["folder"] == first["folder"]]
        + summaries.failed_claims(claims, runs[1:]),
        "errors": [x for x in summary["errors"] if x["experiment"] == experiment.name],
        "study": study,
        "study_figures": _written(store, experiment.name, study) if study else [],
        "figures": [_shown(store.folder / first["folder"], x) for x in first["figures"]],
    }


def _written(store: Store, name: str, study: Study) -> list[dict[str, Any]]:
    """Store its tables and figures, and return the figures as the page shows them."""
    stem, plots = name.replace(".", "_"), []
    written: exports.Files = {}
    for suffix, table in (("", study.means), ("-differences", study.differences)):
        written |= exports.of_table(table, stem + suffix) if table.rows else {}
    swept = [(metric, runs) for metric, runs in study.metrics if runs.varying]
    for number, (metric, runs) in enumerate(swept[:MOST_PLOTS], 1):
        figure, caption = runs.plot(metric)
        written |= exports.of_figure(figure, f"{stem}-{number}")
        plots.append(
            exports.described(f"{stem}-{number}.svg", Plot(figure, f"{metric}. {caption}"))
        )
    for file, content in written.items():
        store.write(f"summaries/{file}", content)
    return [_shown(store.folder / "summaries", plot) for plot in plots]


def _shown(folder: Path, figure: dict[str, Any]) -> dict[str, Any]:
    path = folder / figure["file"]
    content = path.read_bytes() if path.exists() else b""
    return figure | {"figure": content, "id": f"{folder.name}-{path.stem}"}


def _stated(
    settings: Sequence[dict[str, Any]], declared: Mapping[str, Setting]
) -> Iterator[tuple[str, str, bool]]:
    """Each setting's values, or how many there are; its meaning; and whether it was changed."""
    for name in settings[0]:
        values, own = list(dict.fromkeys(each[name] for each in settings)), declared[name]
        if name == "seed" and values[1:] and values == [*range(values[0], values[0] + len(values))]:
            text = f"seed={values[0]} to {values[-1]}"
        elif len(values) > MOST_VALUES:
            text = f"{len(values)} values of {name}"
        else:
            text = f"{name}={' or '.join(map(label, values))}"
        if name != "full" or any(values):
            yield text, own.meaning * (name != "seed"), values != [own.default]
