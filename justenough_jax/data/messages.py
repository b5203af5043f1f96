"""Collections of messages: a folder for each class, mbox files, Maildirs and single messages."""

import mailbox
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.data import mail
from justenough_jax.data.arrays import Parts
from justenough_jax.data.table import TEXT, Column, DataTable

MOST_BYTES = 2**23  # of one message; past this there are only attachments
_ENVELOPE = re.compile(rb"From [^\n]*\n[\w-]+:")
_CLUTTER = re.compile(
    r"^\.|^(dovecot|courier|maildirfolder)|\.msf$"
    r"|^(subscriptions|thumbs\.db|desktop\.ini|table_of_contents|info\.plist)$",
    re.I,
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
    skipped = [
        f"Skipped {x.parent}, a subfolder of a Maildir." for x in sorted(path.glob("**/.*/cur"))
    ]
    if not classes:
        return table(str(path), ((None, *message) for message in _messages(path)), skipped), None
    labelled = (
        (re.sub(r"\.mbo?x$", "", x.name, flags=re.I), *message)
        for x in classes
        for message in _messages(x)
    )
    beside = [f"Skipped {x}, which is in no class's folder." for x in entries if x not in classes]
    return table(str(path), labelled, beside + skipped), None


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
        source,
        tuple(columns),
        is_messages=True,
        target=target,
        notes=(*said, *notes),
        places=np.array(places, TEXT),
    )


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()  # a file's name may hold bytes that are not text


def _entries(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = [
            x.name for x in entries if not _CLUTTER.search(x.name) and (x.is_file() or x.is_dir())
        ]
    return [folder / name for name in sorted(names)]


def _is_maildir(folder: Path) -> bool:
    return (folder / "cur").is_dir() or ((folder / "new").is_dir() and (folder / "tmp").is_dir())


def _is_mbox(file: Path) -> bool:
    with file.open("rb") as opened:
        return _starts_an_mbox(file, opened.read(1000))


def _starts_an_mbox(file: Path, content: bytes) -> bool:
    return bool(_ENVELOPE.match(content, 0, 1000)) and file.suffix.lower() != ".eml"


def _messages(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[tuple[str, bytes]]:
    """Every message at or under this path, with its place."""
    if path.is_dir():
        real, is_maildir = path.resolve(), _is_maildir(path)
        if real in above:  # a link has led round in a loop
            return
        for entry in _entries(path):
            if not is_maildir or entry.name in ("cur", "new"):
                yield from _messages(entry, above | {real})
        return
    with path.open("rb") as file:
        content = file.read(min(os.fstat(file.fileno()).st_size, MOST_BYTES) or MOST_BYTES)
    if _starts_an_mbox(path, content):
        with closing(mailbox.mbox(path, create=False)) as box:
            # A body's line that begins with "From " was not always escaped, and has no header.
            starts = [key for key in range(len(box)) if _ENVELOPE.match(_read(box, key, 1000))]
            for number, keys in enumerate(pairwise([*starts, len(box)]), 1):
                content = b"\n".join(_read(box, key, MOST_BYTES) for key in range(*keys))
                place = f"{path}, message {number}" if len(starts) > 1 else str(path)
                yield place, content[:MOST_BYTES]
    elif content or path.suffix.lower() not in (".mbox", ".mbx"):
        yield str(path), content


def _read(box: Any, key: int, most: int) -> bytes:
    with box.get_file(key, from_=True) as file:
        return file.read(most)
