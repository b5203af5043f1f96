"""From the options of `reproduce` to each experiment's settings for each of its runs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from justenough_jax._support.errors import InputError
from justenough_jax.report.folder import Job
from justenough_jax.report.settings import Setting, Settings, as_typed
from justenough_jax.sweep import design

MOST_RUNS = 10_000
_RANGE = re.compile(r"\s*(log[_-]?)?uniform\s*\(([^,]*),([^,]*)\)\s*", re.I)
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(\[]*[)\]])")

Configs = Mapping[str, type[Settings]]


class Request(NamedTuple):
    """A change or a sweep is written `[experiment.]key=…`. `listed` is a table of settings."""

    changes: Sequence[str] = ()
    sweeps: Sequence[str] = ()
    listed: Path | None = None
    draws: int | None = None
    seed: int = 0
    seeds: int = 1
    full: bool = False


class Plan(NamedTuple):
    """An experiment's runs, and the options that would repeat them."""

    jobs: list[Job]
    options: list[str]


def planned(configs: Configs, request: Request) -> dict[str, Plan]:
    """A plan for each experiment. The seed changes fastest."""
    axes, lists = _axes(configs, request), _lists(configs, request.listed)
    drawn = [x for x in axes if any(isinstance(each, design.Range) for each in axes[x].values())]
    if bool(drawn) != bool(request.draws):
        raise InputError(
            'A random search needs both, as in --sweep "rate=log_uniform(1e-4,1)" --draws 32.'
        )
    plans = {}
    for name, own in axes.items():
        draws = request.draws if name in drawn else None
        points = design.points(own, lists.get(name), draws, request.seed, request.seeds, MOST_RUNS)
        for key, is_given in (("full", request.full), ("seed", request.seed or request.seeds > 1)):
            if is_given and key in points[0]:
                raise InputError(f"The setting {name}.{key} is given twice.")
        seeds = range(request.seed, request.seed + request.seeds)
        given = [{"seed": seed, "full": request.full, **x} for x in points for seed in seeds]
        jobs = [Job(name, values, asdict(configs[name](**values))) for values in given]
        listed = [key for key in points[0] if key not in own]
        plans[name] = Plan(jobs, _options(request, own, listed, jobs[0].settings))
    if (count := sum(len(plan.jobs) for plan in plans.values())) > MOST_RUNS:
        raise InputError(f"That is {count:,} runs, and the limit is {MOST_RUNS:,}.")
    return plans


def _options(
    request: Request, axes: Mapping[str, Any], listed: Sequence[str], first: Mapping[str, Any]
) -> list[str]:
    """What repeats an experiment's runs from any folder, even if a default should change."""
    words = [] if "seed" in (*axes, *listed) else ["--seed", str(request.seed)]
    words += ["--seeds", str(request.seeds)] * (request.seeds > 1) + ["--full"] * request.full
    words += ["--settings", str(Path(request.listed or "").absolute())] * bool(listed)
    others = [x for x in first if x not in (*axes, *listed, "seed", "full")]
    fixed = {} if "full" in (*axes, *listed) else {name: [first[name]] for name in others}
    for name, values in {**axes, **fixed}.items():
        if isinstance(values, design.Range):
            words += [
                "--sweep",
                f"{name}={'log_' * values.is_log}uniform({values.low},{values.high})",
            ]
            words += ["--draws", str(request.draws)] * ("--draws" not in words)
        else:
            texts = list(map(as_typed, values))
            between = ";" if any("," in text for text in texts) else ","
            words += ["--sweep" if texts[1:] else "--set", f"{name}={between.join(texts)}"]
    return words


