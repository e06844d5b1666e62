"""Mails and texts on which a careless reader takes quadratic time. Run, it reads each under a 2 GB cap."""

import resource

from stream_nb import Classifier
from stream_nb.core.bounds import MAIL_BYTES

TEXT_BYTES = 2**20 - 1000
_MIXED = b"Subject: a\nContent-Type: multipart/mixed; boundary=b\n\n"
_FILE = _MIXED + b"--b\n\nhello\n--b\nContent-Type: image/png\nContent-Transfer-Encoding: base64\n\n"


def _nested(depth):
    return b"".join(b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(depth))


# Each is a start, and a unit that is repeated up to the size limit.
MAILS = {
    "a large attachment": (_FILE, b"QUJD" * 19 + b"\n"),
    "an attachment in one line": (_FILE, b"QUJD"),
    "an attachment deep inside": (_nested(19) + b"Content-Type: image/png\n\n", b"-" * 76 + b"\n"),
    "too large": (_FILE + b"A" * 2000, b"A" * 1000),
    "empty lines": (b"Subject: a\n", b"\n"),
    "many parts": (_MIXED, b"--b\n\n" + b"a" * 200 + b"\n"),
    "deep parts": (_nested(5000), b"a" * 99 + b"\n"),
    "mails in mails": (b"", b"Content-Type: message/rfc822; a=" + b"b" * 200 + b"\n\n"),
    "many headers": (b"", b"Subject: " + b"a " * 40 + b"\n"),
    "many content headers": (b"Subject: a\n", b"Content-X: " + b"a" * 80 + b"\n"),
    "a folded header": (b"Subject: a\n", b" =?utf-8?q?a?=" * 6 + b"\n"),
    "parameters": (b'Subject: a\nContent-Type: text/plain; a="', b";"),
    "a long text": (b"Subject: a\n\n", b"word " * 20 + b"\n"),
    "open tags": (b"Subject: a\nContent-Type: text/html\n\n", b"<div><blockquote>"),
    "quoted-printable": (b"Subject: a\nContent-Transfer-Encoding: quoted-printable\n\n", b"=" * 99 + b"\n"),
}
TEXTS = {
    "lines": ("", "a\n"),
    "paragraphs": ("", "a b c\n\n"),
    "spaces": ("a\n", " "),
    "blank lines": ("a", " \n"),
    "quotes": ("", "> a\nb\n"),
    "wrapped lines": ("", "a" * 44 + " B\n"),
    "rules": ("a\n", "-"),
    "attributions": ("a\n", "a@b 1:00 "),
    "headers": ("", "From: a@b\n"),
    "addresses": ("Subject: a\nTo: ", "a.b@"),
    "almost blobs": ("", "aB3" * 13 + "."),
    "one long word": ("", "a"),
    "digits and letters": ("", "a1"),
    "disguises": ("", "c4s1n0 a!"),
    "symbols": ("", "a!$@"),
    "images": ("", '<img src="data:'),
    "open data": ("", "![data:a;base64,"),
    "a blob of lines": ("", "aB3x" * 19 + "\n"),
    "uuencoded": ("\n", "M" + "A" * 60 + "\n"),
}
REJECTED = {
    "too large": "max_record_bytes",
    "empty lines": "invalid_record",
    "many parts": "invalid_record",
    "deep parts": "max_nesting",
    "mails in mails": "max_nesting",
    "a long text": "max_record_bytes",
    "quoted-printable": "max_record_bytes",
}


def shapes():
    for name, (start, unit) in MAILS.items():
        yield name, start + unit * ((MAIL_BYTES - len(start)) // len(unit) + 2 * (name == "too large"))
    for name, (start, unit) in TEXTS.items():
        yield name, start + unit * (TEXT_BYTES // len(unit))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
    with Classifier() as nb:
        nb.learn_many(["a b", "word c"], ["x", "y"])
        for name, content in shapes():
            error = nb.explain(content).error
            print(f"{name}: {error.partition(':')[0] if error else 'read'}", flush=True)
