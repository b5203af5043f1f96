"""Run experiments one after another, keeping each as it ends, and then draw the page."""

import tempfile
import traceback
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from justenough_jax import devices
from justenough_jax._support import files, scripts, terminal
from justenough_jax._support.errors import InputError, described
from justenough_jax.report import rows, sections, store
from justenough_jax.report.experiment import Experiment, perform
from justenough_jax.report.settings import Request, configure
from justenough_jax.report.store import Job, Stored
from justenough_jax.sweep import journal, provenance
from justenough_jax.sweep.columns import short

ALWAYS_SUMMARISED = 100  # runs; after that, the summary is rewritten at every hundredth


class Failure(NamedTuple):
    job: Job
    error: BaseException


def reproduce(
    experiments: Sequence[Experiment], request: Request, out: Path, resume: bool = False
) -> Stored:
    """Do each run that is asked for, fill the folder `out`, and return its `results.json`."""
    configs = configure({each.name: each.config for each in experiments}, request)
    jobs = []
    for each in experiments:
        source = {
            "file": each.command,
            "hash": provenance.source_hash(each.file),
            "git_commit": provenance.git_commit(each.file.parent),
        }
        jobs += [Job(each, config, source) for config in configs[each.name]]
    if resume and jax.process_count() > 1:
        raise InputError("--resume works on one host only.")
    if jax.process_index() > 0:  # the hosts may share a disk, and only the first writes to it
        with tempfile.TemporaryDirectory() as scratch:
            return _fill(Path(scratch), jobs, resume)
    files.check_writable(out / "results.json")
    with files.exclusively(out):
        return _fill(out, jobs, resume)


def _fill(out: Path, jobs: Sequence[Job], resume: bool) -> Stored:
    aside = store.begin(out, jobs, resume)
    runs: list[Stored] = []
    failures: list[Failure] = []
    try:
        for position, (job, headline) in enumerate(zip(jobs, _headlines(jobs), strict=True), 1):
            run, name = store.stored(out, job), job.experiment.name
            terminal.note(f"[{position}/{len(jobs)}] {name}: {'already done' if run else headline}")
            outcome = run or _attempt(out, job)
            (failures if isinstance(outcome, Failure) else runs).append(outcome)  # type: ignore[arg-type]
            if not run and (position < ALWAYS_SUMMARISED or position % ALWAYS_SUMMARISED == 0):
                _write_summary(out, runs, failures, len(jobs))
        summary = _write_summary(out, runs, failures, len(jobs))
        files.write(out / "report.html", sections.page_of(out, jobs, summary))
        aside = None if aside and store.discard_if_repeated(aside, out) else aside
    except KeyboardInterrupt:
        terminal.note(
            f"Stopped. {len(runs)} of {len(jobs)} runs are kept in {out}. To go on, add --resume."
        )
        raise
    finally:
        if aside:
            terminal.note(f"What was in {out} before is now in {aside}.")
    if not runs and isinstance(failures[0].error, InputError):
        raise failures[0].error
    return summary


def _headlines(jobs: Sequence[Job]) -> list[str]:
    """Each run's question; or, for one of several, the settings that tell it from the others."""
    values: dict[tuple[str, str], set] = defaultdict(set)
    for job in jobs:
        for name, value in vars(job.config).items():
            values[job.experiment.name, name].add(value)
    return [
        ", ".join(
            f"{x}={short(y)}"
            for x, y in vars(job.config).items()
            if len(values[job.experiment.name, x]) > 1
        )
        or job.experiment.question
        for job in jobs
    ]


def _attempt(out: Path, job: Job) -> Stored | Failure:
    try:
        with scripts.beside(job.experiment.file), journal.kept_in(out / job.folder / "sweeps"):
            record = perform(job.experiment, job.config)
    except (Exception, SystemExit) as error:  # one experiment must not cost the others
        files.write(out / job.folder / "error.txt", traceback.format_exc())
        terminal.note(f"It failed. The traceback is in {out / job.folder / 'error.txt'}.", "red")
        return Failure(job, error)
    return store.save(out, job, record)


def _write_summary(out: Path, runs: list[Stored], failures: list[Failure], planned: int) -> Stored:
    count = len(jax.devices(devices.current().platform))
    claims = [
        {"experiment": run["name"], **claim, "folder": run["folder"]}
        for run in runs
        for claim in run["claims"]
    ]
    summary: dict[str, Any] = {
        "format": store.FORMAT,
        "holds": len(runs) == planned and all(claim["holds"] for claim in claims),
        "complete": len(runs) == planned,
        "claims": claims,
        "experiments": [{x: y for x, y in run.items() if x != "claims"} for run in runs],
        "errors": [
            {
                "experiment": job.experiment.name,
                "settings": job.settings,
                "folder": job.folder,
                "error": described(error, job.experiment.file),
            }
            for job, error in failures
        ],
        "device": provenance.device_kind() + f" × {count}" * (count > 1),
        "versions": provenance.versions(),
    }
    rows.write_rows(out / "runs.csv", rows.rows_of(summary))
    files.write(out / "results.json", terminal.to_json(summary, indent=1))
    return summary
