"""Cutting a text into paragraphs and lines, and telling quotes and signatures by their marks.

Marks differ by language and program, and many footers have none. So this only gives each part a first kind.
Scoring then judges every part by its words. See `maths.weighing`.
"""

import re

from stream_nb.text.parts import Kind

_MOST = 100  # parts; the rest of a longer text is one more

_QUOTED = r"[ \t]{0,4}[>＞]"
# A line goes on in the next if that starts in lower case, or if it is as long as wrapped lines are.
_WRAPPED = (
    r"(?:[^\n]++\n(?=[ \t]{0,8}[a-z])|[^\n]{45,100}+(?<![.!?:。！？：])\n"
    rf"(?!{_QUOTED}|--|__|[A-Z][\w-]{{1,9}} ?: )(?=[^\n]{{1,100}}+$)(?=[ \t]*\S))"
)
_BLOCK = re.compile(
    rf"^(?:(?P<quoted>{_QUOTED}[^\n]*+(?:\n{_QUOTED}[^\n]*+)*+)|(?P<dashes>-- ?$)"
    rf"|(?=[ \t]*+\S){_WRAPPED}*+[^\n]*+)",
    re.MULTILINE,
)
_WROTE = "wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|skrev|napisał|写道|寫道"
_FROM = "from|von|de|da|van|od|fra|från|от|发件人|發件人|寄件者|差出人|보낸 ?사람"
_EARLIER = (
    "original|forwarded|ursprünglich|weitergeleitet|origine|transféré|reenviado|原始|转发|轉寄|回复的原|元の"
)
# What mail programs write above an earlier message: a ruled title, or that message's headers.
_ABOVE_A_QUOTE = re.compile(
    rf"[ \t]*(?:-{{2,40}}+[^\n]{{0,20}}?(?:{_EARLIER})[^\n]{{0,30}}--[ \t]*$|begin forwarded message:"
    rf"|\*?(?:{_FROM}) ?[:：][^\n]{{1,200}}+\n\*?[^\n:：]{{1,20}}+[:：]"
    r"|[^\n:：]{1,20}+[:：][^\n]{0,100}@[^\n]{1,100}+(?:\n[^\n:：]{1,20}+[:：][^\n]{1,200}+){2})",
    re.IGNORECASE | re.MULTILINE,
)
# In any language, such a line ends in a colon, and names an address and a time.
_WHO_WROTE = re.compile(rf"(?:{_WROTE})\s?[:：]$|^(?=.*\w@\w)(?=.*\d:\d\d).*[:：]$", re.DOTALL)
_LONGEST_ATTRIBUTION = 200


def cut(text: str) -> list[tuple[Kind, str]]:
    r"""
    >>> [(kind.name, part) for kind, part in cut("Hi,\nit broke.\n\nAl wrote:\n> a\n> b\n-- \nBo\n")]
    [('TEXT', 'Hi,\nit broke.'), ('QUOTE', 'Al wrote:'), ('QUOTE', '> a\n> b'), ('SIGNATURE', 'Bo')]
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    parts: list[tuple[Kind, str]] = []
    state = before = Kind.TEXT  # of the next part, and of the last one if it had not named a writer
    names_a_writer = False
    for block in _BLOCK.finditer(text):
        part, start = block[0], block.start()
        if len(parts) == _MOST:
            return [*parts, (state, text[start:])]
        if block["quoted"]:
            # The marks show where this quote ends, so the writer's own words may follow it.
            state, names_a_writer = before if names_a_writer else state, False
            parts.append((Kind.QUOTE, part))
            continue
        before = state
        may_name = len(part) <= _LONGEST_ATTRIBUTION and part.rstrip().endswith((":", "："))
        names_a_writer = may_name and bool(_WHO_WROTE.search(part.rstrip()))
        if names_a_writer or (parts and _ABOVE_A_QUOTE.match(text, start)):
            state = Kind.QUOTE
        if not block["dashes"]:
            parts.append((state, part))
        elif state == Kind.TEXT and parts:
            state = Kind.SIGNATURE
    return parts
