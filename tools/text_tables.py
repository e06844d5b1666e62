"""Makes the tables of tokenizer version 2, in stream_nb/text/v2/data. The README there names the sources.

    python tools/text_tables.py UNICODE_FOLDER OPENCC_DICTIONARIES confusables.json public_suffix_list.dat

Stored counts depend on these tables. Newer sources are for a new version, with files of its own.
"""

import json
import re
import sys
import unicodedata
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from string import ascii_letters

OUTPUT = Path(__file__).parents[1] / "stream_nb/text/v2/data"
UNICODE = "14.0.0"  # that of Python 3.11. Later Pythons normalise and fold its characters in the same way

# Marks that writers may leave out: Hebrew points, Arabic vowels, hamza and tatweel, and the Devanagari nukta.
OPTIONAL = [(0x591, 0x5C7), (0x610, 0x61A), (0x64B, 0x65F), (0x670, 0x670), (0x6D6, 0x6ED), (0x8CA, 0x8FF)]
TATWEEL, NUKTA = "\u0640", "\u093c"
# Letters that keyboards, or spelling habits, interchange.
INTERCHANGED = {
    "ı": "i",
    "ș": "ş",
    "ț": "ţ",
    "ё": "е",
    "ѐ": "е",
    "ѝ": "и",
    "ʼ": "'",
    "ʻ": "'",
    **dict.fromkeys("\u0671\u0672\u0673", "\u0627"),  # alef
    **dict.fromkeys("\u0649\u06cc", "\u064a"),  # yeh
    **dict.fromkeys("\u06a9\u06aa", "\u0643"),  # kaf
    **dict.fromkeys("\u0629\u06be\u06c1\u06c3\u06d5", "\u0647"),  # teh marbuta and heh
    "\u05f0": "\u05d5\u05d5",
    "\u05f1": "\u05d5\u05d9",
    "\u05f2": "\u05d9\u05d9",  # Yiddish digraphs
    "\u0901": "\u0902",
    "\u09ce": "\u09a4\u09cd",  # chandrabindu; Bengali khanda ta
    **{chillu: base + "\u0d4d" for chillu, base in zip("ൺൻർൽൾൿ", "ണനരലളക", strict=True)},  # Malayalam
}
STYLED = re.compile(
    r"(?:LATIN (?:CAPITAL )?LETTER SMALL CAPITAL|LATIN SMALL CAPITAL LETTER"
    r"|(?:NEGATIVE CIRCLED|(?:CROSSED )?NEGATIVE SQUARED|PARENTHESIZED) LATIN (?:CAPITAL|SMALL) LETTER"
    r"|LATIN SMALL LETTER SCRIPT) ([A-Z])"
)
# Unicode's list relates these to small capitals or rare letters, where a reader sees the plain letter.
MORE_LOOKALIKES = dict(zip("вкмнтпьғёїЁЇӏεηκμτχωϲ", "bkmhtnbfëïËÏlenkutxwc", strict=True))


def ranges(path):
    """The characters that have each value, in a file of Unicode's database."""
    found = defaultdict(set)
    for line in path.read_text("utf-8").splitlines():
        if entry := re.match(r"(\w+)(?:\.\.(\w+))?\s*;([^#;]*)", line):
            for value in entry[3].split():
                found[value].update(map(chr, range(int(entry[1], 16), int(entry[2] or entry[1], 16) + 1)))
    return found


def runs(chars):
    groups = groupby(enumerate(sorted(map(ord, chars))), lambda pair: pair[1] - pair[0])
    return [[run[0][1], run[-1][1]] for run in (list(group) for _, group in groups)]


def of_category(*prefixes):
    every = map(chr, range(sys.maxunicode + 1))
    return {char for char in every if unicodedata.category(char).startswith(prefixes)}


def classes(folder):
    """Sets of characters. Where they overlap, the later one counts."""
    script, also = ranges(folder / "Scripts.txt"), ranges(folder / "ScriptExtensions.txt")
    letters, marks = of_category("L"), of_category("M")
    names = "Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"
    unspaced = set().union(*(script[name] for name in names), also["Hani"], also["Hira"], also["Kana"])
    unspaced = (unspaced & of_category("L", "M", "Nl")) - script["Inherited"]
    # Unicode sets room aside for more emoji and ideographs, so those of later years are tokens too.
    symbols = ranges(folder / "emoji/emoji-data.txt")["Extended_Pictographic"] | of_category("Sc")
    unspaced |= set(map(chr, [*range(0x20000, 0x2F800), *range(0x30000, 0x3FFFE)]))
    return {
        "unassigned": of_category("Cn") - symbols - unspaced,
        "symbol": symbols,
        "flag_half": ranges(folder / "PropList.txt")["Regional_Indicator"],
        "neutral": of_category("N") | letters,
        "mark": marks,
        "latin": letters & script["Latin"],
        "cyrillic": letters & script["Cyrillic"],
        "greek": letters & script["Greek"],
        "other": letters - script["Latin"] - script["Cyrillic"] - script["Greek"] - script["Common"],
        "unspaced": unspaced,
        "invisible": ranges(folder / "DerivedCoreProperties.txt")["Default_Ignorable_Code_Point"],
    }


