"""What a run really used: each file that it opened, each module that it imported, and each release.

Python tells an audit hook of every file that it opens. Native code opens files unseen, so a file
that is named to Arrow, Polars or SQLite, or anywhere in the user's code or settings, counts too.
"""

import ast
import glob
import hashlib
import os
import re
import stat
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from justenough_jax.sweep.store import Used, hashed

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = _PACKAGE / "_experiments"
OUR_CODE = _PACKAGE, _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "experiments"
_SYSTEM = "/proc", "/sys", "/dev", "/etc", *map(sysconfig.get_path, ("stdlib", "scripts"))
_NOT_THE_USERS = tuple(f"{folder}{os.sep}" for folder in (*_SYSTEM, *OUR_CODE))

CLOCK_TICK = 0.01  # seconds, by which a file's time may lag

_watching: list["Usage"] = []
_others_modules: dict[str, Any] = {}  # those already found not to be the user's


class Source(NamedTuple):
    """A Python file as it was read, and whether only its owner may read it."""

    content: bytes
    is_private: bool


class Usage:
    """The files of one script, outside the folders that are `ignored`, each as it was first read.

    A file that a run writes is that run's output, and not its input.
    """

    def __init__(self, script: Path, ignored: Iterable[Path] = ()) -> None:
        self.script, self.home = script, Path.cwd()
        self.ignored = tuple(f"{path}{os.sep}" for path in ignored)
        self.sources: dict[str, Source] = {}  # by path
        self.code: dict[str, Source] = {}  # by the name under which each is imported
        self._hashes: dict[tuple, str] = {}
        self._born = time.time()
        self._begin()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note what is opened within this, by any thread."""

        def expanded(path: Any) -> Any:  # Arrow and Polars pass every path through this
            whole = expanduser(path)
            if isinstance(whole, str) and (whole == str(path) or Path(whole).suffix):
                self._given.add(whole)  # but not the home folder, or a library's cache in it
            return whole

        _listen()
        self._begin()
        expanduser = os.path.expanduser
        _watching.append(self)
        os.path.expanduser = expanded
        try:
            yield
        finally:
            os.path.expanduser = expanduser
            _watching.remove(self)

    def used(self) -> Used:
        """What was used while it last watched. Ask before the script's modules are put away.

        A key has the script, a kind and a name. Python files are there by where they lie, as
        `source`, and by how they are imported, as `code`. Others are `data`.
        """
        modules = {name: Path(file) for name, file in _files_of_modules().items()}
        modules[self.script.stem] = self.script
        code = {_import_path(name, path): path for name, path in modules.items()}
        for file in code.values():
            if str(file) not in self.sources:
                self._opened(file, False, self._start)
        self._add_native()
        used: dict[tuple[str, ...], str | None] = {("the library's code",): library_hash()}
        own, paths = self.script.stem, set(map(str, code.values()))
        for path, (name, digest) in self._read.items():
            used[own, "source" if path in paths else "data", name] = digest
            if path.endswith(".py") and path not in paths:  # it was run in some other way
                code[name] = Path(path)
        for name in {self._name(Path(path), x) for path in self._written for x in (True, False)}:
            used[own, "data", name] = None
        for name in starmap(self._name, self._listings()):
            used[own, "data", name] = self.hash_now(name)
        self.code = {x: self.sources[str(y)] for x, y in code.items() if str(y) in self.sources}
        used |= {(own, "code", name): hashed(source) for name, (source, _) in self.code.items()}
        return used | {("release", name): each for name, each in _imported_releases().items()}

    def named(self, settings: Iterable[Any]) -> Used:
        """Each file whose name is spelled out. One that has since changed is taken for a log."""
        modules = map(sys.modules.__getitem__, _files_of_modules())
        values = [*settings, *(value for each in modules for value in vars(each).values())]
        values += [text for source, _ in self.sources.values() for text in _texts(source)]
        named: dict[tuple[str, ...], str | None] = {}
        for text in {str(x) for x in values if isinstance(x, str | Path) and len(str(x)) < 1000}:
            places = {self._data_file(x): x for x in (self.script.parent / text, Path(text))}
            for path in filter(None, places):
                key = self.script.stem, "named", self._name(path, not places[path].is_absolute())
                named[key] = self._hash(path) if path.stat().st_ctime < self._born else None
        return named

    def hash_now(self, name: str) -> str | None:
        """Of the file that has this name in a ledger, or of the list of those that match it."""
        path = (self.home if name.startswith("./") else self.script.parent) / name
        if path.name.startswith("*"):
            return hashed(repr(sorted(x.name for x in path.parent.glob(path.name))).encode())
        return self._hash(path)

    def notice(self, event: str, arguments: tuple, caller: str) -> None:
        given = arguments[1] if event == "os.rename" else arguments[0] or "."
        if isinstance(given, int):
            return
        given = os.fsdecode(given)
        path, is_relative = os.path.abspath(given), not Path(given).is_absolute()  # noqa: PTH100
        if not self._counts(path):
            return
        if "__pycache__" in path:
            if path.endswith(".pyc") and event == "open" and caller.startswith("<frozen"):
                raise OSError("Python then reads the source, which cannot be out of date.")
        elif event == "sqlite3.connect":
            self._given.add(given)
        elif event in ("os.listdir", "os.scandir"):
            if "importlib" not in caller:
                self._listed[Path(path)] = is_relative
        elif event == "os.rename" or arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self._written.add(path)
        elif path not in self._read:
            self._opened(Path(path), is_relative, self._start)

    def _begin(self) -> None:
        self._read: dict[str, tuple[str, str | None]] = {}  # by path: its name, and its hash
        self._written: set[str] = set()
        self._given: set[str] = set()  # to native code
        self._listed: dict[Path, bool] = {}
        self._start = time.time()

    def _opened(self, path: Path, is_relative: bool, start: float) -> None:
        name = self._name(path, is_relative)
        self._read[str(path)] = name, None  # first, for hashing it opens it again
        with suppress(OSError):
            if path.suffix == ".py":
                self.sources[str(path)] = Source(path.read_bytes(), not path.stat().st_mode & 0o044)
            if not start <= path.stat().st_ctime <= time.time():  # or this run made it
                self._read[str(path)] = name, self._hash(path)

    def _add_native(self) -> None:
        """A folder that is given to a reader stands for the Parquet files in it."""
        patterns = self._given | {f"{glob.escape(x)}/**/*.parquet" for x in self._given}
        for text in (x for each in patterns for x in glob.glob(each, recursive=True)):  # noqa: PTH207
            if (path := self._data_file(Path(text))) and str(path) not in self._read:
                self._opened(path, not Path(text).is_absolute(), self._start - CLOCK_TICK)

    def _data_file(self, given: Path) -> Path | None:
        """Its whole path, if it is a data file of the user's."""
        with suppress(OSError, ValueError):
            path = Path(os.path.abspath(given))  # noqa: PTH100
            if self._counts(str(path)) and path.suffix != ".py" and path.is_file():
                return path
        return None

    def _counts(self, path: str) -> bool:
        return is_the_users(path + os.sep) and not (path + os.sep).startswith(self.ignored)

    def _listings(self) -> set[tuple[Path, bool]]:
        """Where a folder was listed and files in it were read, one more of their kind matters."""
        read = (Path(path) for path, (_, digest) in self._read.items() if digest)
        folders = self._listed.keys() - {Path(path).parent for path in self._written}
        inside = (x for x in read if x.parent in folders and x.suffix not in ("", ".py"))
        return {(x.parent / f"*{x.suffix}", self._listed[x.parent]) for x in inside}

    def _name(self, path: Path, is_relative: bool) -> str:
        """From the working folder if it was opened so, or from the script's if it lies in that."""
        if is_relative and Path.cwd() == self.home:
            return "./" + Path(os.path.relpath(path)).as_posix()
        is_beside = path.is_relative_to(self.script.parent)
        return (path.relative_to(self.script.parent) if is_beside else path).as_posix()

    def _hash(self, path: Path) -> str | None:
        """A file is read for this only once, unless it changes."""
        with suppress(OSError):
            now = path.stat()
            key = now.st_dev, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns
            if stat.S_ISREG(now.st_mode) and key not in self._hashes:
                with path.open("rb") as file:
                    self._hashes[key] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            return self._hashes.get(key)
        return None


