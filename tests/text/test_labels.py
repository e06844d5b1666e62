import pytest

from stream_nb.text.labels import look_alike


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(
            ("Orders / Late", way)
            for way in ("Orders/Late", "orders > late", "Orders /  Late", "Orders->Late")
        ),
        ("not spam", "not_spam"),
        ("e-mail", "Email"),
        ("spam", "spam."),
        ("spam", '"spam"'),
        ("spam", "sp\u200bam"),
        ("Tier 1", "tier-1"),
        ("Remboursé", "Rembourse"),
        ("退款", "退款。"),
        ("账单／退款", "账单 - 退款"),
    ],
)
def test_labels_that_differ_only_in_their_spelling_get_a_notice(one, other):
    notice = look_alike(one, ["unrelated", other])
    assert f"{one!r} and {other!r}" in notice
    assert "merge-labels" in notice
    assert look_alike(other, [one])


@pytest.mark.parametrize(
    "labels",
    [
        ["C", "C++", "C#"],
        ["A", "A+", "A-"],
        [1, -1, "1.5", "15", "1-5", True],
        [">50K", "<=50K", "50K"],
        [":)", ":(", "?", "!", "..."],
        ["spam", "not spam", "spams"],
        ["かき", "がき", "कल", "काल"],
    ],
)
def test_signs_that_carry_meaning_keep_labels_apart(labels):
    assert [label for label in labels if look_alike(label, labels)] == []
