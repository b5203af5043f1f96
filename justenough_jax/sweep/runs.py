"""What a sweep found: a row for each run, and the usual questions to ask of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.sweep.columns import Columns, short

if TYPE_CHECKING:
    from justenough_jax.figures import Plot

LEVEL = 0.95


@dataclass(frozen=True, repr=False, eq=False)
class Runs:
    """`table` has the columns seed, each of the `settings`, diverged, and each result.

    A run has diverged if any of its results is NaN or infinite. Its setting then has no mean, for
    the mean of the survivors would flatter it. `tuned` are the settings that `best` has chosen.
    """

    table: Columns
    settings: tuple[str, ...]
    tuned: tuple[str, ...] = ()

    @property
    def results(self) -> list[str]:
        own = {"seed", "diverged", *self.settings, *self.tuned}
        return [name for name in self.table if name not in own]

    def where(self, **values: Any) -> "Runs":
        """The runs with these settings."""
        groups = self.groups(list(values))
        if tuple(values.values()) not in groups:
            raise InputError(f"No run has {values}.")
        return self._taken(groups[tuple(values.values())], self.tuned)

    def summary(self, result: str) -> Columns:
        """For each setting, the mean over the seeds, and Student's 95% interval for it."""
        samples = [(rows, self._values(result, rows)) for rows in self.groups().values()]
        return self._summarised(samples, f"{result}: the mean over seeds, and its 95% interval")

    def differences(self, result: str, **baseline: Any) -> Columns:
        """Each setting's result minus the baseline's, such as `smoothing=0`, seed by seed.

        A seed has the same key in every setting, so what luck they share cancels.
        """
        others = [name for name in self.settings if name not in baseline]
        base = self.where(**baseline)
        partners, samples = base.groups([*others, "seed"]), []
        keys = list(zip(*(self.table[name].tolist() for name in (*others, "seed")), strict=True))
        for rows in self.groups().values():
            is_base = all(self.table[name][rows[0]] == base.table[name][0] for name in baseline)
            if not is_base and all(keys[row] in partners for row in rows):
                own = base._values(result, [partners[keys[row]][0] for row in rows])
                samples.append((rows, self._values(result, rows) - own))
        if not samples:
            raise InputError("Name a baseline that other runs can be paired with, as in rate=0.1.")
        named = ", ".join(f"{name} = {short(value)}" for name, value in baseline.items())
        return self._summarised(samples, f"{result}, minus that with {named}: paired, 95% interval")

    def best(self, *, highest: str = "", lowest: str = "", per: str | Sequence[str] = ()) -> "Runs":
        """The runs of the setting with the best mean, or of the best for each value of `per`.

        Choose by a validation result, and only then ask the answer for its test result.
        """
        if bool(highest) == bool(lowest):
            raise InputError('Say what is best, as in highest="accuracy" or lowest="loss".')
        kept, chosen = [per] if isinstance(per, str) else list(per), []
        for values, rows in self.groups(kept).items():
            rivals = self._taken(rows, self.tuned)
            means = rivals.summary(highest or lowest)["mean"]
            if means.ndim > 1 or means.dtype == object:
                raise InputError(f"To choose by {highest or lowest}, it must be one number.")
            if np.isnan(means).all():
                raise InputError(f"Every setting {values or ''} has a run that diverged.")
            winner = list(rivals.groups().values())[np.nanargmax(means if highest else -means)]
            chosen += [rows[i] for i in winner]
        return self._taken(chosen, (*self.tuned, *(x for x in self.settings if x not in kept)))

    def plot(self, result: str, x: str | None = None, axes: Any = None) -> "Plot":
        """The summary against the setting `x`, with error bars; or as curves, for an array."""
        from justenough_jax.sweep.plot import plot  # here, so that a sweep needs no matplotlib

        self.groups([x] if x else [])  # which refuses an unknown name
        varying = [name for name in self.settings if len(self.groups([name])) > 1]
        return plot(self.summary(result), result, varying, x, axes)

    def groups(self, names: Sequence[str] | None = None) -> dict[tuple, list[int]]:
        """The rows for each combination of these settings' values, or of all of them."""
        known = {name: self.table[name] for name in ("seed", *self.settings, *self.tuned)}
        names = self.settings if names is None else names
        columns = [checks.choice("setting", name, known).tolist() for name in names]
        groups: dict[tuple, list[int]] = {}
        for row in range(len(known["seed"])):
            groups.setdefault(tuple(column[row] for column in columns), []).append(row)
        return groups

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def _values(self, result: str, rows: Sequence[int]) -> Float[np.ndarray, "seeds ..."]:
        checks.choice("result", result, dict.fromkeys(self.results))
        values = np.array(list(self.table[result][rows]), float)
        values[self.table["diverged"][rows]] = np.nan
        return values

    def _taken(self, rows: Sequence[int], tuned: tuple[str, ...]) -> "Runs":
        table = Columns({name: column[rows] for name, column in self.table.items()})
        return Runs(table, tuple(name for name in self.settings if name not in tuned), tuned)

    def _summarised(self, samples: list[tuple[list[int], np.ndarray]], title: str) -> Columns:
        firsts = [rows[0] for rows, _ in samples]
        means = [values.mean(axis=0) for _, values in samples]
        reach = [half_width(values) for _, values in samples]
        columns = {
            **{name: self.table[name][firsts].tolist() for name in (*self.settings, *self.tuned)},
            "seeds": [len(values) for _, values in samples],
            "diverged": [
                int(np.isnan(x.reshape(len(x), -1)).any(axis=1).sum()) for _, x in samples
            ],
            "mean": means,
            "low": list(map(np.subtract, means, reach)),
            "high": list(map(np.add, means, reach)),
        }
        return Columns.of(columns, title)


def half_width(values: Float[np.ndarray, "seeds ..."], level: float = LEVEL) -> Any:
    """Half of Student's interval for the mean. One seed cannot show the noise, and gives NaN."""
    if len(values) < 2:
        return np.nan * values.sum(axis=0)
    error = values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return stdtrit(len(values) - 1, (1 + level) / 2) * error
