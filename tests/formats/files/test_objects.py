import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Record
from stream_nb.formats.files.elements import elements

OBJECTS = [
    {"id": 1, "text": 'a "quote", a ] and a \\', "label": "spam", "other": {"x": [1]}},
    {"id": 2, "text": "café\u2028{", "label": "ham"},
]
RECORDS = [Record(obj["text"], obj["label"], obj["id"]) for obj in OBJECTS]
LINES = "".join(json.dumps(obj, ensure_ascii=False) + "\n" for obj in OBJECTS)

SAVED_AS = {
    "lines": LINES,
    "byte-order mark and crlf": "\ufeff" + LINES.replace("\n", "\r\n"),
    "cr": LINES.replace("\n", "\r"),
    "blank lines": "\n" + LINES.replace("\n", "\n \n"),
    "lines out of an array": LINES.replace("\n", ",\n"),
    "keys in another case": LINES.replace('"text"', '"Text "').replace('"label"', '"LABEL"'),
    "array": json.dumps(OBJECTS),
    "indented array": json.dumps(OBJECTS, indent=2),
    "indented objects in a row": "\n".join(json.dumps(obj, indent=2) for obj in OBJECTS),
    "gzip": gzip.compress(LINES.encode()),
    "gzipped array": gzip.compress(json.dumps(OBJECTS).encode()),
}


@pytest.mark.parametrize("name", ["data.json", "data.jsonl", "data"])
@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_an_ordinary_file_reads_as_a_clean_one(items, content, name):
    assert items(content, name) == RECORDS


@pytest.mark.parametrize("bad", ['{"text": "cut', "not json", "[1, 2]", "{", '{"text": 5, "label": "a"}'])
@pytest.mark.parametrize("at", [0, 1, 2])
def test_a_bad_line_costs_only_itself(read, bad, at):
    lines = LINES.split("\n")
    lines.insert(at, bad)
    found = read("\n".join(lines), "data.jsonl")
    assert [line for line, item in found if not isinstance(item, Record)] == [at + 1]
    assert [item for _, item in found if isinstance(item, Record)] == RECORDS


def test_an_element_that_is_no_record_is_reported_at_its_line(read):
    found = read(
        '[\n{"text": "a", "label": "x"},\n{"text": NaN},\n7,\n{"text": "b",\n"label": "y"}\n]', "a.json"
    )
    assert [(line, getattr(item, "reason", "ok")) for line, item in found] == [
        (2, "ok"),
        (3, "invalid_json"),
        (4, "invalid_record"),
        (5, "ok"),
    ]


@pytest.mark.parametrize("bad", ['{"text":\noops}', '{"text": "a",\n}', '\n{"a":' + "[" * 100_000], ids=len)
def test_an_array_that_is_no_json_is_refused_at_its_line_before_it_is_read(open_file, bad):
    with pytest.raises(StreamNBError, match="line 4: the JSON is broken"):
        open_file(f'[\n{{"text": "a", "label": "x"}},\n{bad}\n]', "a.json")


@pytest.mark.parametrize("joined", ["\n".join, lambda lines: f"[{','.join(lines)}]"])
def test_limits_reject_by_name_and_reading_goes_on(items, joined):
    big, deep = json.dumps({"text": "x" * 600_000}), '{"a":' + "[" * 100 + "]" * 100 + "}"
    found = items(joined([big, deep, '{"text": "fine", "label": "a"}']), "a.json", max_record_bytes=1000)
    assert [getattr(item, "reason", item) for item in found] == [
        "max_record_bytes",
        "max_nesting",
        Record("fine", "a"),
    ]


def test_a_comment_or_fence_around_an_array_costs_no_record(read):
    found = read(f"// saved by hand\n```json\n{json.dumps(OBJECTS, indent=2)}\n```", "a.json")
    assert [item for _, item in found if isinstance(item, Record)] == RECORDS
    assert len(found) == 5


@pytest.mark.parametrize("cut", [1, 9])
def test_an_array_that_was_cut_short_is_refused_before_it_is_read(open_file, cut):
    with pytest.raises(StreamNBError, match="wait until it is complete"):
        open_file(json.dumps(OBJECTS)[:-cut], "data.json")


@pytest.mark.parametrize(
    ("obj", "option"),
    [({"body": "hi", "label": "a"}, "--text-field"), ({"text": "hi", "team": "a"}, "--label-field")],
)
def test_text_or_label_under_another_key_is_refused_with_the_option(open_file, obj, option):
    with pytest.raises(StreamNBError, match=option):
        open_file(json.dumps(obj), "data.jsonl")


