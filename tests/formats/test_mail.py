import base64
import email
import email.policy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.core.errors import InvalidRecord
from stream_nb.core.settings import InputFields, Settings
from stream_nb.formats.mail import mail_object
from stream_nb.text.featurizer import Featurizer
from tests import hostile
from tests.messages import as_mail
from tests.models import seeded

FEATURIZER = Featurizer(Settings())


def tokens(mail):
    return FEATURIZER.tokens(mail_object(mail, InputFields())["text"])


def words(mail):
    return " ".join(token for token in tokens(mail) if ":" not in token)


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable", "8bit"])
def test_every_form_of_a_mail_has_the_same_tokens(encoding):
    mail = as_mail("Grüße, 退款", encoding, subject="Café 发票")
    raw = mail.as_bytes()
    assert words(raw) == "café 发票 grüsse 退款"
    forms = (
        mail,
        raw.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf\nFrom jo@example.org Tue Mar  3 10:12:00 2026\n" + raw,
        email.message_from_bytes(raw),
        email.message_from_string(raw.decode()),
        email.message_from_string(raw.decode(), policy=email.policy.default),
    )
    assert [tokens(form) for form in forms] == [tokens(raw)] * len(forms)
    assert FEATURIZER.tokens(raw.decode()) == tokens(raw)


@pytest.mark.parametrize(
    ("named", "actual", "text", "expected"),
    [
        ("gb2312", "gb18030", "镕基", "镕基"),
        ("big5", "cp950", "發票", "发票"),
        ("us-ascii", "utf-8", "café", "café"),
        ("iso-8859-1", "cp1252", "5€", "5 €"),
        ("no-such", "cp1252", "café", "café"),
        ("punycode", "utf-8", "café", "café"),
    ],
)
def test_a_charset_is_read_as_mail_programs_read_it(named, actual, text, expected):
    raw = f"Subject: {text}\nContent-Type: text/plain; charset={named}\n\n{text}".encode(actual)
    assert words(raw) == f"{expected} {expected}"


def test_html_attachments_and_an_attached_mail():
    mail = as_mail("Win a prize\nplain only here", subject="Hi")
    mail.add_alternative(
        '<p>Win a <a href="https://x.example/a">pr<i hidden>z</i>ize</a></p>', subtype="html"
    )
    mail.add_attachment(b"secret" * 500_000, "application", "pdf", filename="Rechnung März.PDF")
    mail.add_attachment("log line", filename="a.log")
    mail.add_attachment(as_mail("earlier", subject="Old"))
    assert words(mail) == "hi win a prize x.example plain only here old earlier"
    assert {"attachment:.pdf", "attachment:märz", "mime-part:application/pdf"} <= set(tokens(mail))
    assert mail_object(mail, InputFields())["text"].endswith("> Old\n> earlier")


def test_a_list_counts_once_however_many_headers_name_it():
    names = "Return_Path", "Errors_To", "List_Post", "List_Unsubscribe", "X_BeenThere"
    headers = dict.fromkeys(names, "<admin@lists.example.net>")
    found = tokens(as_mail("Hello", List_Id="The Garden Club <Garden.lists.example.net>", **headers))
    assert [one for one in found if "example.net" in one or "garden" in one or "club" in one] == [
        "list-id:garden.lists.example.net",
        "return-path:example.net",
    ]


@pytest.mark.parametrize(("relay", "mark"), [("mx.shop.com", "<sender>"), ("mx.elsewhere.com", "<other>")])
def test_the_route_tells_whether_it_has_the_senders_domain(relay, mark):
    raw = f"Received: from {relay} by mx.example.org\nFrom: news@shop.com\nSubject: Sale\n\nHello"
    assert [one for one in tokens(raw.encode()) if one.endswith(">")] == [f"received:{mark}"]