def styled():
    found = {"ɑ": "a"}
    for char in of_category("L", "So"):
        if name := STYLED.fullmatch(unicodedata.name(char, "")):
            found[char] = name[1]
    return found


def letters(greek):
    """Replacements for folded text."""
    optional = {chr(code) for first, last in OPTIONAL for code in range(first, last + 1)} & of_category("M")
    found = dict.fromkeys([*optional, TATWEEL, NUKTA], "") | INTERCHANGED
    for char in of_category("L"):
        base, *marks = unicodedata.normalize("NFD", char)
        # Greek is written without accents in capitals.
        if marks and (char in greek or all(found.get(mark) == "" for mark in marks)):
            found[char] = INTERCHANGED.get(base, base)
    found |= {char: str(unicodedata.digit(char)) for char in of_category("N") if char.isdigit()}
    return {old: new for old, new in found.items() if old != new and old == folded(old)}


def folded(text):
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def simplified(folder):
    """Each character's simplified form. Characters that share a traditional form become one."""
    step = {}
    for name in ("HKVariantsRev", "TWVariantsRev", "TSCharacters"):
        for line in (folder / f"{name}.txt").read_text("utf-8").splitlines():
            old, *forms = line.split()
            if others := [form for form in forms if form != old]:
                step[old] = others[0]
    found = {}
    for char in step:
        path = [char]
        while path[-1] in step and step[path[-1]] not in path:
            path.append(step[path[-1]])
        circle = path[path.index(step[path[-1]]) :] if path[-1] in step else path[-1:]
        # Where the lists lead in a circle, the mainland's character set says which form is simplified.
        found[char] = min(circle, key=lambda form: (not form.encode("gb2312", "ignore"), form))
    return {old: new for old, new in found.items() if old != new}


def lookalikes(path, foreign):
    """The Latin letter that a letter of another script passes for."""
    confusables, found = json.loads(path.read_text("utf-8")), {}
    for latin in ascii_letters:
        for char in (entry["c"] for entry in confusables.get(latin, ())):
            if char in foreign and unicodedata.bidirectional(char) == "L":
                found[char] = "I" if latin == "l" and char.isupper() else latin
    return found | MORE_LOOKALIKES


def flags(folder):
    text = (folder / "emoji/emoji-sequences.txt").read_text("utf-8")
    pairs = re.findall(r"^(\w+) (\w+)\s*; RGI_Emoji_Flag_Sequence", text, re.MULTILINE)
    return sorted(chr(int(first, 16)) + chr(int(second, 16)) for first, second in pairs)


def suffixes(path):
    lines = path.read_text("utf-8").splitlines()
    rules = {line.split()[0] for line in lines if line.strip() and not line.startswith("//")}
    rules |= {rule.encode("idna").decode() for rule in rules}
    notice = [*lines[:3], *(line for line in lines if line.startswith("// VERSION"))]
    return "\n".join([*notice, *sorted(rules), ""])


def main(unicode, opencc, confusables, suffix_list):
    if unicodedata.unidata_version != UNICODE:
        sys.exit("Run this with Python 3.11.")
    sets = classes(unicode)
    foreign = (sets["cyrillic"] | sets["greek"] | sets["other"]) - sets["unspaced"]
    maps = {
        "styled": styled(),
        "letters": letters(sets["greek"]) | simplified(opencc),
        "lookalikes": lookalikes(confusables, foreign),
    }
    tables = {name: dict(sorted(table.items())) for name, table in maps.items()}
    tables |= {"flags": flags(unicode), "classes": {name: runs(chars) for name, chars in sets.items()}}
    text = json.dumps(tables, ensure_ascii=False, separators=(",", ":"))
    (OUTPUT / "characters-2.json").write_text(text + "\n", "utf-8")
    (OUTPUT / "suffixes-2.txt").write_text(suffixes(suffix_list), "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
