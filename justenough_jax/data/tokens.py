"""Messages as bags of tokens, in any script.

What marks spam is often not a word, so the tokens also keep each punctuation mark and currency
sign, the length of each number, the host of each link, and the header field that a word was in.
"""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

import numpy as np
from scipy import sparse

FIELD = "\x01"  # a line that starts with this is a header field, "name: value"
LONGEST_MESSAGE = 200_000
LONGEST_WORD = 30

# Thai, Lao, Burmese, Khmer, kana and Chinese characters are written with no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_PIECE = re.compile(
    rf"(?:https?://|www\.)[\w.-]+|\d+|[{_UNSPACED}]+|{_LETTER}+(?:[{_MARKS}]+{_LETTER}*)*|\S"
)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_IN_UNSPACED = re.compile(f"[{_UNSPACED}]").findall
# Unicode's default ignorable characters. Joiners are spelling in Arabic and Indic scripts, and the
# variation selectors belong to emoji, so there they stay.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b\u200e\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufeff\uffa0\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
    "|(?<![\u0600-\u0dff])[\u200c\u200d]|(?<=\\w)[\ufe00-\ufe0f]+"
)


def tokens(message: str) -> list[str]:
    """A message's tokens.

    >>> tokens("WIN £500 at www.prize.example!")
    ['win', '£', '<3 digits>', '500', 'at', '<link>', 'link:prize.example', '!']
    """
    pieces = (piece for run in _runs(message) for piece in _pieces(run))
    return [token for piece in pieces for token in _expanded(piece)]


def bag(messages: Iterable[str]) -> tuple[list[str], sparse.csr_array]:
    """The sorted vocabulary, and each message's count of each token in it.

    Runs are cut into pieces, and pieces into tokens, once for each different one.
    """
    runs, by_message = _counted(map(_runs, messages))
    pieces, by_run = _counted(map(_pieces, runs))
    vocabulary, by_piece = _counted(map(_expanded, pieces))
    order = sorted(range(len(vocabulary)), key=vocabulary.__getitem__)
    by_piece.indices = np.argsort(order).astype(np.int32)[by_piece.indices]
    return [vocabulary[i] for i in order], by_message @ (by_run @ by_piece)


def _counted(lists: Iterable[list[str]]) -> tuple[list[str], sparse.csr_array]:
    """The different strings, and how often each list holds each."""
    place: dict[str, int] = defaultdict(count().__next__)
    columns, ends = array("i"), array("q", [0])
    for strings in lists:
        columns.fromlist([*map(place.__getitem__, strings)])
        ends.append(len(columns))
    starts = np.array(ends, np.int32 if len(columns) < 2**31 else np.int64)
    entries = np.ones(len(columns), np.float32), columns, starts
    return list(place), sparse.csr_array(entries, shape=(len(ends) - 1, len(place)))


def _runs(message: str) -> list[str]:
    """What stands between spaces. In a header field, the field's name and a newline come first."""
    text = message[:LONGEST_MESSAGE]
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    text, runs, start = text.casefold(), [], 0
    while text.startswith(FIELD, start):
        end = text.find("\n", start) + 1 or len(text)
        name, _, value = text[start + 1 : end].partition(":")
        runs += [f"{name}\n{run}" for run in value.split()]
        start = end
    return runs + text[start:].split()


def _pieces(run: str) -> list[str]:
    if run.isalpha() and run.isascii():
        return [run]
    name, is_field, run = run.rpartition("\n")
    pieces = _PIECE.findall(run)
    if not is_field:
        return pieces
    marked = [f"{name}{FIELD}{x}" for x in pieces if x[0].isalnum() or name == "subject"]
    return marked + pieces if name == "subject" else marked


def _expanded(piece: str) -> list[str]:
    if piece.isalpha() and piece.isascii() and len(piece) <= LONGEST_WORD:
        return [piece]
    field, _, piece = piece.rpartition(FIELD) if len(piece) > 1 else ("", "", piece)
    if piece.isdecimal():
        expanded = [f"<{min(len(piece), 20)} digits>", *([piece] if len(piece) <= 4 else [])]
    elif piece.startswith(("http://", "https://", "www.")):
        host = piece.rpartition("/")[2].removeprefix("www.").strip(".")[-100:]
        domain = (
            "<address>" if host.replace(".", "").isdecimal() else ".".join(host.split(".")[-2:])
        )
        expanded = ["<link>", *(f"link:{name}" for name in dict.fromkeys([host, domain]))]
    elif _IS_UNSPACED(piece):  # most words there are one or two characters long
        expanded = [*piece, *map(str.__add__, piece, piece[1:])]
    else:
        expanded = [piece if len(piece) <= LONGEST_WORD else "<long word>"]
    return [f"{field[:LONGEST_WORD]}:{token}" for token in expanded] if field else expanded


def is_unspaced(text: str) -> bool:
    """Whether this holds several words of a script that has no spaces."""
    return len(_IN_UNSPACED(text)) > 4