def users_modules() -> dict[str, Any]:
    """The imported modules that belong to no installed release."""
    new = {x: y for x, y in sys.modules.copy().items() if _others_modules.get(x) is not y}
    own = {name: module for name, module in new.items() if _is_users_module(name, module)}
    _others_modules.update((name, module) for name, module in new.items() if name not in own)
    return own


@cache
def is_the_users(path: str) -> bool:
    """Whether it is no part of an installed release, Python, the system or this library."""
    return not path.startswith(_NOT_THE_USERS) and not re.search(r"\b(site|dist)-packages\b", path)


@cache
def library_hash() -> str:
    """Of this package's own source, which can change in a checkout while its version does not."""
    paths = [path for folder in OUR_CODE for path in sorted(folder.rglob("*.py"))]
    return hashed(b"\0".join(path.read_bytes() for path in paths))


@cache
def release(name: str) -> str:
    """Its version; and a hash of its files if it came from a folder, where versions seldom move."""
    try:
        installed = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return "missing"
    files = re.findall(r"^.*\.py,.*$", installed.read_text("RECORD") or "", re.M)
    is_direct = installed.read_text("direct_url.json") is not None
    return installed.version + f"+{hashed(repr(sorted(files)).encode())[:8]}" * is_direct


def git_commit(folder: Path) -> str | None:
    """The commit that is checked out there, if there is one."""
    try:
        command = ["git", "rev-parse", "--verify", "HEAD"]
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


