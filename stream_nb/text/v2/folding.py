"""One spelling for all the ways to type a word, in tokenizer version 2."""

import re
import unicodedata
from collections import Counter
from functools import cache
from itertools import groupby

import regex

from stream_nb.text.v2 import characters
from stream_nb.text.v2.characters import CYRILLIC, GREEK, INSIDE, LATIN, MARK, NEUTRAL, OTHER

# The dot that case folding leaves of the Turkish İ, and the stress mark on a Russian vowel.
_IDLE_MARKS = re.compile("[\u0307\u0301](?:(?<=i\u0307)|(?<=[аеиоуыэюя]\u0301))")
_IGNORED = re.compile(f"[{characters.INVISIBLE}{characters.UNASSIGNED}]")
_END_OF_ALPHABETS = 0xF00  # Latin to Lao
_LONG_RUN = 500  # combining marks; ordering fewer by insertion takes under a millisecond
# The two half-width voicing signs are letters that NFKC turns into marks.
_MANY_MARKS = regex.compile(rf"(?<![\p{{M}}\uff9e\uff9f])[\p{{M}}\uff9e\uff9f]{{{_LONG_RUN},}}")

_SCRIPTS = {LATIN: f"a-zA-Z{LATIN}", CYRILLIC: CYRILLIC, GREEK: GREEK, OTHER: OTHER}
_SCRIPTLESS = f"[0-9{NEUTRAL}{MARK}]*+"
_ONE_SCRIPT = "|".join(f"(?:[{letters}]++{_SCRIPTLESS})++" for letters in _SCRIPTS.values())
# A word with letters of two scripts. Or a host, which is passed over: its imitation is another site.
_MIXED = re.compile(
    rf"(?:://|@|[wW]{{3}}\.)[{INSIDE}.\-]++|(?<![{INSIDE}]){_SCRIPTLESS}(?>{_ONE_SCRIPT})[{INSIDE}]++"
)
_HOST = re.compile(r"://|@|[wW]{3}\.")
# The letters of the common alphabets that a Latin letter can pass for.
_FROM_LATIN = {
    CYRILLIC: dict(zip("aceiopxykëïABCEHIKMOPTXYËÏ", "асеіорхукёїАВСЕНІКМОРТХУЁЇ", strict=True)),
    GREEK: dict(zip("aikopuvxABEHIKMNOPTXYZ", "αικορυνχΑΒΕΗΙΚΜΝΟΡΤΧΥΖ", strict=True)),
}


def fold(text: str) -> str:
    """Text without the differences that a reader does not see, or does not care about.

    >>> fold("İptal KIRIK kırık ʙᴏɴᴜꜱ b\u043enus ёж 發票 ٣")
    'iptal kirik kirik bonus bonus еж 发票 3'
    """
    if text.isascii():
        return text.lower()
    text, shape = _unstyled(text)
    if CYRILLIC in shape or GREEK in shape or OTHER in shape:  # a mixed word has one of these
        text = characters.replaced(_MIXED, _unless_host, text, shape)
    return _caseless(text)


def fold_characters(text: str) -> str:
    """`fold` without its look at whole words, so that a table can do it."""
    return _caseless(_unstyled(text)[0])


def nfkc(text: str) -> str:
    """NFKC in linear time. Python orders combining marks by insertion, so long runs are sorted first."""
    if len(text) > _LONG_RUN:
        text = _MANY_MARKS.sub(lambda run: _in_canonical_order(run[0]), text)
    return unicodedata.normalize("NFKC", text)


def _in_canonical_order(marks: str) -> str:
    apart = "".join(unicodedata.normalize("NFKD", mark) for mark in marks)
    runs = groupby(apart, lambda char: unicodedata.combining(char) > 0)
    return "".join(char for _, run in runs for char in sorted(run, key=unicodedata.combining))


def in_one_script(word: str) -> str:
    """The word in a script that all its letters have or pass for, the commonest first. Otherwise as it is."""
    scripts = [LATIN if char.isalpha() and char.isascii() else char for char in characters.stand_ins(word)]
    counts, lookalikes = Counter(scripts), characters.tables().lookalikes
    for target in sorted(filter(counts.get, (LATIN, CYRILLIC, GREEK)), key=lambda script: -counts[script]):
        letters = []
        for char, script in zip(word, scripts, strict=True):
            if script != target and script in _SCRIPTS:
                char = char if script == LATIN else lookalikes.get(char, "")
                char = char if target == LATIN else _FROM_LATIN[target].get(char, "")
            letters.append(char)
        if all(letters):
            return "".join(letters)
    return word


def _unless_host(found: str) -> str:
    return found if _HOST.match(found) else in_one_script(found)


def _unstyled(typed: str) -> tuple[str, str]:
    """The text in plain letters that still have their case, and its stand-ins."""
    shape = characters.stand_ins(typed)
    text = characters.replaced(_IGNORED, _without_ignored, typed, shape)
    pattern, styled = _styled()
    text = nfkc(pattern.sub(lambda found: styled.get(found[0], found[0]), text))
    text = text.replace("ʼ", "'").replace("ʻ", "'")  # letters to Unicode, but they end a word as ' does
    return text, shape if text == typed else characters.stand_ins(text)


def _without_ignored(char: str) -> str:
    # A later Python would normalise a character that is unassigned today, so it must not get to see one.
    return "" if characters.stand_ins(char) == characters.INVISIBLE else " "


def _caseless(text: str) -> str:
    folded = nfkc(text.casefold())  # case folding can take a letter apart
    plain = _IDLE_MARKS.sub("", folded.translate(_letters()))
    return folded if plain == folded else nfkc(plain)


@cache
def _styled() -> tuple[re.Pattern[str], dict[str, str]]:
    styled = characters.tables().styled
    # `re` tries characters beyond 16 bits one after another, so one range stands for them all.
    narrow = "".join(char for char in styled if char <= "\uffff")
    return re.compile(f"[{narrow}\U0001f110-\U0001f18a]"), styled


@cache
def _letters() -> dict[int, str]:
    # A character that the table lacks costs `str.translate` an exception, so the alphabets are all in it.
    alphabets = {code: chr(code) for code in range(_END_OF_ALPHABETS)}
    return alphabets | {ord(old): new for old, new in characters.tables().letters.items()}


def with_dotless_i(word: str) -> str:
    """A folded Turkish word with ı where vowel harmony asks for it, which the stemmer relies on.

    >>> with_dotless_i("kapilari"), with_dotless_i("evleri")
    ('kapıları', 'evleri')
    """
    is_back = next((char in "aou" for char in word if char in "aoueöü"), False)
    letters = []
    for char in word:
        is_back = char in "aou" or (is_back and char not in "eöü")
        letters.append("ı" if is_back and char == "i" else char)
    return "".join(letters)