def test_a_field_that_no_record_has_is_pointed_out(open_file):
    assert "'amuont'" in open_file(LINES, "a.jsonl", numeric_field=("amuont",)).layout.notices[0]


@pytest.mark.parametrize("content", ["", "\n\n", "[]", " [\n]\n"])
def test_an_empty_file_has_no_records(items, content):
    assert items(content, "data") == []


text = st.text('ab"\\[]{},\n ', max_size=6)
values = st.recursive(
    text | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(text, inner),
    max_leaves=6,
)


@settings(deadline=None, derandomize=True, max_examples=200)
@given(st.lists(values, max_size=4), st.sampled_from([None, 1]), st.integers(1, 9))
def test_elements_are_the_same_wherever_the_chunks_end(array, indent, size):
    whole = json.dumps(array, indent=indent)
    found = list(elements((whole[at : at + size] for at in range(0, len(whole), size)), 10**6, "a"))
    assert [json.loads(raw) for _, raw, _ in found] == array
    assert found == list(elements([whole], 10**6, "a"))


NOTES = [
    {"id": n, "text": f"note {n} ]}}", "label": "ab"[n % 2], "tags": [{"name": "x"}] * 3} for n in range(3)
]
WRAPPED = {
    "items": {"id": 9, "users": [{"name": n} for n in "abcde"], "items": NOTES, "next": None},
    "data.rows": {"meta": {"rows": [{"text": "no"}]}, "data": {"rows": NOTES}},
    "chats.list.posts": {"chats": {"list": [{"posts": NOTES[:2]}, {"posts": []}, {"posts": NOTES[2:]}]}},
}
AS_RECORDS = [Record(note["text"], note["label"], note["id"]) for note in NOTES]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("path", WRAPPED)
def test_the_refusal_of_a_wrapped_array_gives_the_option_that_reads_it(items, path, indent):
    content = json.dumps(WRAPPED[path], indent=indent)
    for options in {}, {"labelled": False}, {"labelled": False, "text_field": f"{path}.text"}:
        with pytest.raises(StreamNBError, match=f"give --records-at {path},.*'id', 'text', 'label', 'tags'"):
            items(content, "a.json", **options)
    assert items(content, "a.json", records_at=path) == AS_RECORDS


@pytest.mark.parametrize("indent", [None, 1])
def test_a_document_far_past_the_size_limit_is_named_and_read(items, monkeypatch, indent):
    monkeypatch.setattr("stream_nb.formats.files.elements._MOST_HELD", 100)
    monkeypatch.setattr("stream_nb.formats.files.text._CHUNK", 50)
    content = json.dumps({"users": [{"name": "a"}] * 5, "items": NOTES * 50}, indent=indent)
    with pytest.raises(StreamNBError, match="--records-at items"):
        items(content, "a.json", max_record_bytes=300)
    assert items(content, "a.json", max_record_bytes=300, records_at="$.items[*]") == AS_RECORDS * 50


def test_pages_in_a_row_are_all_read_and_never_joined(items):
    content = "".join(json.dumps({"items": page}) + "\n" for page in (NOTES[:2], [], NOTES[2:]))
    assert items(content, "a.jsonl", records_at="items") == AS_RECORDS
    with pytest.raises(StreamNBError, match="--records-at items"):
        items(content, "a.jsonl", labelled=False, text_field="items[].text")


def test_a_wrong_path_or_an_unfinished_document_is_refused(items):
    with pytest.raises(StreamNBError, match=r"nothing at 'item'\. Check --records-at"):
        items(json.dumps(WRAPPED["items"]), "a.json", records_at="item")
    with pytest.raises(StreamNBError, match="never closed"):
        items(json.dumps({"items": NOTES})[:-2], "a.json", records_at="items")


@pytest.mark.parametrize(
    ("own", "comment", "options"),
    [
        ({"label": "a"}, {"id": 1}, {}),
        ({"id": 7}, {}, {}),
        ({"subject": ""}, {"id": 1}, {"text_field": ("subject", "comments.body")}),
        ({}, {"id": 1}, {"records_at": "."}),
    ],
)
def test_one_ticket_with_its_comments_is_still_one_record(items, own, comment, options):
    ticket = own | {"comments": [comment | {"body": "x"}, comment | {"body": "y"}]}
    (record,) = items(
        json.dumps(ticket), "a.json", labelled=False, **{"text_field": "comments.body"} | options
    )
    assert record.text.split() == ["x", "y"]
