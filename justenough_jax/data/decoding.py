"""Bytes to text."""

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def encoding_of(content: bytes) -> str | None:
    """The encoding to read these bytes with, skipping any byte-order mark."""
    if content.isascii():
        return "utf_8"
    import charset_normalizer  # here, so that the embedded experiments run without it

    guesses = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=10)
    # Valid UTF-8 is no accident, however unlike a language it looks: so the first that fits wins.
    best = min(guesses, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    return None if best is None else best.encoding.replace("utf_8", "utf_8_sig")


def as_text(content: bytes) -> str:
    """For messages, where one odd byte must not stop a corpus."""
    return content.decode(encoding_of(content) or "utf_8", "replace")
