"""`suggest` and `audit`."""

import json

LABELS = """id,text,label
1,card invoice,billing
2,card refund,billing
3,parcel late,delivery
4,parcel lost,delivery
"""


def labelled(records, label):
    return "".join(json.dumps(record | {"label": label}) + "\n" for record in records)


def test_a_table_comes_back_through_learn_with_the_same_options(nb):
    inbox = nb.write("inbox.csv", "ID;Body;days;note\nNA;card parcel;1,5;x\nNA;late refund;2,25;y\n")
    options = "--text-field", "body", "--numeric-field", "days"
    nb("learn", nb.write("labels.csv", LABELS))
    found = sorted(nb.lines("suggest", inbox, *options), key=lambda record: record["note"])
    assert [(one["ID"], one["Body"], one["days"]) for one in found] == [
        (None, "card parcel", 1.5),
        (None, "late refund", 2.25),
    ]
    nb("learn", nb.write("done.jsonl", labelled(found, "billing")), *options)
    assert len(nb.lines("records")) == 6
    assert nb.lines("suggest", inbox, *options) == []


def test_an_awaiting_message_is_labelled_wrongly_and_the_audit_finds_it(nb, each_store):
    nb("learn", nb.write("labels.csv", LABELS), "--await-labels", "1h")
    nb("tag", nb.write("inbox.csv", "id,text\nm,card invoice refund\n"))
    found = nb.lines("suggest")
    assert [(one["id"], one["suggested"]) for one in found] == [("m", "billing")]
    nb("learn", nb.write("done.jsonl", labelled(found, "delivery")))
    (doubt,) = nb.lines("audit", "--limit", "1")
    assert (doubt["id"], doubt["label"], doubt["suggested"]) == ("m", "delivery", "billing")
