import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_nb.core.errors import InvalidRecord, InvalidSetting, StreamNBError
from stream_nb.core.records import Record
from tests import datasets

RECORDS = [
    Record("Win a prize, now; free", "spam", "1"),
    Record('She said "see you"\nat the café', "ham", "2"),
    Record("我要退款", "ham", "3"),
]


def table(delimiter=",", header=("id", "label", "text"), extra=(), **dialect):
    text = io.StringIO()
    rows = [header, *([r.id, r.label, r.text, *extra] for r in RECORDS)]
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


SAVED_AS = {
    "clean": table(),
    "semicolons": table(";"),
    "tabs": table("\t"),
    "bars": table("|"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "all quoted, with tabs": table("\t", quoting=csv.QUOTE_ALL),
    "byte-order mark": "\ufeff" + table(quoting=csv.QUOTE_ALL),
    "crlf": table().replace("\n", "\r\n"),
    "cr": table().replace("\n", "\r"),
    "no final newline": table().rstrip(),
    "blank rows": "\n" + table().replace("\n3", '\n\n,,\n  \n"","",""\n3') + "\n,,\n",
    "title": "Labelled messages, March\nExported;today\n\n" + table(";"),
    "padded title": "Text,,\n,,\n" + table(),
    "excel's separator line": "sep=;\n" + table(";"),
    "header in another case": table(header=(" ID", "Label ", " TEXT ")),
    "extra columns": table(header=("id", "label", "text", "Notes", "by"), extra=("a, b", "")),
    "empty columns": table(header=("id", "label", "text", "", ""), extra=("", "")),
    "spaces after commas": table().replace(",spam,", ", spam, ").replace('2,ham,"', '2, ham, "'),
    "joined exports": table().replace("\n3", "\n\ufeffid,label,text\n3"),
    "gzip": gzip.compress(table().encode()),
}


@pytest.mark.parametrize("name", ["data.csv", "export.txt"])
@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_an_ordinary_file_reads_as_a_clean_one(items, content, name):
    assert items(content, name) == RECORDS


cells = st.text('ab ,;\t"\né', max_size=12).filter(lambda text: text == text.strip())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, derandomize=True)
@given(st.lists(cells, min_size=1, max_size=6), st.sampled_from(",;"), st.sampled_from([0, 1]))
def test_whatever_a_csv_writer_writes_comes_back(items, texts, delimiter, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([("text", "label"), *((cell, "x") for cell in texts)])
    assert items(text.getvalue()) == [Record(cell, "x") for cell in texts]


def test_line_numbers_count_titles_blank_rows_and_quoted_breaks(read):
    assert [line for line, _ in read("Title\n\n" + table().replace("\n3", "\n\n3"))] == [4, 5, 8]


def test_fields_are_matched_to_columns_without_regard_to_case_or_spaces(items):
    content = "Ticket No;Subject;Mail Body;Team;Channel;Label Source\n7;Hi;there;ops;web;auto\n"
    fields = {"text_field": ("subject", "mail_body"), "label_field": "TEAM", "id_field": "ticket-no"}
    assert items(content, categorical_field=("channel",), **fields) == [
        Record("Hi\nthere", "ops", "7", auto=True, categorical={"channel": "web"})
    ]


def test_columns_name_a_file_without_a_header(items):
    assert items("ham;one, two\nspam;three\n", columns="label, text") == [
        Record("one, two", "ham"),
        Record("three", "spam"),
    ]


def test_a_single_column_keeps_its_commas_and_quotes(items):
    lines = ['"Hi" he said, twice', '"unclosed', "a;b"]
    assert [item.text for item in items("\n".join(lines), columns="text", labelled=False)] == lines
    assert items("My inbox\nText\none, two\n", labelled=False) == [Record("one, two")]


def test_unquoted_commas_in_a_last_text_column_are_text(items):
    assert items("label,text,,\nham,one, two, three,four\n") == [Record("one, two, three,four", "ham")]


@pytest.mark.parametrize(
    "content", ["label,size,text\nham,12,5,hello\n", "by,label,text\nDoe, J,ham,hello\n"]
)
def test_extra_cells_that_another_column_may_have_spilled_are_rejected(items, content):
    assert "found 4" in items(content)[0].message


def test_fields_beside_a_text_column_that_was_not_named_get_a_notice(open_file):
    file = open_file("label,size,body\nham,1,see you at noon\n", numeric_field=("size",))
    assert "--text-field" in file.layout.notices[0]


def test_quotes_in_a_tsv_file_that_quotes_nothing_are_text(items):
    texts = ['"Opens only', "plain", 'closes only"', '"Whole"', '"Half" of it', 'a 5" nail']
    assert [item.text for item in items("".join(f"ham\t{t}\n" for t in texts), columns="label,text")] == texts


def test_a_pair_of_stray_quotes_in_a_tsv_file_joins_no_rows(items):
    assert [item.label for item in items('label\ttext\na\t"Opens\nb\tplain\nc\tcloses"\n')] == ["a", "b", "c"]


@pytest.mark.parametrize("ending", ["fourth,d\n", '"fourth, quoted",d\n'])
@pytest.mark.parametrize("bad", ['"never closed,b', "one, too many,b", "too few"])
def test_a_bad_row_costs_only_itself(read, bad, ending):
    found = read(f"text,label\nfirst,a\n{bad}\nthird,c\n{ending}")
    outcomes = [(line, getattr(item, "label", "rejected")) for line, item in found]
    assert outcomes == [(2, "a"), (3, "rejected"), (4, "c"), (5, "d")]


@pytest.mark.parametrize("cell", ["x" * 500, '"' + "a long line\n" * 50 + 'end"'])
def test_an_oversized_row_is_one_reject_by_the_limits_name(read, cell):
    (_, big), (line, after) = read(f"label,text\nham,{cell}\nspam,fine\n", max_record_bytes=100)
    assert big.reason == "max_record_bytes"
    assert (line, after) == (3 + cell.count("\n"), Record("fine", "spam"))


def test_a_broken_cell_of_several_lines_is_one_reject_that_says_so(read):
    (_, broken), after = read('label,text\nham,"one\ntwo\nthree "x" four"\nspam,fine\n')
    assert "3 lines" in broken.message
    assert after == (5, Record("fine", "spam"))


def test_a_cell_may_be_longer_than_the_csv_modules_own_limit(items):
    assert items(f'label,text\nham,"{"a, " * 100_000}"\n') == [Record("a, " * 100_000, "ham")]


def test_labels_and_retractions_by_id_need_no_text(items):
    assert items("id,label,retract,by\n7,ham,,Kim\n8,,TRUE,Kim\n") == [
        Record(None, "ham", "7"),
        Record(None, None, "8", retract=True),
    ]


def test_tagging_ignores_the_columns_that_only_learning_reads(items):
    assert items("text,label,ts\nhello,ham,01/02/2026\n", labelled=False) == [Record("hello")]


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("label,message\nham,hello\n", {}, ["'text'", "'message'", "--text-field"]),
        ("id,label,message\n1,ham,see you at noon\n", {}, ["'message'", "--text-field"]),
        ("text;team\nhello;ops\n", {}, ["'label'", "'team'", "--label-field"]),
        ("ham\thello\nspam\twin\n", {}, ["--columns"]),
        ("label,text\nham,hello\n", {"id_field": "key"}, ["'key'", "--id-field"]),
        ("label,text\nham,hello\n", {"numeric_field": ("size",)}, ["'size'", "--numeric-field"]),
        ("label,label,text\nham,a,b\n", {}, ["2 columns named 'label'"]),
        ("ham;a, b\nspam;c, d\n", {"columns": "label,text"}, ["--delimiter"]),
        ("ham hello\n", {"columns": "label,text"}, ["2 cells"]),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_to_use(open_file, content, options, words):
    with pytest.raises(StreamNBError) as refusal:
        open_file(content, **options)
    assert all(word in str(refusal.value) for word in words), refusal.value


def test_a_delimiter_can_be_named(items):
    assert items("ham;a, b\n", columns="label,text", delimiter=";") == [Record("a, b", "ham")]
    with pytest.raises(InvalidSetting, match="delimiter takes one character"):
        items("a\n", delimiter="::")


def test_the_original_is_the_row_by_column_or_else_its_text(open_file):
    (batch,) = open_file("Text,Label,Note\nhello,ham,x\nbroken\n").batches()
    assert batch.original(0) == {"Text": "hello", "Label": "ham", "Note": "x"}
    assert isinstance(batch.items[1], InvalidRecord)
    assert batch.original(1) == "broken"


@pytest.mark.parametrize("delimiter", ",;\t")
def test_real_posts_full_of_quotes_tabs_and_line_breaks_come_back(items, delimiter):
    posts = [(post["label"], post["text"]) for post in datasets.load("20news", "test")[::3]]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("label", "text"), *posts])
    found = [(item.label, item.text.split()) for item in items(text.getvalue())]
    assert found == [(label, post.split()) for label, post in posts]


def test_the_sms_collection_loads_whole_with_its_quote_marks(items):
    raw = datasets.path("raw/SMSSpamCollection.tsv").read_bytes()
    lines = [line.split("\t") for line in raw.decode().removesuffix("\n").split("\n")]
    assert len(lines) == 5574
    assert items(raw, "sms.tsv", columns="label,text") == [Record(text, label) for label, text in lines]


def test_the_kaggle_copy_loads_whole_with_the_text_that_spilled_into_other_columns(items):
    raw = datasets.path("raw/spam.csv").read_bytes()
    rows = list(csv.reader(io.StringIO(raw.decode("latin-1"), newline=None)))[1:]
    found = items(raw, encoding="latin-1", text_field=("v2",), label_field="v1")
    assert len(found) == 5572
    assert [(r.label, r.text.rstrip(", ")) for r in found] == [
        (r[0], ",".join(r[1:]).rstrip(", ")) for r in rows
    ]


def test_a_row_of_totals_is_no_record_of_a_new_class(items):
    *good, totals = items("id,text,label\ntotal,a word,1\n2,,1\nGrand Total,,2\n")
    assert good == [Record("a word", "1", "total"), Record("", "1", "2")]
    assert "totals" in str(totals)
