"""A folder of finished work that can be resumed: a sweep's checkpoint, or a folder of results.

Its ledger has a line for each file written, with that file's hash and what the work had used. So
work is finished if its file is as we wrote it; it may be added to if nothing that it used has
changed; and any file that is not as we wrote it is somebody's, and is copied before it is replaced.
"""

import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path

from justenough_jax._support import files, terminal
from justenough_jax._support.errors import InputError

LEDGER = "justenough-ledger.jsonl"

# The last part of a key names the thing, for a message. A value of None stops its being checked.
Used = Mapping[tuple[str, ...], str | None]


class Store:
    """`advice` says what to do if the folder cannot be resumed."""

    def __init__(self, folder: Path, advice: str = "") -> None:
        self.shown, self.folder, self.advice = folder, folder.absolute(), advice
        self.written: dict[str, str] = {}
        self.used: dict[tuple[str, ...], str | None] = {}
        ledger = self.folder / LEDGER
        for line in ledger.read_bytes().splitlines() if ledger.exists() else ():
            with suppress(ValueError, TypeError):  # a kill may have cut a line short
                name, digest, used = json.loads(line)
                self.written[name] = digest
                self.used |= {tuple(key): value for key, value in used}

    def check(self, now: Used) -> None:
        """Refuse, if any of these is not what the finished work used."""
        for key, value in now.items():
            if value and self.used.get(key) not in (None, value):
                raise self.refusal(f"{key[-1]} has changed")

    def refusal(self, reason: str) -> InputError:
        return InputError(
            f"The runs in {self.shown} cannot be continued, because {reason}. {self.advice}"
        )

    def read(self, name: str) -> bytes | None:
        """The file, if it is as we wrote it."""
        path = self.folder / name
        content = path.read_bytes() if name in self.written and path.is_file() else None
        return content if content is not None and hashed(content) == self.written[name] else None

    def write(
        self, name: str, content: str | bytes, used: Used | None = None, private: bool = False
    ) -> None:
        """Write the whole file or nothing, and record what making it used."""
        path = self.folder / name
        content = content.encode() if isinstance(content, str) else content
        digest = hashed(content)
        if path.is_file() and hashed(path.read_bytes()) not in (self.written.get(name), digest):
            self._keep_a_copy(name)
        with files.replacing(path, private) as scratch:
            scratch.write_bytes(content)
        news = {key: x for key, x in (used or {}).items() if self.used.get(key) != x}
        self.written[name] = digest
        self.used.update(news)
        with (self.folder / LEDGER).open("a", encoding="utf-8") as ledger:
            ledger.write("\n" + json.dumps([name, digest, list(news.items())]))

    def names(self, pattern: str) -> list[str]:
        """The files that match."""
        return sorted(x.relative_to(self.folder).as_posix() for x in self.folder.glob(pattern))

    def remove(self, name: str) -> None:
        """Delete the file if it is as we wrote it, and its folder if that leaves it empty."""
        if self.read(name) is not None:
            (self.folder / name).unlink()
            with suppress(OSError):
                (self.folder / name).parent.rmdir()

    @cached_property
    def earlier(self) -> Path:
        """A new folder, for what would otherwise be lost."""
        return next(
            x for x in (self.folder / "earlier" / str(i) for i in count(1)) if not x.exists()
        )

    def _keep_a_copy(self, name: str) -> None:
        copy = self.earlier / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        while copy.exists():  # it has been edited again
            copy = copy.with_stem(copy.stem + "+")
        shutil.copy2(self.folder / name, copy)
        terminal.note(f"{self.shown / name} had been edited. That version is now {copy}.")


def hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
