"""Messages as bags of words."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Int

_TOKEN = re.compile(r"\d+|[^\W\d]+|\S")


def tokens(message: str) -> list[str]:
    """Words in lower case, and each punctuation mark. A number is known only by its length."""
    found = _TOKEN.findall(message.casefold())
    return [f"<{len(token)} digits>" if token.isdigit() else token for token in found]


def vocabulary(messages: Iterable[str]) -> list[str]:
    """Every token that occurs, sorted."""
    return sorted({token for message in messages for token in tokens(message)})


def count(messages: Sequence[str], words: Sequence[str]) -> Int[np.ndarray, "messages words"]:
    """How often each word occurs in each message. Other words are passed over."""
    column = {word: position for position, word in enumerate(words)}
    counts = np.zeros((len(messages), len(words)), np.int32)
    for row, message in zip(counts, messages, strict=True):
        np.add.at(row, [column[token] for token in tokens(message) if token in column], 1)
    return counts
