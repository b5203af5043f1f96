"""An experiment's settings: declared once, with their limits, and changed with `--set`."""

import dataclasses
import math
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from justenough_jax._support.errors import InputError


class Setting(NamedTuple):
    """A default, which also gives the type, and the values that may replace it."""

    default: Any
    meaning: str
    low: float
    high: float
    choices: tuple[str, ...]
    full: Any

    @property
    def is_list(self) -> bool:
        return isinstance(self.default, tuple)

    @property
    def kind(self) -> type:
        return type(self.default[0] if self.is_list else self.default)

    @property
    def allowed(self) -> str:
        if self.kind is bool:
            return "true or false"
        if self.kind is str and not self.choices:
            return "any text"
        if self.choices:
            return f"{'any' if self.is_list else 'one'} of {', '.join(self.choices)}"
        noun = "whole number" if self.kind is int else "number"
        span = f"from {self.low:,} to {self.high:,}"
        return (
            f"up to 12 {noun}s {span}, with commas between" if self.is_list else f"a {noun} {span}"
        )

    def checked(self, name: str, value: Any) -> Any:
        """The value in this setting's type. It may be given as text."""
        try:
            if not self.is_list:
                return self._one(value)
            items = value.strip("()[], ").split(",") if isinstance(value, str) else value
            if not 1 <= len(items) <= 12:
                raise ValueError(value)
            return tuple(map(self._one, items))
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{name} must be {self.allowed}, not {value!r}.") from None

    def _one(self, value: Any) -> Any:
        text = str(value).strip().lower()
        if self.kind is bool:
            return {"true": True, "false": False}[text]
        if self.choices:
            return self.choices[self.choices.index(text)]
        if self.kind is str:
            return str(value)
        number = int(text) if text.isdigit() else float(text)
        if not self.low <= number <= self.high or (self.kind is int and number % 1):
            raise ValueError(value)
        return self.kind(number)


def setting(
    default: Any,
    meaning: str,
    low: float = 0,
    high: float = math.inf,
    *,
    choices: Collection[str] = (),
    full: Any = None,
) -> Any:
    """Declare a field of a `Config`. `full` is its default under `--full`, if that differs."""
    declared = Setting(default, meaning, low, high, tuple(choices), full)
    return dataclasses.field(default=default if full is None else None, metadata={"is": declared})


@dataclasses.dataclass(frozen=True)
class Settings:
    """What every experiment's `Config` has. Values are checked when it is made."""

    seed: int = setting(0, "fixes every random draw", 0, 2**64 - 1)
    full: bool = setting(False, "use the real data sets, and longer runs")

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            value = getattr(self, name)
            if value is None:
                value = declared.full if self.full else declared.default
            object.__setattr__(self, name, declared.checked(name, value))

    def as_lectured(self, *names: str) -> Callable[[str], str]:
        """Passes on a value quoted from the lecture, unless one of these settings has changed."""
        unchanged = all(getattr(self, name) == self.declared()[name].default for name in names)
        return lambda quoted: quoted if unchanged else ""

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        return {field.name: field.metadata["is"] for field in dataclasses.fields(cls)}


def configure(
    configs: Mapping[str, type[Settings]], changes: Sequence[str], seed: int, full: bool
) -> dict[str, Settings]:
    """Each experiment's settings, after changes written `key=value` or `experiment.key=value`."""
    chosen: dict[str, dict[str, Any]] = {name: {"seed": seed, "full": full} for name in configs}
    for change in changes:
        path, equals, value = change.partition("=")
        owner, _, key = path.strip().replace("-", "_").rpartition(".")
        targets = [n for n in configs if owner in ("", n) and key in configs[n].declared()]
        if not equals or not targets:
            problem = f"There is no setting {path!r}" if equals else f"{change!r} has no value"
            listed = {owner: configs[owner]} if owner in configs else configs
            known = "".join(f"\n  {n}: {', '.join(c.declared())}" for n, c in listed.items())
            raise InputError(f"{problem}. Write key=value or experiment.key=value, from:{known}")
        for name in targets:
            chosen[name][key] = configs[name].declared()[key].checked(f"{name}.{key}", value)
    return {name: config(**chosen[name]) for name, config in configs.items()}


def as_typed(value: Any) -> str:
    """A setting's value, as it would be given to `--set`."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else shlex.quote(str(value))
