"""Mail, folders and lines, through the commands."""

import gzip
import json
import mailbox
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.core.settings import FileOptions
from stream_nb.formats.files import RecordFile
from tests.messages import as_mail
from tests.models import seeded

TEXTS = {"ham": ["lunch at noon", "From the office\nmeeting notes"], "spam": ["win a prize", "免费 casino"]}


def mails(label):
    return [
        as_mail(text, "8bit", Message_ID=f"<{label}{at}@a.example>") for at, text in enumerate(TEXTS[label])
    ]


def fill(box, some):
    for mail in some:
        box.add(mail.as_bytes())
    box.close()


def as_mboxes():
    for label in TEXTS:
        fill(mailbox.mbox(f"{label}.mbox"), mails(label))
    return ["ham.mbox", "spam.mbox"]


def as_thunderbird():
    Path("mail").mkdir()
    for label in TEXTS:
        fill(mailbox.mbox(f"mail/{label}"), [as_mail("moved away", X_Mozilla_Status="0009"), *mails(label)])
        Path(f"mail/{label}").write_bytes(Path(f"mail/{label}").read_bytes().replace(b"\n", b"\r\n"))
        Path(f"mail/{label}.msf").write_text("// <!-- <mdb:mork:z v='1.4'/> -->")
    return ["mail"]


def as_maildirs():
    fill(inbox := mailbox.Maildir("ham"), mails("ham"))
    fill(inbox.add_folder("spam"), mails("spam"))
    for name in ("tmp/half", "cur/1:2,ST", "dovecot-uidlist"):
        Path("ham", name).write_bytes(as_mail("not to be read").as_bytes())
    return ["ham"]


def as_eml_files():
    for label in TEXTS:
        Path("all", label).mkdir(parents=True)
        first, second = (mail.as_bytes() for mail in mails(label))
        Path("all", label, "1.eml").write_bytes(b"From a@b Tue Mar  3 10:12:00 2026\n" + first)
        Path("all", label, "00002.ab12").write_bytes(gzip.compress(second))
        Path("all", label, ".DS_Store").write_bytes(b"\0\1")
    return ["all"]


def learned(nb):
    return {
        one["id"]: (one["label"], one["text"].partition("\n\n")[2]) for one in nb.lines("records", "--json")
    }


@pytest.mark.parametrize("saved", [as_mboxes, as_thunderbird, as_maildirs, as_eml_files])
def test_mail_is_learned_however_it_was_saved_and_only_once(nb, saved):
    arguments = "learn", *saved(), "--label-from-folder", "--keep-text"
    assert nb.json(*arguments)["learned"] == 4
    assert learned(nb) == {
        f"<{label}{at}@a.example>": (label, text) for label in TEXTS for at, text in enumerate(TEXTS[label])
    }
    assert nb.json(*arguments)["learned"] == 0 and nb.json(*arguments, "--again")["duplicates"] == 4


def test_a_mailbox_is_tagged_in_order_from_a_file_or_a_pipe(nb):
    nb("learn", *as_mboxes(), "--label-from-folder")
    for answers in nb.lines("tag", "spam.mbox"), nb.lines("tag", "-", input=Path("spam.mbox").read_bytes()):
        assert [(one["id"], one["label"]) for one in answers] == [
            (f"<spam{at}@a.example>", "spam") for at in (0, 1)
        ]


def test_a_mailbox_from_an_old_mac_is_not_taken_for_one_mail(nb):
    as_mboxes()
    Path("spam.mbox").write_bytes(Path("spam.mbox").read_bytes().replace(b"\n", b"\r"))
    assert "end in CR alone" in nb.error("learn", "spam.mbox", "--label-from-folder")


def test_a_grown_mailbox_resumes_and_a_moved_mail_is_corrected(nb):
    nb("learn", *as_mboxes(), "--label-from-folder")
    fill(mailbox.mbox("spam.mbox"), [mails("ham")[0], as_mail("cheap pills")])
    result = nb("learn", "spam.mbox", "--label-from-folder")
    assert "at message 3" in result.stderr and "Learned 1 record, corrected 1" in result.stdout
    assert nb.classes() == {"ham": 1, "spam": 4}


def test_messages_without_labels_name_the_options(nb):
    assert "Give --label or --label-from-folder" in nb.error("learn", *as_mboxes())
    assert "not both" in nb.error("learn", "ham.mbox", "--label", "a", "--label-from-folder", code=2)
    assert "--format lines" in nb.error("learn", nb.write("a.txt", "Hello, you\nBye\n"), "--label", "a")
    nb("learn", "ham.mbox", env={"STREAM_NB_LABEL": "spam"}, code=1)


def test_a_file_or_a_folder_for_each_class(nb):
    lines = nb.write("a.txt", '\ufeffwin, "now"\r\n\r\n{"free": 1}\r\n')
    assert nb.json("learn", lines, "--format", "lines", "--label", "spam", "--keep-text")["learned"] == 2
    assert (
        nb.json("learn", nb.write("b.csv", "text,label\nhi,other\nho,\n"), "--label", "ham")["learned"] == 2
    )
    Path("news/sport").mkdir(parents=True)
    nb.write("news/sport/1.txt", "a goal\n\nlate on")
    assert nb.json("learn", "news", "--label-from-folder")["learned"] == 1
    assert {(one["label"], one["text"]) for one in nb.lines("records", "--json")} == {
        *(("spam", 'win, "now"'), ("spam", '{"free": 1}'), ("ham", "hi"), ("ham", "ho")),
        ("sport", "a goal\n\nlate on"),
    }
    Path("news/sport").rename("news/football")
    assert nb.json("learn", "news", "--label-from-folder")["corrected"] == 1
    nb.write("news/football/more.csv", "text\na penalty\n")
    assert "--format" in nb.error("learn", "news", "--label-from-folder")
    Path("news/football/1.txt").unlink()
    nb("learn", "news", "--label-from-folder", "--format", "csv")
    assert nb.classes() == {"football": 2, "ham": 2, "spam": 2}


def test_rejected_mails_are_named_and_can_be_learned_from_the_rejects(nb):
    as_eml_files()
    Path("all/ham/photo.png").write_bytes(b"\x89PNG\0\xff")
    result = nb(
        "learn", "all", "--label-from-folder", "--allowed-labels", "ham", "--rejects", "bad.jsonl", code=3
    )
    assert (
        "all/ham/photo.png: invalid_record" in result.stderr and "all/spam/1.eml: label_not" in result.stderr
    )
    assert len([json.loads(line) for line in Path("bad.jsonl").read_text("utf-8").splitlines()]) == 3
    nb("configure", "--allowed-labels", "any")
    assert nb.json("learn", "bad.jsonl", code=3)["learned"] == 2
    assert nb.json("learn", "all", "--label-from-folder", "--again", code=3)["duplicates"] == 4


BODIES = st.lists(
    st.sampled_from(["From ", "From a 10:12 b", "word", "é", "\n", "\n\n", "To: b"]), max_size=8
)


@seeded(60)
@given(st.lists(BODIES.map("".join), min_size=1, max_size=4))
def test_an_mbox_gives_back_the_mails_that_were_put_in(tmp_path_factory, bodies):
    path = tmp_path_factory.mktemp("mbox") / "box"
    fill(mailbox.mbox(path), [as_mail(body, "8bit") for body in bodies])
    (batch,) = RecordFile(path, FileOptions()).batches()
    assert [item.text.partition("\n\n")[2] for item in batch.items] == [body.strip() for body in bodies]
