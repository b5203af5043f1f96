import mailbox
from collections import Counter
from email.message import EmailMessage

import pytest

from justenough_jax.data import mail, sources, tokens


def letter(body="hello there", subject="lunch", **headers):
    message = EmailMessage()
    for name, value in {"From": "sender@example.org", "Subject": subject, **headers}.items():
        message[name.replace("_", "-")] = value
    message.set_content(body)
    return message


def words(content):
    return tokens.tokens(mail.decode(content).text)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Привет, МИР", ["привет", ",", "мир"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("免费iPhone", ["免", "费", "免费", "iphone"]),
        ("お金", ["お", "金", "お金"]),
        ("ＦＲ\u200bＥＥ €", ["free", "€"]),
        ("call 09061701461", ["call", "<11 digits>"]),
        (
            "http://a.b.example:80",
            ["<link>", "link:a.b.example", "link:b.example", ":", "<2 digits>", "80"],
        ),
    ],
)
def test_tokens(text, wanted):
    assert tokens.tokens(text) == wanted
    vocabulary, counts = tokens.bag(["", text + " " + text])
    assert dict(zip(vocabulary, counts.toarray()[1], strict=True)) == Counter(2 * wanted)


def test_mime_html_and_charsets_are_decoded():
    message = letter(subject="Grüße")
    message.set_content("привет", charset="koi8-r", cte="base64")
    html = (
        '<style>hidden</style><p>fr<b>ee</b> caf&eacute;</p><a href="http://shop.example/x">go</a>'
    )
    message.add_alternative(html, subtype="html", cte="quoted-printable")
    message.add_attachment(b"secret", maintype="application", subtype="zip")
    found = set(words(message.as_bytes()))
    assert {
        "привет",
        "free",
        "café",
        "link:shop.example",
        "subject:grüsse",
        "from:sender",
        "part:zip",
    } <= found
    assert not found & {"hidden", "secret", "href"}
    assert words(message.as_string()) == words(message.as_bytes())


def test_other_filters_verdicts_are_not_read():
    judged = letter(
        subject="***SPAM*** lunch", X_Spam_Status="Yes", X_Bogosity="Spam", X_New_Filter="junk"
    )
    assert words(judged.as_bytes()) == words(letter().as_bytes())


def test_any_line_ending_will_do():
    plain = letter().as_bytes()
    assert (
        words(plain.replace(b"\n", b"\r")) == words(plain.replace(b"\n", b"\r\n")) == words(plain)
    )


def test_plain_text_is_not_taken_for_mail():
    assert words("To: you, with love") == ["to", ":", "you", ",", "with", "love"]
    assert words("café".encode("cp1252")) == ["café"]


def test_folders_mboxes_and_maildirs_with_broken_messages(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/.DS_Store").write_bytes(b"\0")
    (tmp_path / "notes/a.txt").write_text("plain text")
    (tmp_path / "notes/b.eml").write_bytes(
        b"From: x\nContent-Type: text/plain; charset=nonsense\n\ncaf\xe9"
    )
    nested = b"From: x\nSubject: deep\n" + b"Content-Type: message/rfc822\n\n" * 2000
    (tmp_path / "notes/c.eml").write_bytes(nested)
    for box in (mailbox.mbox(tmp_path / "spam.mbox"), mailbox.Maildir(tmp_path / "ham")):
        box.add(letter("one\n\nFrom here on, 10:30\nis the same message"))
        box.add(letter("two"))
        box.close()
    (tmp_path / "ham/tmp/unfinished").write_text("half")

    table = sources.load(str(tmp_path)).table
    assert Counter(map(table.column("label").cell, range(len(table)))) == {
        "ham": 2,
        "notes": 3,
        "spam": 2,
    }
    assert "2 of 7 messages are malformed" in table.notes[0]
    assert table.column("text").cell(3).endswith("café")
    for part in ("ham", "spam.mbox"):
        alone = sources.load(str(tmp_path / part)).table
        assert (len(alone), alone.target) == (2, None)


@pytest.mark.parametrize("envelope", ["From ", "From - Mon Jan  4 2027", "From a@example.org"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_mbox_is_split_whatever_its_envelopes_say(tmp_path, envelope, end):
    one = f"{envelope}\nX-Status: 1\nSubject: hi\n\nfirst\n\nFrom here on\nstill the body\n\n"
    (tmp_path / "Inbox").write_bytes((one * 7).replace("\n", end).encode())
    table = sources.load(str(tmp_path / "Inbox")).table
    assert len(table) == 7
    assert "still the body" in table.column("text").cell(6)


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("gb2312", "gbk", "獎金"),
        ("windows-874", "cp874", "สวัสดี"),
        ("iso-8859-1", "cp1252", "€5"),
        ("ks_c_5601-1987", "cp949", "똠"),
        ("utf-7", "utf-7", "é"),
    ],
)
def test_a_charset_means_what_it_does_to_a_browser(label, codec, text):
    header = f"From: a@example.org\nContent-Type: text/plain; charset={label}\n\n"
    assert mail.decode(header.encode() + text.encode(codec)).text.endswith("\n" + text)


@pytest.mark.parametrize("hidden", "\u2061\u2062\u2064\u200c\u200d\u200e\u034f\ufe00\U000e0041")
def test_an_invisible_character_does_not_split_a_word(hidden):
    assert tokens.tokens(f"lot{hidden}tery") == ["lottery"]


def test_what_mail_programs_keep_beside_the_messages(tmp_path):
    box = mailbox.Maildir(tmp_path / "inbox")
    box.add(letter())
    box.add_folder("Junk").add(letter())
    table = sources.load(str(tmp_path / "inbox")).table
    assert len(table) == 1
    assert ".Junk, a subfolder" in table.notes[0]

    (tmp_path / "Saved.mbox").mkdir()
    (tmp_path / "Saved.mbox/mbox").write_bytes(b"From x\n" + letter().as_bytes())
    (tmp_path / "Saved.mbox/table_of_contents").write_bytes(b"\0\r\xbb\xa0")
    assert len(sources.load(str(tmp_path / "Saved.mbox")).table) == 1


def test_the_work_that_was_quadratic_is_bounded(monkeypatch):
    depths, start = [], mail._Page.start
    monkeypatch.setattr(
        mail._Page, "start", lambda page, *tag: depths.append(page.depth) or start(page, *tag)
    )
    html = b"From: x\nContent-Type: text/html\n\n"
    assert words(html + b"<b>" * 20_000 + b"</i>" * 20_000 + b"prize")[-1] == "prize"
    assert max(depths) < 3 * mail.DEEPEST
    assert "prize" in words(html + b"prize " + b"<a " * 40_000)
    decoded = mail.decode(b'From: x\nContent-Type: text/plain; a="' + b";" * 200_000 + b"\n\nprize")
    assert decoded.text.endswith("prize")
    assert len(decoded.text) < 2 * mail.LONGEST_FIELD
