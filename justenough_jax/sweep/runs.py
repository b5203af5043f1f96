"""What a sweep found: a row for each run, and the usual questions to ask of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.sweep import statistics
from justenough_jax.sweep.columns import Columns, labelled
from justenough_jax.sweep.statistics import Interval, Sample

if TYPE_CHECKING:
    from justenough_jax.figures import Plot

NOT_RESULTS = "seed", "experiment_seed", "diverged"


@dataclass(frozen=True, repr=False, eq=False)
class Runs:
    """`table` has the columns seed, each of the `settings`, diverged, and each result.

    A run has diverged if a result is NaN or infinite, or if it raised an error. An infinite result
    leaves its setting with no mean of that result. The other two leave it no mean of any, and mark
    the run as `lost`, for the mean of the survivors would flatter it.

    `tuned` are the settings that `best` has chosen. For the results that are `shared`, the runs of
    one experiment_seed count as one, since they have the same split of the data.
    """

    table: Columns
    settings: tuple[str, ...]
    lost: Bool[np.ndarray, " runs"]
    tuned: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()

    @property
    def results(self) -> list[str]:
        """The names of what was measured."""
        own = {*NOT_RESULTS, *self.settings, *self.tuned}
        return [name for name in self.table if name not in own]

    @cached_property
    def varying(self) -> list[str]:
        """The settings that have more than one value."""
        return [name for name in self.settings if len(set(self.table[name].tolist())) > 1]

    @property
    def is_grid(self) -> bool:
        """Whether every combination of the settings' values was run."""
        return len(self.groups()) == math.prod(len(self.groups([x])) for x in self.settings)

    def where(self, **values: Any) -> "Runs":
        """The runs with these settings."""
        groups = self.groups(list(values))
        if tuple(values.values()) not in groups:
            raise InputError(f"No run has {values}.")
        return self._taken(groups[tuple(values.values())], self.tuned)

    def summary(self, result: str) -> Columns:
        """For each setting, the mean over the seeds, and a 95% interval for it.

        That is Student's, or the exact binomial one for a result that is always 0 or 1. Otherwise
        seeds that all agree show no noise, and like a single seed they give no interval.
        """
        found = {
            setting: (len(each.seeds), _diverged(each), statistics.mean(each))
            for setting, each in self.samples(result).items()
        }
        return self._summarised(found, f"{result}: the mean over seeds, and its 95% interval")

    def differences(self, result: str, **baseline: Any) -> Columns:
        """Each setting's result minus the baseline's, such as `smoothing=0`, seed by seed.

        A seed has the same key in every setting, so what luck they share cancels.
        """
        self.where(**baseline)  # which refuses a name or a value that no run has
        samples, found = self.samples(result), {}
        for setting, base in self.partners(**baseline).items():
            if setting in samples and base in samples:
                each = statistics.difference(samples[base], samples[setting])
                diverged = _diverged(samples[base], samples[setting])
                found[setting] = each.seeds[1], diverged, each.interval
        if not found:
            raise InputError("Name a baseline that other runs can be paired with, as in rate=0.1.")
        title = f"{result}, minus that with {labelled(baseline)}: paired, 95% interval"
        return self._summarised(found, title)

    def best(self, *, highest: str = "", lowest: str = "", per: str | Sequence[str] = ()) -> "Runs":
        """The runs of the setting with the best mean, or of the best for each value of `per`.

        Choose by a validation result, and only then ask the answer for its test result.
        """
        if bool(highest) == bool(lowest):
            raise InputError('Say what is best, as in highest="accuracy" or lowest="loss".')
        kept, chosen = [per] if isinstance(per, str) else list(per), []
        for values, rows in self.groups(kept).items():
            rivals = self._taken(rows, self.tuned)
            samples = rivals.samples(highest or lowest)
            if any(each.values.ndim > 1 for each in samples.values()):
                raise InputError(f"To choose by {highest or lowest}, it must be one number.")
            means = {x: y.values.mean() for x, y in samples.items() if not _diverged(y)}
            if not means:
                raise InputError(f"Every setting {values or ''} has a run that diverged.")
            winner = (max if highest else min)(means, key=means.__getitem__)
            chosen += [rows[i] for i in rivals.groups()[winner]]
        return self._taken(chosen, (*self.tuned, *(x for x in self.settings if x not in kept)))

    def plot(self, result: str, x: str | None = None, axes: Any = None) -> "Plot":
        """The summary against the setting `x`, with error bars; or as curves, for an array."""
        from justenough_jax.sweep.plot import plot  # here, so that a sweep needs no matplotlib

        self.groups([x] if x else [])  # which refuses an unknown name
        return plot(self.summary(result), result, self.varying, self.is_grid, x, axes)

    def to_pandas(self) -> Any:
        """The table as a pandas frame, with each curve in a cell."""
        return self.table.to_pandas()

    def to_polars(self) -> Any:
        """The table as a Polars frame, with each curve in a cell."""
        return self.table.to_polars()

    def groups(self, names: Sequence[str] | None = None) -> dict[tuple, list[int]]:
        """The rows for each combination of these settings' values, or of all of them."""
        known = {
            x: self.table[x] for x in (*NOT_RESULTS, *self.settings, *self.tuned) if x in self.table
        }
        names = self.settings if names is None else names
        columns = [checks.choice("setting", name, known).tolist() for name in names]
        groups: dict[tuple, list[int]] = {}
        for row in range(len(self.lost)):
            groups.setdefault(tuple(column[row] for column in columns), []).append(row)
        return groups

    def samples(self, result: str) -> dict[tuple, Sample]:
        """For each setting that gave this result, its value for each independent seed."""
        column = checks.choice("result", result, {name: self.table[name] for name in self.results})
        seeds = self.table["experiment_seed" if result in self.shared else "seed"]
        found = {}
        for setting, rows in self.groups().items():
            if (values := _numbers(result, column[rows])) is not None:
                values[self.lost[rows]] = np.nan
                each = seeds[rows], values
                found[setting] = _pooled(*each) if result in self.shared else each
        is_binary = all(((x == 0) | (x == 1) | np.isnan(x)).all() for _, x in found.values())
        return {setting: Sample(*each, is_binary) for setting, each in found.items()}

    def partners(self, **baseline: Any) -> dict[tuple, tuple]:
        """For each other setting, the one that differs from it only in having these values."""
        groups = self.groups()
        bases = {x: tuple(map(baseline.get, self.settings, x)) for x in groups}
        return {x: base for x, base in bases.items() if base != x and base in groups}

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def _taken(self, rows: Sequence[int], tuned: tuple[str, ...]) -> "Runs":
        settings = tuple(name for name in self.settings if name not in tuned)
        table = self.table.taken(rows)
        return replace(self, table=table, settings=settings, lost=self.lost[rows], tuned=tuned)

    def _summarised(self, found: dict[tuple, tuple[int, int, Interval]], title: str) -> Columns:
        groups = self.groups() if self.tuned else {}

        def agreed(name: str, setting: tuple) -> Any:
            """Each experiment_seed may have tuned a setting to another value."""
            values = set(self.table[name][groups[setting]].tolist())
            return values.pop() if len(values) == 1 else None

        columns: dict[str, Sequence] = {
            **{name: [setting[i] for setting in found] for i, name in enumerate(self.settings)},
            **{name: [agreed(name, setting) for setting in found] for name in self.tuned},
        }
        rows = [(seeds, diverged, *interval) for seeds, diverged, interval in found.values()]
        for i, name in enumerate(("seeds", "diverged", *Interval._fields)):
            columns[name] = [row[i] for row in rows]
        return Columns.of(columns, title, (*self.settings, *self.tuned))


def _numbers(result: str, cells: np.ndarray) -> np.ndarray | None:
    """None if no run gave the result. If only some did, the others' values are NaN."""
    given = [x for x in cells if x is not None] if cells.dtype == object else cells
    if not len(given):
        return None
    if np.asarray(given[0]).dtype.kind not in "biufO":
        raise InputError(f"The result {result} is not a real number, so it has no mean.")
    if cells.dtype != object:
        return cells.astype(float)
    try:
        return np.array([np.nan * given[0] if x is None else x for x in cells], float)
    except ValueError:
        raise InputError(f"The result {result} has another shape in each seed's run.") from None


@np.errstate(invalid="ignore")
def _pooled(seeds: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    units = np.unique(seeds)
    return units, np.stack([values[seeds == unit].mean(axis=0) for unit in units])


def _diverged(*samples: Sample) -> int:
    """How many seeds have no finite value."""
    is_finite = (np.isfinite(x.values).reshape(len(x.seeds), -1).all(axis=1) for x in samples)
    return len({seed for x, y in zip(samples, is_finite, strict=True) for seed in x.seeds[~y]})
