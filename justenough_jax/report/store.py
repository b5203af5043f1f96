"""A folder of results. docs/results.md gives its format.

A run's `run.json` is written last, so a run is either whole or is done again.
"""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError
from justenough_jax.report import exports
from justenough_jax.report.experiment import Experiment, Record
from justenough_jax.report.settings import Settings
from justenough_jax.sweep import provenance

FORMAT = 2
OWN = "results.json", "runs.csv", "report.html", "runs", "summaries", "plan.json"
Stored = dict[str, Any]


class Job(NamedTuple):
    """One run that is to be done. `source` says what code does it."""

    experiment: Experiment
    config: Settings
    source: dict[str, Any]

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(json.dumps(dataclasses.asdict(self.config)))

    @property
    def folder(self) -> str:
        digest = hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()
        return f"runs/{self.experiment.name}-{digest[:10]}"


def begin(out: Path, jobs: Sequence[Job], resume: bool) -> Path | None:
    """Make the folder ready. Unless it is resumed, what it holds is moved to the path returned."""
    plan = {
        "versions": provenance.versions(),
        "the library's code": provenance.library_hash(),
        "the device": provenance.device_kind(),
        "runs": {
            job.folder: [job.experiment.name, job.source["hash"], job.settings] for job in jobs
        },
    }
    present, aside = [name for name in OWN if (out / name).exists()], None
    if "plan.json" not in present and {"runs", "summaries"} & set(present):
        raise InputError(
            f"{out} has a runs or summaries folder that is not ours. Give another --out."
        )
    if resume and present:
        _check_resumable(out, plan)
    elif present:
        aside = next(x for x in (out / "earlier" / str(i) for i in count(1)) if not x.exists())
        aside.mkdir(parents=True)
        for name in present:
            (out / name).rename(aside / name)
    files.write(out / "plan.json", json.dumps(plan, indent=1))
    return aside


def discard_if_repeated(aside: Path, out: Path) -> bool:
    """Earlier results need not be kept if the new ones are the same, in every stored number."""

    def content(folder: Path) -> Any:
        runs = [files.read_json(path) for path in sorted(folder.glob("runs/*/run.json"))]
        for run in runs:
            del run["compile_seconds"], run["run_seconds"], run["source"]["git_commit"]
        paths = sorted(
            x for x in folder.rglob("*") if x.is_file() and x.relative_to(folder).parts[0] in OWN
        )
        same = [
            x.read_bytes() for x in paths if x.suffix in (".npz", ".svg") or x.name == "plan.json"
        ]
        return runs, same, [path.relative_to(folder) for path in paths]

    if content(aside) != content(out):
        return False
    shutil.rmtree(aside)
    if not any(aside.parent.iterdir()):
        aside.parent.rmdir()
    return True


def stored(out: Path, job: Job) -> Stored | None:
    """The run, if it was finished."""
    path = out / job.folder / "run.json"
    return files.read_json(path) if path.exists() else None


def save(out: Path, job: Job, record: Record) -> Stored:
    """Write one run. A part that cannot be written costs none of the others."""
    folder, result, problems = out / job.folder, record.result, []

    def attempt(name: str, write: Any) -> str | None:
        try:
            write(folder / name)
        except Exception as error:  # a user's figure may fail to draw in any way
            if isinstance(error.__cause__, OSError):
                raise
            problems.append(f"{name} could not be written: {' '.join(str(error).split())[:200]}")
            terminal.note(f"{job.experiment.name}: {problems[-1]}", style="red")
            return None
        return name

    sweep = result.runs
    arrays = dict(result.arrays)
    if sweep:
        arrays |= {
            f"runs/{x}": sweep.table[x] for x in sweep.results if x not in sweep.table.header
        }
    if arrays:
        attempt("arrays.npz", partial(exports.write_arrays, arrays))
    for number, table in enumerate(result.tables, 1):
        attempt(f"table-{number}", partial(exports.write_table, table))
    plots: Any = result.figures
    names = [
        attempt(f"figure-{i}", partial(exports.write_figure, x.figure))
        for i, x in enumerate(plots, 1)
    ]
    run = {
        "name": job.experiment.name,
        "question": job.experiment.question,
        "answer": result.answer,
        "data": result.data,
        "settings": job.settings,
        "tables": [table._asdict() for table in result.tables],  # type: ignore[union-attr]
        "compile_seconds": record.compile_seconds,
        "run_seconds": record.run_seconds,
        "folder": job.folder,
        "source": job.source,
        "versions": provenance.versions(),
        "device": provenance.device_kind(),
        "metrics": result.metrics,
        "sweep": sweep and exports.sweep_as_json(sweep),
        "figures": [
            exports.described(f"{x}.svg", y) for x, y in zip(names, plots, strict=True) if x
        ],
        "problems": problems,
        "claims": [claim._asdict() for claim in result.claims],
    }
    text = terminal.to_json(run, indent=1)
    files.write(folder / "run.json", text)
    (folder / "error.txt").unlink(missing_ok=True)
    shutil.rmtree(folder / "sweeps", ignore_errors=True)
    return json.loads(text)


def summary_in(folder: Path) -> Stored:
    """A folder's results.json, of any release."""
    path = folder if folder.is_file() else folder / "results.json"
    if not path.is_file():
        raise InputError(f"There is no results.json in {folder}.")
    summary = files.read_json(path)
    if not {"experiments", "claims", "versions", "device"} <= summary.keys():
        raise InputError(f"{path} was not written by justenough reproduce.")
    if summary.get("format", 1) > FORMAT:
        raise InputError(f"{path} is from a later release. Upgrade justenough_jax to read it.")
    for run in summary["experiments"]:  # format 1 had one run of each, and no metrics
        own: Stored = {"metrics": {}, "sweep": None, "source": {}, "folder": None}
        run.update(own | run)
    return summary


def _check_resumable(out: Path, plan: dict[str, Any]) -> None:
    """The new plan may add runs to the old, and may change none."""
    before = files.read_json(out / "plan.json") if (out / "plan.json").exists() else {}
    changed = [] if before else ["it does not say what code made it"]
    for name in before.keys() & plan.keys() - {"runs"}:
        changed += [f"{name} changed, from {before[name]} to {plan[name]}"] * (
            before[name] != plan[name]
        )
    for folder, (name, source, settings) in before.get("runs", {}).items():
        rivals = [other for each, _, other in plan["runs"].values() if each == name]
        if not rivals:
            changed.append(f"it holds {name}, which is not asked for now")
        elif folder not in plan["runs"]:
            nearest = min(
                rivals, key=lambda other: sum(other.get(x) != y for x, y in settings.items())
            )
            named = ", ".join(f"{x}={y}" for x, y in settings.items() if nearest.get(x) != y)
            changed.append(f"the settings differ: {name} was run with {named or 'fewer of them'}")
        elif plan["runs"][folder][1] != source:
            changed.append(f"the code of {name} has changed")
    if changed:
        raise InputError(
            f"{out} cannot be resumed, because {changed[0]}. Leave out --resume to start afresh: "
            "what is there will be kept."
        )
