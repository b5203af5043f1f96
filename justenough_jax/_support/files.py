"""Writing outputs so that a failure never leaves half a file, or harms the one that was there."""

import csv
import json
import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from justenough_jax._support.errors import InputError

_SCRATCH = re.compile(r"\.[0-9a-f]{12}\.partial")


@contextmanager
def replacing(path: Path, private: bool = False) -> Iterator[Path]:
    """A scratch file, which only its owner can read, that becomes `path` if the block ends well.

    A file that is replaced keeps its mode. A new one that is `private` is its owner's alone.
    """
    path = check_writable(path)  # write through a link, rather than replacing the link
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch(0o600 if private else 0o666, exist_ok=False)
        mode = (path if path.exists() else scratch).stat().st_mode & 0o777
        scratch.chmod(0o600)
        with scratch.open("r+b") as held:
            with suppress(OSError):  # some file systems have no locks, and then nothing is cleared
                _lock(held)
            yield scratch
            os.fsync(held.fileno())
        scratch.chmod(mode)
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write(path: Path, content: str | bytes) -> None:
    """Write the whole file or nothing. Text is written as UTF-8."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], private: bool = False
) -> None:
    """Write a CSV file, whole or not at all. Pass users' text through `escape_formula` first."""
    with replacing(path, private) as scratch:
        fill_csv(scratch, header, rows)


def fill_csv(scratch: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The same, into a scratch file from `replacing`, which can then be checked first."""
    with scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, header))
        writer.writerows(rows)


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object that we wrote."""
    with suppress(ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    raise InputError(f"{path} is damaged: it is not a JSON object.")


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Make the folder, and refuse if another process is writing to it."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("ab") as held:
        try:
            _lock(held)
        except BlockingIOError:
            raise InputError(f"Another run is writing to {folder}. Give another --out.") from None
        except OSError:  # some file systems have no locks
            pass
        yield


def escape_formula(text: str) -> str:
    """Text that a spreadsheet will not run: an apostrophe goes before a possible formula."""
    is_formula = re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(
        r"[+-]?[\d.,]*(e[+-]?\d+)?", text
    )
    return f"'{text}" if is_formula else text


def check_writable(path: Path) -> Path:
    """Where the path really leads. Fail now, not after the work, if that could not be written.

    Scratch files that a killed run left in that folder are removed.
    """
    real = Path(os.path.realpath(path))
    try:
        with suppress(FileNotFoundError):
            real.stat()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    folder = next(parent for parent in (*real.parents, real) if parent.exists())
    if real.exists() and not real.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")
    for left in real.parent.glob(".*.partial"):
        with suppress(OSError):
            if _SCRATCH.fullmatch(left.name) and left.is_file():
                with left.open("r+b") as file:
                    _lock(file)
                left.unlink()
    return real


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Fail before the work if an output cannot be written, or would replace an input."""
    sources = [Path(os.path.realpath(Path(each).expanduser())) for each in inputs if each]
    wanted = [check_writable(output) for output in outputs if output]
    if len(set(wanted)) < len(wanted):
        raise InputError("Two outputs have the same name.")
    for output in filter(Path.exists, wanted):
        if any(each.exists() and output.samefile(each) for each in sources):
            raise InputError(f"Writing {output} would replace an input. Choose another name.")


def _lock(file: BinaryIO) -> None:
    """Mark a scratch file as in use, or raise if it is. Windows never removes an open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
