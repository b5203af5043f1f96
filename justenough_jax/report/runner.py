"""Run experiments one after another, keeping each run as it ends, and then draw the page."""

import glob
import json
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from justenough_jax import devices
from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError, described
from justenough_jax.report import exports, folder, sections, summaries, usage
from justenough_jax.report.folder import Job
from justenough_jax.report.request import Plan, Request, planned
from justenough_jax.report.scripts import Script
from justenough_jax.report.summaries import Study
from justenough_jax.sweep import hosts, journal, provenance, results
from justenough_jax.sweep.columns import labelled
from justenough_jax.sweep.results import Stored
from justenough_jax.sweep.store import Store, Used, hashed

ALWAYS_SUMMARISED = 100  # runs; after that, the summary is rewritten at every hundredth


def reproduce(
    scripts: Sequence[Script], request: Request, out: Path, resume: bool = False
) -> tuple[Stored, dict[str, Study]]:
    """Do each run that is asked for, and fill `out`. Returns `results.json`, and its studies."""
    configs = {each.experiment.name: each.experiment.config for each in scripts}
    by_name, plans = dict(zip(configs, scripts, strict=True)), planned(configs, request)
    if jax.process_index() > 0:  # the hosts may share a disk, and only the first writes to it
        with tempfile.TemporaryDirectory() as scratch:
            return _fill(Path(scratch), by_name, plans, resume)
    files.check_writable(out / "results.json")
    with files.exclusively(out):
        return _fill(out, by_name, plans, resume)


def _fill(
    out: Path, scripts: dict[str, Script], plans: dict[str, Plan], resume: bool
) -> tuple[Stored, dict[str, Study]]:
    jobs = [job for plan in plans.values() for job in plan.jobs]
    store, aside = folder.opened(out, resume)

    def finished_before() -> dict[str, Stored]:
        runs = folder.finished(store, jobs)
        store.check(_used_now(store, scripts))
        return runs

    done = hosts.from_the_first(finished_before)
    errors: dict[str, BaseException] = {}

    def summarised() -> Stored:
        return _write_summary(store, scripts, jobs, done, errors)

    try:
        for position, (job, headline) in enumerate(zip(jobs, _headlines(plans), strict=True), 1):
            script, is_done = scripts[job.name], job.folder in done
            headline = "already done" if is_done else headline or script.experiment.question
            terminal.note(f"[{position}/{len(jobs)}] {job.name}: {headline}")
            if _needs_fresh_code(scripts, jobs, position - 1):
                jax.clear_caches()
            if not is_done:
                _attempt(store, script, job, done, errors)
                if position < ALWAYS_SUMMARISED or position % ALWAYS_SUMMARISED == 0:
                    summarised()
        summary = summarised()
        studies = summaries.studies(summary)
        experiments = [script.experiment for script in scripts.values()]
        store.write("report.html", sections.page_of(store, experiments, plans, summary, studies))
        aside = None if aside and folder.discard_if_repeated(aside, store) else aside
    except KeyboardInterrupt:
        terminal.note(
            f"Stopped. {len(done)} of {len(jobs)} runs are kept in {out}. To go on, add --resume."
        )
        raise
    finally:
        if aside:
            terminal.note(f"What was in {out} before is now in {aside}.")
    if not done and isinstance(first := next(iter(errors.values())), InputError):
        raise first
    return summary, studies


def _used_now(store: Store, scripts: dict[str, Script]) -> Used:
    """Each thing that the finished runs used, as it is before any more are done."""
    now: dict[tuple[str, ...], str | None] = {**provenance.used()}
    for key in filter(store.used.get, store.used):
        if len(key) == 2:
            now[key] = usage.release(key[1])
        elif len(key) == 3 and key[0] in scripts and key[1] != "code":
            digest = scripts[key[0]].usage.hash_now(key[2])
            now[key] = digest or (None if key[1] == "named" else "missing")  # it may be only a flag
    return now | {x: y for each in scripts.values() for x, y in each.used_to_load.items()}


