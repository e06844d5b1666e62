"""Which of a mail's headers count, and as which words.

Only the listed ones do. So whatever an earlier filter or a mail program adds, such as a verdict, a folder or
a mark that the mail was read, can never stand in for the label.
"""

import re
from collections.abc import Callable, Iterable

from stream_nb.text.v2.tokenizer import registered, tokenize
from stream_nb.text.v3.tokenizer import shaped

PART, ATTACHMENT = "MIME-Part", "Attachment"  # written by `mail.readable`, for what the body held

_MOST_WORDS = 40  # of one header
_ADDRESS = re.compile(r"(?<![\w.+=-])([\w.+=-]{1,64}+)@([\w.-]{1,255}+)")
_HOST = re.compile(r"(?<![\w.-])[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,12}+")
_NETWORK = re.compile(r"(?<![\d.])((\d{1,3}\.\d{1,3})\.\d{1,3})\.\d{1,3}(?![\d.])")
_RECIPIENT = re.compile(r"\bfor\s.*|;.*")
_UNVERIFIED = re.compile(r"\b(?:unknown|unverified|forged|helo)\b")
_ZONE = re.compile(r"(?<=\d )[+-]\d{4}\b|(?<=\d )[A-Z]{2,4}\b")
# As filters mark a subject: "[SPAM]", "*****SPAM*****", "{Spam?}", "[Possible junk 7.1]" and "SPAM:".
_VERDICT = re.compile(
    r"(?:[\[{(<]|\*{1,10}+)\s?(?:(?:possibl[ey]|probabl[ey]|suspected|likely)[ -])?"
    r"(?:spam|junk|bulk|phish(?:ing)?|垃圾邮件)[ ?:(]{0,2}[\d./]{0,10}\)?\s?(?:[\]})>]|\*{1,10}+)|^spam ?:",
    re.IGNORECASE,
)


def without_verdicts(subject: str) -> str:
    """
    >>> without_verdicts("Re: ***SPAM*** [Possible junk] Is spam food?")
    'Re: Is spam food?'
    """
    return " ".join(_VERDICT.sub(" ", subject).split())


def _plain(value: str) -> list[str]:
    return shaped(" ".join(tokenize(value)).encode()).decode().split()


def _domains(value: str) -> list[str]:
    return [domain for host in _HOST.findall(value.lower()) if (domain := registered(host, any_ending=False))]


def _people(value: str) -> list[str]:
    addresses = [f"{name}@{host}" for name, host in _ADDRESS.findall(value.lower())]
    return [*addresses, *_domains(" ".join(addresses)), *_plain(_ADDRESS.sub(" ", value))]


def _route(value: str) -> list[str]:
    """The machines that a mail has passed. Ids and times would only fill the vocabulary."""
    value = _RECIPIENT.sub("", value)
    networks = [network for both in _NETWORK.findall(value) for network in both]
    return [*_domains(value), *networks, *_UNVERIFIED.findall(value.lower())]


def _maker(value: str) -> list[str]:
    """An id tells which program has made it: its domain, and the pattern of its digits and letters."""
    name, _, host = value.strip("<> ").partition("@")
    pattern = re.sub("[A-Za-z0-9]+", lambda run: "9" if run[0].isdigit() else "a", name)[:24]
    return [*_domains(host), *pattern.split()]


def _file(value: str) -> list[str]:
    stem, dot, ending = value.rpartition(".")
    return [*(dot + word for word in _plain(ending)[:1]), *_plain(stem)] if dot else _plain(value)


_READERS: dict[str, Callable[[str], Iterable[str]]] = {
    **dict.fromkeys(("from", "to", "cc", "reply-to", "sender"), _people),
    **dict.fromkeys(("return-path", "errors-to", "list-unsubscribe", "in-reply-to", "references"), _domains),
    **dict.fromkeys(("x-mailer", "user-agent", "organization", "list-id", "newsgroups", "keywords"), _plain),
    **dict.fromkeys(("precedence", "importance", "x-priority", "auto-submitted", "summary"), _plain),
    **dict.fromkeys(("list-post", "mailing-list", "x-beenthere", "x-loop"), _domains),
    **dict.fromkeys(("x-mimeole", "x-msmail-priority", "x-accept-language", "content-language"), _plain),
    "dkim-signature": lambda value: _domains(" ".join(re.findall(r"\bd=([^;]*)", value))),
    "x-originating-ip": _route,
    "received": _route,
    "message-id": _maker,
    "date": _ZONE.findall,
    PART.lower(): lambda value: value.lower().split(),
    ATTACHMENT.lower(): _file,
}
COUNTED = frozenset({"subject", *_READERS})


def words(headers: Iterable[tuple[str, str]]) -> list[str]:
    """Each once, after its header's name, which keeps it apart from the words of the text.

    >>> words([("From", "Bo <bo@mail.example.org>"), ("X-Spam-Flag", "YES"), ("Attachment", "Bill.PDF")])
    ['from:bo@mail.example.org', 'from:example.org', 'from:bo', 'attachment:.pdf', 'attachment:bill']
    """
    found: dict[str, None] = {}
    for name, value in headers:
        if read := _READERS.get(name := name.lower()):
            found |= dict.fromkeys(f"{name}:{word}" for word in [*read(value)][:_MOST_WORDS] or [""])
    return list(found)
