"""One e-mail as plain text: its telling header fields, and then its decoded parts."""

import email
import email.errors
import email.header
import email.policy
import re
from email.message import Message
from typing import NamedTuple

from justenough_jax.data.decoding import as_text
from justenough_jax.data.tokens import FIELD, LONGEST_MESSAGE

LONGEST_FIELD = 2000
DEEPEST = 1000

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
_SOME_TAGS = re.compile(".{1,4096}[^<]*", re.S)
_VERDICT = re.compile(
    r"[\[{(*]+ ?(possible |suspected )?(spam|junk|ham|bulk)\??[ :\d.]{0,9}[\]})*]+", re.I
)


class Decoded(NamedTuple):
    """`broken` says that the message broke the rules, and was read as well as it could be."""

    text: str
    broken: bool = False


class _ShortFields(email.policy.Compat32):
    """Splitting a field into its parameters takes quadratic time, so fields are cut short."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        return name, value[:LONGEST_FIELD]


_POLICY = _ShortFields()


def is_mail(text: str) -> bool:
    """Whether this begins with header fields, of which at least one is known."""
    text = text[:20_000].lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    match = _HEADERS.match(text + "\n")
    if not match:
        return False
    names = [name.lower() for name in re.findall(r"^([\w-]+):", match[1], re.M)]
    then_blank = text[match.end() :].startswith("\n")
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
        message = _parsed(content)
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


def _parsed(content: bytes) -> Message:
    """The parser goes line by line, which only a message that has parts needs."""
    head, blank, body = content.partition(b"\n\n")
    message = email.message_from_bytes(head + blank, policy=_POLICY)
    if message.get_payload() or message.get_content_maintype() in ("multipart", "message"):
        return email.message_from_bytes(content, policy=_POLICY) if body else message
    message.set_payload(body.decode("ascii", "surrogateescape"))
    return message


def _field(value: str, faults: list[object]) -> str:
    text = " ".join(as_text(value.encode("ascii", "surrogateescape")).split())
    if "=?" not in text:
        return text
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
    return _visible(text) if part.get_content_subtype() == "html" and text.strip() else text


def _declared(content: bytes, charset: str | None, faults: list[object]) -> str:
    """A charset's label means what it does to a browser: "gb2312" is really its superset, GBK."""
    if charset and charset != "us-ascii":
        import webencodings  # here, so that the embedded experiments run without it

        standard = webencodings.lookup(charset)
        try:
            if standard and standard.name != "replacement":
                return standard.codec_info.decode(content, "replace")[0]
            return content.decode(charset, "replace").encode(errors="replace").decode()
        except (LookupError, ValueError) as error:
            faults.append(error)
    return as_text(content)


def _visible(html: str) -> str:
    """A stray end tag costs a search of the open ones, so with too many the parser starts anew."""
    from lxml import etree  # here, so that the embedded experiments run without it

    page = _Page()
    parser = etree.HTMLParser(target=page, huge_tree=True)
    for tags in _SOME_TAGS.findall(html):
        if page.depth > DEEPEST:
            parser.close()
            page.depth = 0
        parser.feed(tags)
    return parser.close()


class _Page:
    """What a reader would see, and where the links and pictures lead. No tree is built."""

    INLINE = frozenset({"a", "b", "big", "em", "font", "i", "small", "span", "strong", "u"})

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.hidden, self.depth = False, 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.hidden, self.depth = tag in ("script", "style"), self.depth + 1
        links = (attributes.get(name) for name in ("href", "src"))
        self.pieces += [f" {link} " for link in links if link and not link.startswith("data:")]
        self._separate(tag)

    def end(self, tag: str) -> None:
        self.hidden, self.depth = False, self.depth - 1
        self._separate(tag)

    def data(self, text: str) -> None:
        self.pieces += [] if self.hidden else [text]

    def close(self) -> str:
        return "".join(self.pieces)

    def _separate(self, tag: str) -> None:
        if tag not in self.INLINE and self.pieces[-1:] != [" "]:
            self.pieces.append(" ")
