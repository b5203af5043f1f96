"""An experiment's settings: declared once, with their limits, and changed with `--set`."""

import copy
import dataclasses
import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from justenough_jax._support.errors import InputError

MOST_ITEMS = 100
MOST_RUNS = 10_000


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
        kinds = set(map(type, self.default if self.is_list else [self.default]))
        return float if kinds == {int, float} else next(iter(kinds), str)

    @property
    def allowed(self) -> str:
        if self.kind is bool:
            return "true or false"
        if self.kind is str and not self.choices:
            return "any text"
        if self.choices:
            return f"{'any' if self.is_list else 'one'} of {', '.join(map(str, self.choices))}"
        noun = "whole number" if self.kind is int else "number"
        span = f" from {self.low:,} to {self.high:,}" if self.low > -math.inf else ""
        return f"{noun}s{span}, with commas between" if self.is_list else f"a {noun}{span}"

    def checked(self, name: str, value: Any) -> Any:
        """The value in this setting's type. It may be given as text."""
        try:
            if not self.is_list:
                return self._one(value)
            items = value.strip("()[], ").split(",") if isinstance(value, str) else value
            if not 1 <= len(items) <= MOST_ITEMS:
                raise ValueError(value)
            return tuple(map(self._one, items))
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{name} must be {self.allowed}, not {value!r}.") from None

    def _one(self, value: Any) -> Any:
        text = str(value).strip().lower()
        if self.kind is bool:
            return {"true": True, "false": False}[text]
        if self.choices:
            return {str(choice).lower(): choice for choice in self.choices}[text]
        if self.kind is str:
            return str(value).strip() if self.is_list else str(value)
        number = int(text) if text.isdigit() else float(text)
        if not self.low <= number <= self.high or (self.kind is int and number % 1):
            raise ValueError(value)
        return self.kind(number)


def setting(
    default: Any,
    meaning: str = "",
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
        return {
            field.name: field.metadata.get("is") or _plain(field)
            for field in dataclasses.fields(cls)
        }


class Request(NamedTuple):
    """What the command line asks for. A change or a sweep is written `[experiment.]key=…`."""

    changes: Sequence[str] = ()
    sweeps: Sequence[str] = ()
    seed: int = 0
    seeds: int = 1
    full: bool = False


def as_settings(config: type) -> type[Settings]:
    """A user's `Config` as `Settings`. It may be any class whose annotated names have defaults."""
    if issubclass(config, Settings) and "__dataclass_fields__" in vars(config):
        return config
    if issubclass(config, Settings):
        return dataclasses.dataclass(frozen=True)(config)
    own = {name: value for name, value in vars(config).items() if not name.startswith("_")}
    fields = getattr(config, "__dataclass_fields__", {})
    own |= {name: copy.copy(field) for name, field in fields.items()} | getattr(
        config, "_field_defaults", {}
    )
    types = {name: field.type for name, field in fields.items()} | inspect.get_annotations(config)
    return dataclasses.dataclass(frozen=True)(
        type("Config", (Settings,), own | {"__annotations__": types})
    )


def configure(configs: Mapping[str, type[Settings]], request: Request) -> dict[str, list[Settings]]:
    """Each experiment's settings for each of its runs. The seed changes fastest."""
    chosen: dict[str, dict[str, list]] = {name: {} for name in configs}
    ranks: dict[tuple[str, str], int] = {}
    asked = [(x, False) for x in request.changes] + [(x, True) for x in request.sweeps]
    for text, is_sweep in asked:
        key, targets, values = _parsed(text, is_sweep, configs)
        rank = int(len(targets) == 1)  # one experiment's own value overrides that given to several
        for name in targets:
            is_option = {"seed": request.seed or request.seeds > 1, "full": request.full}.get(key)
            if is_option or ranks.get((name, key)) == rank:
                raise InputError(f"The setting {name}.{key} is given twice.")
            own = [configs[name].declared()[key].checked(f"{name}.{key}", x) for x in values]
            if len(set(own)) < len(own):
                raise InputError(f"A value is given twice in {text!r}.")
            if rank >= ranks.get((name, key), 0):
                chosen[name][key], ranks[name, key] = own, rank
    grids: dict[str, dict[str, Any]] = {
        name: {"full": [request.full], **own}
        | {"seed": own.get("seed") or range(request.seed, request.seed + request.seeds)}
        for name, own in chosen.items()
    }
    if (
        runs := request.seeds * sum(math.prod(map(len, own.values())) for own in chosen.values())
    ) > MOST_RUNS:
        raise InputError(
            f"That is {runs:,} runs, and the limit is {MOST_RUNS:,}. `sweep.run` takes more."
        )
    return {
        name: [
            configs[name](**dict(zip(grid, each, strict=True))) for each in product(*grid.values())
        ]
        for name, grid in grids.items()
    }


def as_typed(value: Any) -> str:
    """A setting's value, as it would be given to `--set`."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _parsed(
    text: str, is_sweep: bool, configs: Mapping[str, type[Settings]]
) -> tuple[str, list[str], list[str]]:
    """The setting, the experiments that have it, and its values. Swept lists have `;` between."""
    path, equals, value = text.partition("=")
    owner, _, key = path.strip().replace("-", "_").rpartition(".")
    owned = {n: c for n, c in configs.items() if owner in ("", n.replace("-", "_"))}
    targets = [name for name, config in owned.items() if key in config.declared()]
    if not equals or not targets:
        problem = f"There is no setting {path!r}" if equals else f"{text!r} has no value"
        known = "".join(
            f"\n  {n}: {', '.join(c.declared())}" for n, c in (owned or configs).items()
        )
        raise InputError(f"{problem}. Write key=value or experiment.key=value, from:{known}")
    if is_sweep and key == "seed":
        raise InputError("To run several seeds, give --seeds N.")
    values = [x.strip() for x in value.split(";" if ";" in value else ",")] if is_sweep else [value]
    return key, targets, values


def _plain(field: dataclasses.Field) -> Setting:
    """A field with a bare default may be given any value of its type."""
    default: Any = field.default
    items = default if isinstance(default, tuple) else (default,)
    if not items or not all(isinstance(item, int | float | str) for item in items):
        raise InputError(
            f"The setting {field.name} needs a default: a number, True or False, text, or a tuple "
            "of those."
        )
    if "float" in str(field.type):
        default = tuple(map(float, items)) if isinstance(default, tuple) else float(default)
    return Setting(default, "", -math.inf, math.inf, (), None)