def _needs_fresh_code(scripts: dict[str, Script], jobs: Sequence[Job], i: int) -> bool:
    """Between experiments, for a user's script may have had a patch compiled into a library."""
    is_first = i == 0 or jobs[i - 1].name != jobs[i].name
    return (
        is_first
        and len(scripts) > 1
        and not all(each.experiment.is_ours for each in scripts.values())
    )


def _headlines(plans: dict[str, Plan]) -> list[str]:
    """For each run, the settings that tell it from the experiment's others."""
    headlines = []
    for plan in plans.values():
        every = [job.settings for job in plan.jobs]
        varying = [name for name in every[0] if len({each[name] for each in every}) > 1]
        headlines += [labelled({name: each[name] for name in varying}) for each in every]
    return headlines


def _attempt(
    store: Store, script: Script, job: Job, done: dict[str, Stored], errors: dict[str, Any]
) -> None:
    """Add the run to those that are `done`, or to the `errors`."""
    sweeps = f"{job.folder}/sweeps"
    try:
        with journal.kept_in(store, sweeps):
            (run, written), used = script.perform(job.given, exports.of_record)
    except (Exception, SystemExit) as error:  # one experiment must not cost the others
        errors[job.folder] = error
        store.write(f"{job.folder}/error.txt", traceback.format_exc())
        terminal.note(
            f"It failed. The traceback is in {store.shown / job.folder}/error.txt.", "red"
        )
        return
    used = {**used, **provenance.used()}
    store.check(used)
    sources = [source.content for _, source in sorted(script.usage.code.items())]
    run = {
        "name": job.name,
        "question": script.experiment.question,
        "settings": job.stored_settings,
        "folder": job.folder,
        "source": {
            "file": script.experiment.command,
            "hash": hashed(b"\0".join(sources)),
            "git_commit": script.git_commit,
        },
        "versions": provenance.versions(),
        "device": provenance.device_kind(),
        **run,
    }
    for problem in run["problems"]:
        terminal.note(f"{job.name}: {problem}", style="red")
    for name, (source, is_private) in script.usage.code.items():
        if store.written.get(copy := folder.source_copy(job.name, name)) != hashed(source):
            store.write(copy, source, private=is_private)
    for name, content in written.items():
        store.write(f"{job.folder}/{name}", content)
    store.write(f"{job.folder}/run.json", text := terminal.to_json(run, indent=1), used)
    for name in (f"{job.folder}/error.txt", *store.names(f"{glob.escape(sweeps)}/*")):
        store.remove(name)
    done[job.folder] = json.loads(text)


def _write_summary(
    store: Store,
    scripts: dict[str, Script],
    jobs: Sequence[Job],
    done: dict[str, Stored],
    errors: dict[str, BaseException],
) -> Stored:
    count = len(jax.devices(devices.current().platform))
    folders = [job.folder for job in jobs]
    runs = [done[name] for name in folders if name in done]
    claims = [
        {"experiment": run["name"], **claim, "folder": run["folder"]}
        for run in runs
        for claim in run["claims"]
    ]
    summary: Stored = {
        "format": results.FORMAT,
        "holds": len(runs) == len(jobs) and all(claim["holds"] for claim in claims),
        "complete": len(runs) == len(jobs),
        "claims": claims,
        "experiments": [{x: y for x, y in run.items() if x != "claims"} for run in runs],
        "errors": [
            {
                "experiment": job.name,
                "settings": job.stored_settings,
                "folder": name,
                "error": described(errors[name], scripts[job.name].experiment.file),
            }
            for job, name in zip(jobs, folders, strict=True)
            if name in errors
        ],
        "device": provenance.device_kind() + f" × {count}" * (count > 1),
        "versions": provenance.versions(),
        "releases": {key[1]: each for key, each in sorted(store.used.items()) if len(key) == 2},
        "used": folder.used_by_experiment(store),
    }
    place = {name: i for i, name in enumerate(folders)}
    rows = sorted(results.rows_of(summary), key=lambda row: place[row.folder])
    store.write("runs.csv", summaries.rows_as_csv(rows))
    store.write("results.json", terminal.to_json(summary, indent=1))
    return summary
