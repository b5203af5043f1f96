"""Collections of messages: a folder for each class, mbox files, Maildirs and single messages."""

import mmap
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.data import mail
from justenough_jax.data.arrays import Parts
from justenough_jax.data.table import TEXT, Column, DataTable

MOST_BYTES = 2**23  # of one message; past this there are only attachments
_SEPARATOR = re.compile(
    rb"(?:\A|(?<=\n\n)|(?<=\n\r\n))From [^\n]{0,200}\d\d:\d\d[^\n]{0,40}\n(?=[\w-]+:)"
)
_CLUTTER = re.compile(
    r"^\.|^(dovecot|courier|maildirfolder|subscriptions$|thumbs\.db$|desktop\.ini$)|\.msf$", re.I
)


def is_mail_file(path: Path) -> bool:
    if path.suffix.lower() in (".eml", ".mbox", ".mbx"):
        return True
    with path.open("rb") as file:
        return path.suffix.lower() not in (".csv", ".tsv") and mail.is_mail(
            file.read(20_000).decode("latin-1")
        )


def read(path: Path) -> Parts:
    """Each subfolder or mbox is a class.

    Two subfolders named for "train" and "test" are the split.
    """
    entries = _entries(path) if path.is_dir() and not _is_maildir(path) else []
    train, test = (
        [x for x in entries if x.is_dir() and re.search(rf"(?<![a-z]){word}(ing)?$", x.name, re.I)]
        for word in ("train", "test")
    )
    if len(train) == len(test) == 1:
        return read(train[0])[0], read(test[0])[0]
    classes = [
        x
        for x in entries
        if x.is_dir() or x.suffix.lower() in (".mbox", ".mbx") or (not x.suffix and _is_mbox(x))
    ]
    if not any(x.is_dir() for x in classes) and len(classes) < len(entries):
        classes = []
    if not classes:
        return table(str(path), ((None, *found) for found in _messages(path))), None
    labelled = (
        (re.sub(r"\.mbo?x$", "", x.name, flags=re.I), *found)
        for x in classes
        for found in _messages(x)
    )
    beside = [f"Skipped {x}, which is in no class's folder." for x in entries if x not in classes]
    return table(str(path), labelled, beside), None


def table(
    source: str, messages: Iterable[tuple[str | None, str, bytes | str]], notes: Iterable[str] = ()
) -> DataTable:
    """A table of (label, place, content). One message that is broken does not stop the rest."""
    labels, places, texts, broken = [], [], [], []
    for label, place, content in messages:
        decoded = mail.decode(content)
        labels.append(label)
        places.append(_printable(place))
        texts.append(_printable(decoded.text))
        broken += [place] * decoded.broken
    if not texts:
        raise InputError(f"{source} holds no messages, and no IDX files.")
    columns = [Column.of_text("text", texts)]
    if labels[0] is not None:
        columns.insert(0, Column.of_text("label", map(_printable, map(str, labels))))
    said = [
        f"{len(broken):,} of {len(texts):,} messages are malformed, and were read as far "
        f"as possible. The first is {first}."
        for first in broken[:1]
    ]
    target = "label" if len(columns) > 1 else None
    return DataTable(
        source, tuple(columns), target=target, notes=(*said, *notes), places=np.array(places, TEXT)
    )


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()  # a file's name may hold bytes that are not text


def _entries(folder: Path) -> list[Path]:
    return sorted(
        x for x in folder.iterdir() if not _CLUTTER.search(x.name) and (x.is_file() or x.is_dir())
    )


def _is_maildir(folder: Path) -> bool:
    return (folder / "cur").is_dir() or ((folder / "new").is_dir() and (folder / "tmp").is_dir())


def _is_mbox(file: Path) -> bool:
    with file.open("rb") as opened:
        return file.suffix.lower() != ".eml" and bool(_SEPARATOR.match(opened.read(1000)))


def _messages(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[tuple[str, bytes]]:
    """Every message at or under this path, with its place."""
    if path.is_dir():
        real, is_maildir = path.resolve(), _is_maildir(path)
        if real in above:  # a link has led round in a loop
            return
        for entry in _entries(path):
            if not is_maildir or entry.name in ("cur", "new"):
                yield from _messages(entry, above | {real})
    elif _is_mbox(path):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as box:
            starts = [
                at.start() for at in re.finditer(b"From ", box) if _SEPARATOR.match(box, at.start())
            ]
            for number, (start, end) in enumerate(
                zip(starts, [*starts[1:], len(box)], strict=True), 1
            ):
                yield (
                    f"{path}, message {number}" if len(starts) > 1 else str(path),
                    box[start : min(end, start + MOST_BYTES)],
                )
    elif path.stat().st_size or path.suffix.lower() not in (".mbox", ".mbx"):
        with path.open("rb") as file:
            yield str(path), file.read(MOST_BYTES)
