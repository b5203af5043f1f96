"""Keep a script's effects on the process to itself, so that no run depends on what ran before it.

Those effects are its own modules, the import path, the working folder, the environment, JAX's and
matplotlib's settings, the global random generators, and patches to the libraries that we share.
"""

import importlib
import operator
import os
import pickle
import random
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import matplotlib
import numpy as np

from justenough_jax.report.usage import file_of, users_modules

T = TypeVar("T")

SHARED = "justenough_jax", "jax", "jaxlib", "optax", "numpy"
# Imported before any script is, so that it is known what they held before a patch.
PATCHABLE = "network.training", "naive_bayes", "geometry", "anonymity", "probability"
MOST_COMPARED = 2**16  # entries of an array; a larger one is sampled


class State(NamedTuple):
    """`namespaces` has the attributes of each shared module, and of each class of ours."""

    modules: dict[str, Any]
    path: list[str]
    folder: Path
    environment: dict[str, str]
    flags: dict[str, Any]
    style: dict[Any, Any]
    namespaces: dict[Any, dict[str, Any]]


class Sandbox(Generic[T]):
    """What `load` gives, with the state that it leaves. That state exists only while `entered`."""

    def __init__(self, load: Callable[[], T]) -> None:
        for name in PATCHABLE:
            importlib.import_module(f"justenough_jax.{name}")
        self._load = load
        self.is_marked: bool = False  # by its last use
        self.uses: int = 0  # since it was loaded
        self._reload()

    @contextmanager
    def entered(self) -> Iterator[T]:
        """As it was when loaded. If the last use left its mark, it is loaded again first."""
        if self.is_marked:
            self._reload()
        self.uses += 1
        with _in_state(self._state, self._outer):
            if self._draws:
                np.random.set_state(self._draws[0])  # noqa: NPY002
                random.setstate(self._draws[1])
            try:
                yield self.loaded
            finally:
                is_patched = any(_patches(self._state.namespaces))
                self.is_marked = is_patched or self._globals() != self._checksums
                if is_patched:
                    jax.clear_caches()

    def _reload(self) -> None:
        self._outer, own = _now(), _own_modules()  # those were imported by a `__main__`
        others = {name: x for name, x in self._outer.modules.items() if name not in own}
        with _in_state(self._outer._replace(modules=others), self._outer):
            importlib.invalidate_caches()
            before = pickle.dumps(_draws())
            self.loaded = self._load()
            self._draws = _draws() if pickle.dumps(_draws()) != before else None
            self._state = _now()
            self._checksums = self._globals()
        self.is_marked, self.uses = False, 0

    def _globals(self) -> dict[Any, int]:
        """A checksum of each global of the user's modules, and each attribute of their classes."""
        modules = _own_modules()
        values = {
            (id(owner), name): value
            for owner in _with_classes(modules)
            for name, value in vars(owner).items()
            if not name.startswith("__")
        }
        return {name: _checksum(x) for name, x in values.items()} | {
            "modules": _checksum(sorted(modules)),
            "draws": _checksum(self._draws and _draws()),
        }


@contextmanager
def _in_state(inner: State, outer: State) -> Iterator[None]:
    _restore(inner)
    try:
        yield
    finally:
        _restore(outer)
        np.random.seed()  # noqa: NPY002
        random.seed()


def _now() -> State:
    public = {
        name: module
        for name, module in list(sys.modules.items())
        if name.startswith(SHARED) and name.partition(".")[0] in SHARED and "._" not in name
    }
    ours = {name: x for name, x in public.items() if name.startswith(SHARED[0])}
    namespaces = {x: dict(vars(x)) for x in (*public.values(), *_with_classes(ours))}
    style = {x: y for x, y in dict.items(matplotlib.rcParams) if x != "backend"}
    flags = dict(jax.config.values)
    return State(
        sys.modules.copy(), [*sys.path], Path.cwd(), dict(os.environ), flags, style, namespaces
    )


def _restore(state: State) -> None:
    for name in _own_modules():
        del sys.modules[name]
    sys.modules.update(state.modules)
    sys.path[:] = state.path
    os.chdir(state.folder)
    for name in os.environ.keys() - state.environment.keys():
        del os.environ[name]
    os.environ.update(state.environment.items() - os.environ.items())
    for name, value in jax.config.values.items():
        if state.flags.get(name, value) != value:
            with suppress(RuntimeError):  # a few are fixed once JAX has started
                jax.config.update(name, state.flags[name])
    dict.update(matplotlib.rcParams, state.style)
    for owner, name, value in list(_patches(state.namespaces)):
        setattr(owner, name, value)


def _patches(namespaces: Mapping[Any, dict[str, Any]]) -> Iterator[tuple[Any, str, Any]]:
    """Each attribute that is no longer what it was, and what it was."""
    for owner, before in namespaces.items():
        now = vars(owner)
        if len(now) < len(before) or not all(map(operator.is_, now.values(), before.values())):
            public = (name for name in before if not name.startswith("__"))
            yield from ((owner, x, before[x]) for x in public if now.get(x) is not before[x])


def _own_modules() -> dict[str, Any]:
    """The user's, but for a package with native code, which cannot be imported twice."""
    modules = users_modules()
    native = (name for name, x in modules.items() if file_of(x).endswith(tuple(EXTENSION_SUFFIXES)))
    kept = {*SHARED, *(name.partition(".")[0] for name in native)}
    return {name: x for name, x in modules.items() if name.partition(".")[0] not in kept}


def _with_classes(modules: Mapping[str, Any]) -> Iterator[Any]:
    """Each module, and the classes that it defines."""
    for name, module in modules.items():
        if isinstance(module, ModuleType):
            yield module
            classes = (x for x in vars(module).values() if issubclass(type(x), type))
            yield from (x for x in classes if x.__module__ == name)


def _draws() -> tuple[Any, Any]:
    return np.random.get_state(), random.getstate()  # noqa: NPY002


class _Checksum(pickle.Pickler):
    """Goes through a value as `pickle` would, but takes what cannot change by its identity."""

    def __init__(self) -> None:
        super().__init__(self, protocol=5)
        self.total = 0

    def write(self, content: Any) -> None:
        self.total = zlib.crc32(content, self.total)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype != object:
            sample = np.asarray(value).flat[:: 1 + value.size // MOST_COMPARED]
            return repr, ((value.shape, sample.tobytes()),)
        is_fixed = isinstance(value, ModuleType | type | FunctionType | jax.Array)
        return (repr, (id(value),)) if is_fixed else NotImplemented


def _checksum(value: Any) -> int:
    try:
        (pickler := _Checksum()).dump(value)
    except Exception:  # such as an open file
        return id(value)
    return pickler.total