@cache
def _listen() -> None:
    """Once, for a hook cannot be removed."""
    events = {"open", "os.rename", "os.listdir", "os.scandir", "sqlite3.connect"}

    def hook(event: str, arguments: tuple) -> None:
        if event in events and _watching:
            caller = sys._getframe().f_back
            _watching[-1].notice(event, arguments, caller.f_code.co_filename if caller else "")

    sys.addaudithook(hook)


def _files_of_modules() -> dict[str, str]:
    files = {name: file_of(module) for name, module in users_modules().items()}
    return {name: file for name, file in files.items() if file}


def file_of(module: Any) -> str:
    """Without asking the module, which a lazy one would take as a reason to import."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) and Path(file).is_absolute() else ""


def _is_users_module(name: str, module: Any) -> bool:
    own = getattr(module, "__dict__", {})
    if file := file_of(module):
        return is_the_users(file) and not name.startswith("__")
    if "__path__" in own:  # a folder with no __init__.py
        return any(is_the_users(f"{x}{os.sep}") for x in getattr(own["__path__"], "_path", ()))
    is_internal = "." in name or name.startswith(("_", "cython", "swig"))
    return not (is_internal or own.get("__spec__"))  # a script put it there


def _import_path(name: str, path: Path) -> str:
    """Such as lib/models.py, wherever lib was found."""
    return "/".join(path.parts[-(name.count(".") + 1 + (path.stem == "__init__")) :])


@cache
def _texts(source: bytes) -> set[str]:
    with suppress(SyntaxError, ValueError):
        constants = (x.value for x in ast.walk(ast.parse(source)) if isinstance(x, ast.Constant))
        return {x for x in constants if isinstance(x, str)}
    return set()


def _imported_releases() -> dict[str, str]:
    installed = (each for each, tops in _top_levels() if sys.modules.keys() & tops)
    return {name: release(name) for name in map(_name_of, installed)}


@cache
def _top_levels() -> list[tuple[metadata.Distribution, set[str]]]:
    """`metadata.packages_distributions` gives this too, but takes a second."""
    records = ((each, each.read_text("RECORD") or "") for each in metadata.distributions())
    return [(x, set(re.findall(r"^(\w+)(?:/.*)?\.py,", record, re.M))) for x, record in records]


@cache
def _name_of(installed: metadata.Distribution) -> str:
    return installed.name