def test_verdicts_of_an_earlier_filter_do_not_count():
    plain = as_mail("Hello", subject="Lunch")
    marks = {"X_Spam_Flag": "YES", "X_Spam_Status": "Yes, score=9", "X_Gmail_Labels": "Spam", "Status": "RO"}
    assert tokens(as_mail("Hello", subject="*****SPAM***** [Junk] Lunch", **marks)) == tokens(plain)
    report = b"Subject: x\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nThis is spam.\n--b\n"
    wrapped = report + b"Content-Type: message/rfc822; x-spam-type=original\n\n%b\n--b--\n" % plain.as_bytes()
    assert tokens(wrapped) == tokens(plain)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"Subject: a\nContent-Type: multipart/mixed; boundary=never\n\nbody", "a body"),
        (b"Subject: a\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\ncut short", "a cut short"),
        (
            b"Content-Transfer-Encoding: BASE64 \n\n" + base64.b64encode(b"no padding").rstrip(b"="),
            "no padding",
        ),
        (b"Subject: =?utf-8?b?###?= =?x?q?b?= c\nno blank line", "b c no blank line"),
        (b"no headers at all", "no headers at all"),
    ],
)
def test_a_broken_mail_is_read_as_far_as_it_goes(raw, expected):
    assert words(raw) == expected


def test_id_and_date():
    dates = {"Date": "Fri, 1 Jan 2100 00:00:00 +0000", "Received": "by a; Tue, 3 Mar 2020 10:12:00 +0000"}
    mail = as_mail("Hi", Message_ID="<1@example.org>", **dates)
    stored, sent = (mail_object(mail, InputFields(), is_stored) for is_stored in (True, False))
    assert (stored["id"], stored["ts"], "ts" in sent) == ("<1@example.org>", 1583230320, False)
    del mail["Received"]
    assert "ts" not in mail_object(mail, InputFields(), is_stored=True)
    first, again, other = (mail_object(as_mail(text), InputFields())["id"] for text in ("a", "a", "b"))
    assert first == again != other


@pytest.mark.parametrize(
    "text", ["From: Jo\nSubject: Help\nMessage: It broke\n\nBye", "Error: it broke\n\nBye"]
)
def test_a_form_is_no_mail(text):
    assert {"it", "broke", "bye"} <= set(FEATURIZER.tokens(text))


BITS = (
    b"Subject: ", b"From: ", b"Received: ", b"Date: ", b"Message-ID: ", b"Content-Type: ",
    b"MIME-Part: ", b"Content-Transfer-Encoding: ", b"Content-Disposition: attachment; filename*=",
    b"; charset=", b"; charset*=", b"multipart/alternative; boundary=b", b"message/rfc822",
    b"message/delivery-status", b"text/html", b"base64", b"x-uuencode", b"utf-16", b"utf-7", b"hex",
    b"idna", b"=?utf-8?b?", b"=?utf-7?q?+2AA-", b"?=", b"x''%ff", b"'", b"; boundary*=", b"; name*0*=",
    b"\n--b\n", b"\n--b--\n", b"\n", b"\n", b"\n\n", b"\r", b" ", b"word", b"\xff", b"\xc3\xa9", b"\0",
    b"<p>", b"9" * 30,
)  # fmt: skip


@seeded(1500)
@given(st.lists(st.sampled_from(BITS), max_size=25).map(b"".join))
def test_any_bytes_give_a_record_or_a_reject(raw):
    found = mail_object(raw, InputFields(), is_stored=True)
    assert isinstance(found, InvalidRecord) or found["text"].encode().strip()
    for text in (raw.decode(errors="replace"), *([found["text"]] if isinstance(found, dict) else [])):
        assert all(token.encode() for token in FEATURIZER.tokens(text))


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory limit")
def test_hostile_mails_and_texts_at_the_size_limit_are_read_within_2_gb():
    """Nothing reads the clock: where the time is quadratic, this takes hours."""
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.hostile"], cwd=Path(__file__).parents[2], text=True, timeout=1500
    )
    assert dict(line.split(": ") for line in printed.splitlines()) == {
        name: hostile.REJECTED.get(name, "read") for name in (*hostile.MAILS, *hostile.TEXTS)
    }
