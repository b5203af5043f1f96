"""One e-mail as plain text: its telling header fields, and then its decoded parts."""

import email
import email.errors
import email.header
import re
from email.message import Message
from html.parser import HTMLParser
from typing import NamedTuple

from justenough_jax.data.decoding import as_text
from justenough_jax.data.tokens import FIELD, LONGEST_MESSAGE

# Only these are read. So no other filter's verdict is, whatever it calls its header, and nor is
# anything that a mail program adds when a message is filed.
FIELDS = frozenset(
    [
        "cc",
        "content-transfer-encoding",
        "content-type",
        "distribution",
        "errors-to",
        "from",
        "in-reply-to",
        "keywords",
        "list-id",
        "list-unsubscribe",
        "message-id",
        "mime-version",
        "nntp-posting-host",
        "organization",
        "precedence",
        "received",
        "references",
        "reply-to",
        "return-path",
        "sender",
        "subject",
        "summary",
        "to",
        "user-agent",
        "x-mailer",
        "x-priority",
    ]
)
_HEADERS = re.compile(r"(?:From [^\n]*\n)?((?:[!-9;-~]+:[^\n]*\n(?:[ \t][^\n]*\n)*)+)")
_VERDICT = re.compile(
    r"[\[{(*]+ ?(possible |suspected )?(spam|junk|ham|bulk)\??[ :\d.]{0,9}[\]})*]+", re.I
)


class Decoded(NamedTuple):
    """`broken` says that the message broke the rules, and was read as well as it could be."""

    text: str
    broken: bool = False


def is_mail(text: str) -> bool:
    """Whether this begins with header fields, of which at least one is known."""
    text = re.sub(r"\r\n?", "\n", text[:20_000].lstrip("\ufeff"))
    found = _HEADERS.match(text + "\n")
    if not found:
        return False
    names = [name.lower() for name in re.findall(r"^([\w-]+):", found[1], re.M)]
    then_blank = text[found.end() :].startswith("\n")
    return not FIELDS.isdisjoint(names) and (len(names) > 1 or then_blank)


def decode(content: bytes | str) -> Decoded:
    """A message, which may be an e-mail or plain text, ready for the tokeniser."""
    if isinstance(content, str):
        if not is_mail(content):
            return Decoded(content)
        content = content.encode(errors="replace")
    content = content.removeprefix(b"\xef\xbb\xbf")
    if not is_mail(content[:20_000].decode("latin-1")):
        return Decoded(as_text(content))
    faults: list[object] = []
    try:
        message = email.message_from_bytes(content)
        fields = [
            (name.lower(), _field(value, faults))
            for name, value in message.raw_items()
            if name.lower() in FIELDS
        ]
        parts = []
        for part in message.walk():
            faults += part.defects
            fields += [("part", part.get_content_type())] * (part is not message)
            parts.append(_part(part, faults))
    except (
        RecursionError,
        ValueError,
        LookupError,
        TypeError,
        AssertionError,
        email.errors.MessageError,
    ):
        return Decoded(as_text(re.split(rb"\r?\n\r?\n", content, maxsplit=1)[-1]), broken=True)
    header = "".join(
        f"{FIELD}{name}: {_VERDICT.sub('', value) if name == 'subject' else value}\n"
        for name, value in fields
    )
    return Decoded((header + "\n" + "\n".join(parts))[:LONGEST_MESSAGE], bool(faults))


def _field(value: str, faults: list[object]) -> str:
    text = " ".join(as_text(value[:2000].encode("ascii", "surrogateescape")).split())
    try:
        pieces = email.header.decode_header(text)
    except email.errors.HeaderParseError as error:
        faults.append(error)
        return text
    decoded = (
        x if isinstance(x, str) else _declared(x, charset or "raw-unicode-escape", faults)
        for x, charset in pieces
    )
    return " ".join("".join(decoded).split())


def _part(part: Message, faults: list[object]) -> str:
    is_text = part.get_content_maintype() in ("text", "multipart")  # one with no parts is just text
    content = part.get_payload(decode=True)
    if not is_text or not isinstance(content, bytes):
        return ""
    text = _declared(content[: 4 * LONGEST_MESSAGE], part.get_content_charset(), faults)
    if part.get_content_subtype() != "html":
        return text
    page = _Page()
    page.feed(text)
    page.close()
    return "".join(page.pieces)


def _declared(content: bytes, charset: str | None, faults: list[object]) -> str:
    if charset and charset != "us-ascii":
        try:
            return content.decode(charset, "replace").encode(errors="replace").decode()
        except (LookupError, ValueError) as error:
            faults.append(error)
    return as_text(content)


class _Page(HTMLParser):
    """What a reader would see, and where the links and pictures lead."""

    INLINE = frozenset({"a", "b", "big", "em", "font", "i", "small", "span", "strong", "u"})

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.hidden = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.hidden = tag in ("script", "style")
        self.pieces += [
            f" {value} "
            for name, value in attrs
            if name in ("href", "src") and value and not value.startswith("data:")
        ]
        self.pieces += [] if tag in self.INLINE else [" "]

    def handle_endtag(self, tag: str) -> None:
        self.handle_starttag(tag if tag in self.INLINE else "p", [])

    def handle_data(self, data: str) -> None:
        self.pieces += [] if self.hidden else [data]
