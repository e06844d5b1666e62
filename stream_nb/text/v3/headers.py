"""Which of a mail's headers count, and as which words.

Only the listed ones do. So whatever an earlier filter or a mail program adds, such as a verdict, a folder or
a mark that the mail was read, can never stand in for the label.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from stream_nb.text.v2.tokenizer import registered, tokenize
from stream_nb.text.v3.tokenizer import shaped

PART, ATTACHMENT = "MIME-Part", "Attachment"  # written by `mail.readable`, for what the body held

_MOST_WORDS = 40  # of one header
_LONGEST_ID = 255  # characters of a list's, by RFC 2919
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


def _list(value: str) -> list[str]:
    """Its id alone. The words of its title would say the same again."""
    return ["-".join(value.rpartition("<")[2].strip("> ").lower().split())[:_LONGEST_ID]]


def _file(value: str) -> list[str]:
    stem, dot, ending = value.rpartition(".")
    return [*(dot + word for word in _plain(ending)[:1]), *_plain(stem)] if dot else _plain(value)


# In the order in which they claim a domain or an address.
_READERS: dict[str, Callable[[str], Iterable[str]]] = {
    **dict.fromkeys(("from", "to", "cc", "reply-to", "sender"), _people),
    "dkim-signature": lambda value: _domains(" ".join(re.findall(r"\bd=([^;]*)", value))),
    "list-id": _list,
    **dict.fromkeys(("received", "x-originating-ip"), _route),
    "message-id": _maker,
    **dict.fromkeys(("return-path", "errors-to", "list-unsubscribe", "in-reply-to", "references"), _domains),
    **dict.fromkeys(("list-post", "mailing-list", "x-beenthere", "x-loop"), _domains),
    **dict.fromkeys(("x-mailer", "user-agent", "organization", "newsgroups", "keywords"), _plain),
    **dict.fromkeys(("precedence", "importance", "x-priority", "auto-submitted", "summary"), _plain),
    **dict.fromkeys(("x-mimeole", "x-msmail-priority", "x-accept-language", "content-language"), _plain),
    "date": _ZONE.findall,
    PART.lower(): lambda value: value.lower().split(),
    ATTACHMENT.lower(): _file,
}
# Whoever does not forge `From` mostly has its domain in these too.
_VOUCHING = "reply-to", "dkim-signature", "received", "message-id", "return-path"
COUNTED = frozenset({"subject", *_READERS})


def words(headers: Iterable[tuple[str, str]]) -> list[str]:
    """Each once, after its header's name, which keeps it apart from the words of the text.

    A domain or an address counts in one header only. A list puts its own into eight, and would otherwise
    outvote the text of whatever is sent through it.

    >>> words([("From", "Bo <bo@mail.example.org>"), ("X-Spam-Flag", "YES"), ("Attachment", "Bill.PDF")])
    ['from:bo@mail.example.org', 'from:example.org', 'from:bo', 'attachment:.pdf', 'attachment:bill']
    >>> words([("Return-Path", "x@a.org"), ("Received", "from mx.b.org"), ("From", "al@a.org")])[1:]
    ['from:a.org', 'received:b.org', 'received:<other>', 'return-path:<sender>']
    """
    said = defaultdict[str, list[str]](list)
    for name, value in headers:
        if read := _READERS.get(name := name.lower()):
            said[name] += [*read(value)][:_MOST_WORDS] or [""]
    senders, found = set(filter(_is_host, said.get("from", ()))), dict[str, str]()
    for name in filter(said.get, _READERS):
        if senders and name in _VOUCHING:
            said[name].append("<other>" if senders.isdisjoint(said[name]) else "<sender>")
        for word in said[name]:
            found.setdefault(word if _is_host(word) else f"{name}:{word}", f"{name}:{word}")
    return list(found.values())


def _is_host(word: str) -> bool:
    """Or an address, or a network. A file's ending is none."""
    return "." in word[1:]
