"""An experiment's settings: declared once, with their limits, and changed with `--set`."""

import copy
import dataclasses
import inspect
import math
import sys
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, NamedTuple, Self, dataclass_transform, get_args, get_origin

from justenough_jax._support.errors import InputError

MOST_ITEMS = 100


class Setting(NamedTuple):
    """A default, and the values that may replace it: of one `kind`, or a tuple of those."""

    default: Any
    meaning: str
    low: float
    high: float
    choices: tuple[str, ...]
    full: Any
    kind: type = str
    is_list: bool = False
    is_optional: bool = False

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
            if self.is_optional and str(value).strip().lower() == "none":
                return None
            if not self.is_list:
                return self._one(value)
            items = value
            if isinstance(value, str):
                items = inside.split(",") if (inside := value.strip("()[], ")) else []
            if not bool(self.default) <= len(items) <= MOST_ITEMS:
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


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Settings:
    """What every experiment's `Config` has. Values are checked when it is made.

    A subclass is a frozen dataclass, with or without the decorator.
    """

    seed: int = setting(0, "fixes every random draw", 0, 2**64 - 1)
    full: bool = setting(False, "use the real data sets, and longer runs")

    def __new__(cls, *args: Any, **values: Any) -> Self:
        return super().__new__(as_settings(cls))  # type: ignore[return-value]

    def __init_subclass__(cls) -> None:
        """Its bases can be made dataclasses now. It must wait, for a decorator may follow."""
        for base in cls.__bases__:
            if issubclass(base, Settings):
                as_settings(base)

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            value = getattr(self, name)
            if value is None and not (declared.is_optional and declared.full is None):
                value = (
                    declared.full if self.full and declared.full is not None else declared.default
                )
            object.__setattr__(self, name, declared.checked(name, value))

    def as_lectured(self, *names: str) -> Callable[[str], str]:
        """Passes on a value quoted from the lecture, unless one of these settings has changed."""
        unchanged = all(getattr(self, name) == self.declared()[name].default for name in names)
        return lambda quoted: quoted if unchanged else ""

    @classmethod
    @cache
    def declared(cls) -> dict[str, Setting]:
        """Each setting, by its name."""
        return {field.name: _declared(cls, field) for field in dataclasses.fields(as_settings(cls))}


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
        type(
            "Config", (Settings,), own | {"__annotations__": types, "__module__": config.__module__}
        )
    )


def as_typed(value: Any) -> str:
    """A setting's value, as it would be given to `--set`."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _declared(config: type, field: dataclasses.Field) -> Setting:
    """Its type is its annotation's or, if that says too little, its default's."""
    bare = Setting(field.default, "", -math.inf, math.inf, (), None)
    declared, hint = field.metadata.get("is", bare), _annotation(config, field)
    parts, default = _parts(hint), declared.default
    items = default if isinstance(default, tuple | list) else () if default is None else (default,)
    literals = tuple(part for part in parts if isinstance(part, int | float | str))
    kinds = {part for part in (*parts, *map(type, literals)) if part in (bool, int, float, str)}
    is_optional = type(None) in parts
    if (
        not all(isinstance(item, int | float | str) for item in items)
        or not (kinds or items)
        or (default is None and not is_optional)
    ):
        raise InputError(
            f"The setting {field.name} needs a default: a number, True or False, text, or a tuple "
            "of those."
        )
    kinds = kinds if len(kinds) == 1 or kinds == {int, float} else set(map(type, items))
    if kinds == {int} and any(isinstance(item, float) and item % 1 for item in items):
        kinds = {float}
    return declared._replace(
        choices=declared.choices or literals,
        kind=float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else str,
        is_list=isinstance(default, tuple | list)
        or any(x in (tuple, list, Sequence) for x in parts),
        is_optional=is_optional,
    )


def _annotation(config: type, field: dataclasses.Field) -> Any:
    """It is text under `from __future__ import annotations`."""
    if not isinstance(field.type, str):
        return field.type
    try:
        return eval(field.type, dict(vars(sys.modules[config.__module__])))
    except Exception:  # it may name what was imported only for a type checker
        return Any


def _parts(hint: Any) -> list:
    """All that an annotation names: for `tuple[int, ...]`, tuple, int and the dots."""
    return [get_origin(hint) or hint, *(part for each in get_args(hint) for part in _parts(each))]