def _axes(configs: Configs, request: Request) -> dict[str, dict[str, Any]]:
    """For each experiment, the values or the range of each setting that is set or swept."""
    axes: dict[str, dict[str, Any]] = {name: {} for name in configs}
    ranks: dict[tuple[str, str], int] = {}
    asked = [(x, False) for x in request.changes] + [(x, True) for x in request.sweeps]
    for text, is_sweep in asked:
        path, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{text!r} has no value. {_usage(configs)}")
        key, targets = _targets(path, configs)
        if is_sweep and key == "seed":
            raise InputError("To run several seeds, give --seeds N.")
        rank = int(len(targets) == 1)  # one experiment's own value overrides that given to several
        for name in targets:
            if ranks.get((name, key)) == rank:
                raise InputError(f"The setting {name}.{key} is given twice.")
            declared, called = configs[name].declared()[key], f"{name}.{key}"
            own = (
                _values(declared, called, value) if is_sweep else [declared.checked(called, value)]
            )
            if rank >= ranks.get((name, key), 0):
                axes[name][key], ranks[name, key] = own, rank
    return axes


def _values(declared: Setting, name: str, text: str) -> list | design.Range:
    """A range, or values with commas between. A list is in brackets, or has semicolons round it."""
    if (ends := _RANGE.fullmatch(text)) and declared.kind in (int, float) and not declared.is_list:
        low, high = (declared.checked(name, end) for end in (ends[2], ends[3]))
        return design.Range(low, high, is_log=bool(ends[1]), whole=declared.kind is int)
    texts = text.split(";") if ";" in text else _COMMA_OUTSIDE_BRACKETS.split(text)
    values = [declared.checked(name, each.strip()) for each in texts]
    if len(set(values)) < len(values):
        raise InputError(f"A value of {name} is given twice in {text!r}.")
    return values


def _lists(configs: Configs, path: Path | None) -> dict[str, list[design.Point]]:
    """For each experiment, a point for each row of the table, from the columns that it has."""
    if path is None:
        return {}
    from justenough_jax.data import numbers, sources  # here, for they need the readers' libraries
    from justenough_jax.data.layout import Hints

    table = sources.load(str(path), Hints(header=True)).table
    columns: dict[str, dict[str, list]] = {}
    for column in table.columns:
        key, targets = _targets(column.name, configs)
        cells: list = [column.cell(row) for row in range(len(column.values))]
        if "" in cells:
            raise InputError(f"Each row of {path} needs a value of {column.name}.")
        for name in targets:
            declared = configs[name].declared()[key]
            if declared.kind in (int, float) and not declared.is_list and column.levels is not None:
                read = numbers.read(column, table).values.tolist()  # as in 0,5 or 1 000
                cells = [x if x == x else cell for x, cell in zip(read, cells, strict=True)]
            if key in columns.setdefault(name, {}):
                raise InputError(f"The setting {name}.{key} is given twice in {path}.")
            columns[name][key] = [declared.checked(f"{key}, in {path},", x) for x in cells]
    rows = {name: dict.fromkeys(zip(*own.values(), strict=True)) for name, own in columns.items()}
    return {x: [dict(zip(columns[x], row, strict=True)) for row in rows[x]] for x in rows}


def _targets(path: str, configs: Configs) -> tuple[str, list[str]]:
    """The setting that `[experiment.]key` names, and the experiments that have it."""
    owner, key = _split(path)
    owned = {n: c for n, c in configs.items() if owner in ("", n.replace("-", "_"))}
    known = [name for config in owned.values() for name in config.declared()]
    if key not in known:
        key = next((x for x in known if x.casefold() == key.casefold().replace(" ", "_")), key)
    if not (targets := [name for name, config in owned.items() if key in config.declared()]):
        raise InputError(f"There is no setting {path!r}. {_usage(owned or configs)}")
    return key, targets


def _split(path: str) -> tuple[str, str]:
    owner, _, key = path.strip().replace("-", "_").rpartition(".")
    return owner, key


def _usage(configs: Configs) -> str:
    known = "".join(f"\n  {name}: {', '.join(x.declared())}" for name, x in configs.items())
    return f"Write key=value or experiment.key=value, from:{known}"
