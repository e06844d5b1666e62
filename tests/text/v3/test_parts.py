import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.text.parts import Kind
from stream_nb.text.v2 import html as old
from stream_nb.text.v3.html import visible_text
from stream_nb.text.v3.parts import cut
from tests.messages import QUOTES, quoting
from tests.models import seeded


def of_kind(text, kind):
    return " ".join(part for its, part in cut(text) if its == kind)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("form", [*QUOTES["en"], *QUOTES["zh"]], ids=range(7))
def test_each_form_of_quoting_leaves_only_the_new_text(form, ending):
    text = quoting("My card is lost", "Where is\nmy parcel?\n\nIt is late.", form).replace("\n", ending)
    assert of_kind(text, Kind.TEXT).strip("_ ") == "My card is lost"
    assert "parcel" in of_kind(text, Kind.QUOTE) and "late" in of_kind(text, Kind.QUOTE)


def test_answers_between_and_below_marked_quotes_are_the_writers_own():
    text = "Jo wrote:\n> Which card?\nThe red one.\n> When?\n\nToday.\n-- \nBo"
    assert (of_kind(text, Kind.TEXT), of_kind(text, Kind.SIGNATURE)) == ("The red one. Today.", "Bo")


@pytest.mark.parametrize(
    "text",
    ["On 3 March 2026 I got this error:\n\nCard declined", "--\nIt broke", "----- BIG OFFER -----\nBuy now"],
)
def test_what_only_resembles_a_mark_is_text(text):
    assert {kind for kind, _ in cut(text)} == {Kind.TEXT}


def test_wrapped_lines_are_one_part_and_short_ones_are_each_their_own():
    wrapped = "I tried to pay with my card in the shop on Monday, and then in\nLondon again."
    assert [part for _, part in cut(f"{wrapped}\nBest\nJo")] == [wrapped, "Best", "Jo"]


LINES = (
    "",
    " ",
    "word",
    "Two words.",
    "long " * 12,
    "> quoted",
    "-- ",
    "Jo wrote:",
    "From: a@b",
    "To: c",
    "退款。",
)


@seeded(300)
@given(st.lists(st.sampled_from(LINES), max_size=150))
def test_no_word_is_lost_or_doubled(lines):
    def words(text):
        return text.replace("--", "").split()

    parts = cut("\n".join(lines))
    assert words(" ".join(part for _, part in parts)) == words(" ".join(lines)) and len(parts) <= 101


MARKUP = (
    "a", "b c", "\n", "<p>", "</p>", "<br>", "<b>", "<pre>", "<blockquote>", "</blockquote>", "<td>",
    "&amp;", "<i hidden>", '<a href="//x.example">',
)  # fmt: skip


@seeded(300)
@given(st.lists(st.sampled_from(MARKUP), max_size=20).map("".join))
def test_html_has_the_words_that_version_2_sees(page):
    assert [word for word in visible_text(page).split() if word != ">"] == old.visible_text(page).split()
