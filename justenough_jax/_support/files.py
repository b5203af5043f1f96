"""Writing outputs so that a failure never leaves half a file, or harms the one that was there."""

import csv
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from justenough_jax._support.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` if the block ends well."""
    path = path.resolve()  # write through a link, rather than replacing the link
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = path.stat().st_mode & 0o777 | 0o600 if path.exists() else 0o666
        scratch.touch(mode)  # no more public than it was
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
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


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file, whole or not at all. Pass users' text through `escape_formula` first."""
    with replacing(path) as scratch:
        fill_csv(scratch, header, rows)


def fill_csv(scratch: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The same, into a scratch file from `replacing`, which can then be checked first."""
    with scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, header))
        writer.writerows(rows)


def escape_formula(text: str) -> str:
    """Text that a spreadsheet will not run: an apostrophe goes before a possible formula."""
    is_formula = re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(
        r"[+-]?[\d.,]*(e[+-]?\d+)?", text
    )
    return f"'{text}" if is_formula else text


def check_writable(path: Path) -> None:
    """Fail now, not after the work, if this file could not be written."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")
