"""The report's page, drawn from stored runs: a section for each experiment."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from justenough_jax.figures import Plot
from justenough_jax.report import exports, page, rows
from justenough_jax.report.settings import as_typed
from justenough_jax.report.store import Job, Stored

MOST_PLOTS = 6  # of a swept experiment's metrics


def page_of(out: Path, jobs: Sequence[Job], summary: Stored) -> str:
    """For an experiment with several runs, this also fills `summaries/`."""
    names = dict.fromkeys(job.experiment.name for job in jobs)
    sections = [
        _section(out, [x for x in jobs if x.experiment.name == name], summary) for name in names
    ]
    are_ours = all(job.experiment.command == job.experiment.name for job in jobs)
    return page.render(
        "report", "report.html", sections=sections, summary=summary, are_ours=are_ours
    )


def own_rows(summary: Stored, name: str) -> list[rows.Row]:
    """The rows to summarise: none, if the experiment was run only once."""
    is_repeated = sum(run["name"] == name for run in summary["experiments"]) > 1
    return [row for row in rows.rows_of(summary) if row.experiment == name] if is_repeated else []


def _section(out: Path, jobs: Sequence[Job], summary: Stored) -> dict[str, Any]:
    experiment = jobs[0].experiment
    runs = [run for run in summary["experiments"] if run["name"] == experiment.name]
    claims = [claim for claim in summary["claims"] if claim["experiment"] == experiment.name]
    own, stem = (
        own_rows(summary, experiment.name),
        out / "summaries" / experiment.name.replace(".", "_"),
    )
    table, plots = rows.summarised(own), []
    if table.rows:
        exports.write_table(table, stem)
    swept = [(x, y) for x, y in rows.by_metric(own).items() if rows.varying(y)]
    for number, (metric, having) in enumerate(swept[:MOST_PLOTS], 1):
        metric_runs, path = rows.as_runs(having, metric), stem.with_name(f"{stem.name}-{number}")
        figure, caption = metric_runs.plot(metric_runs.results[0])
        exports.write_figure(figure, path)
        plots.append(
            _shown(
                path.parent,
                exports.described(f"{path.name}.svg", Plot(figure, f"{metric}. {caption}")),
            )
        )
    first: Stored = runs[0] if runs else {"figures": [], "folder": ""}
    return {
        "experiment": experiment,
        "runs": runs,
        "claims": claims,
        "shown_claims": [x for x in claims if x["folder"] == first["folder"] or not x["holds"]],
        "errors": [x for x in summary["errors"] if x["experiment"] == experiment.name],
        "summary_table": table,
        "summary_figures": plots,
        "figures": [_shown(out / first["folder"], x) for x in first["figures"]],
        "command": _command(jobs),
    }


def _shown(folder: Path, figure: dict[str, Any]) -> dict[str, Any]:
    path = folder / figure["file"]
    content = path.read_bytes() if path.exists() else b""
    return figure | {"figure": content, "id": f"{folder.name}-{path.stem}"}


def _command(jobs: Sequence[Job]) -> str:
    """What repeats these runs, from any folder."""
    values = {
        name: list(dict.fromkeys(getattr(job.config, name) for job in jobs))
        for name in jobs[0].settings
    }
    seeds = values.pop("seed")
    words = ["justenough", "reproduce", jobs[0].experiment.command, "--seed", str(seeds[0])]
    words += ["--seeds", str(len(seeds))] * (len(seeds) > 1)
    for name, each in values.items():
        if name == "full" and len(each) == 1:
            words += ["--full"] * each[0]
            continue
        texts = list(map(as_typed, each))
        between = ";" if any("," in text for text in texts) else ","
        words += ["--sweep" if len(each) > 1 else "--set", f"{name}={between.join(texts)}"]
    return shlex.join(words)
