"""Messages as bags of tokens, in any script.

What marks spam is often not a word, so the tokens also keep each punctuation mark and currency
sign, the length of each number, the host of each link, and the header field that a word was in.
"""

import re
import unicodedata
from array import array
from collections import Counter, defaultdict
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
    return [token for piece in _pieces(message) for token in _expanded(piece)]


def bag(messages: Iterable[str]) -> tuple[list[str], sparse.csr_array]:
    """The sorted vocabulary, and each message's count of each token in it."""
    pieces: dict[str, int] = defaultdict(count().__next__)
    columns, counts, ends = array("i"), array("f"), array("q", [0])
    for message in messages:
        counted = Counter(_pieces(message))
        columns.extend(map(pieces.__getitem__, counted))
        counts.extend(counted.values())
        ends.append(len(columns))
    by_piece = sparse.csr_array((counts, columns, ends), shape=(len(ends) - 1, len(pieces)))

    expansions = list(map(_expanded, pieces))  # once for each different piece, not each occurrence
    vocabulary = sorted({token for expansion in expansions for token in expansion})
    position = {token: i for i, token in enumerate(vocabulary)}
    found = [position[token] for expansion in expansions for token in expansion]
    starts = np.cumsum([0, *map(len, expansions)])
    shape = len(pieces), len(vocabulary)
    return vocabulary, by_piece @ sparse.csr_array(
        (np.ones(len(found), np.float32), found, starts), shape
    )


def _pieces(message: str) -> list[str]:
    text = message[:LONGEST_MESSAGE]
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    text, pieces, start = text.casefold(), [], 0
    while text.startswith(FIELD, start):
        end = text.find("\n", start) + 1 or len(text)
        name, _, value = text[start + 1 : end].partition(":")
        found, start = _PIECE.findall(value), end
        pieces += [
            f"{name}{FIELD}{piece}" for piece in found if piece[0].isalnum() or name == "subject"
        ]
        pieces += found if name == "subject" else []
    return pieces + _PIECE.findall(text, start)


def _expanded(piece: str) -> list[str]:
    field, _, piece = piece.rpartition(FIELD) if len(piece) > 1 else ("", "", piece)
    if piece.isdecimal():
        found = [f"<{min(len(piece), 20)} digits>", *([piece] if len(piece) <= 4 else [])]
    elif piece.startswith(("http://", "https://", "www.")):
        host = piece.rpartition("/")[2].removeprefix("www.").strip(".")[-100:]
        domain = (
            "<address>" if host.replace(".", "").isdecimal() else ".".join(host.split(".")[-2:])
        )
        found = ["<link>", *(f"link:{name}" for name in dict.fromkeys([host, domain]))]
    elif _IS_UNSPACED(piece):  # most words there are one or two characters long
        found = [*piece, *map(str.__add__, piece, piece[1:])]
    else:
        found = [piece if len(piece) <= LONGEST_WORD else "<long word>"]
    return [f"{field[:LONGEST_WORD]}:{token}" for token in found] if field else found


def is_unspaced(text: str) -> bool:
    """Whether this holds several words of a script that has no spaces."""
    return len(_IN_UNSPACED(text)) > 4
