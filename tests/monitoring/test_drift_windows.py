import msgspec
import numpy as np
import pytest

from stream_nb.monitoring.drift_windows import Feedback, Lot, Traffic
from stream_nb.monitoring.report import feedback_report, traffic_report
from stream_nb.monitoring.statistics import KEPT_WORDS


def traffic(count, spam_in_ten=1):
    return [("spam" if index % 10 < spam_in_ten else "ham", 10, index % 2) for index in range(count)]


def states(track):
    return {name: signal["state"] for name, signal in track.signals().items()}


@pytest.fixture
def settled():
    track = Traffic()
    track.absorb(Lot(traffic(5500), {}, 5500), 0)
    return track


def test_eight_messages_are_insufficient():
    track = Traffic(size=8)
    track.add(traffic(5000), 0)
    track.add(traffic(8, spam_in_ten=10), 0)
    assert states(track) == {"class_ratio": "insufficient_data", "oov": "insufficient_data"}


def test_testing_starts_after_two_windows_and_the_reference_grows_to_ten():
    track = Traffic(size=100)
    track.add(traffic(199), 0)
    assert states(track)["class_ratio"] == "insufficient_data"
    track.add(traffic(1), 0)
    assert states(track) == {"class_ratio": "stable", "oov": "stable"}
    track.add(traffic(5000), 0)
    assert (track.referenced, sum(track.reference.classes.values()), len(track.window)) == (1000, 1000, 100)


def test_the_same_ratios_at_a_tenth_of_the_volume_are_stable(settled):
    assert (settled.referenced, len(settled.window)) == (5000, 500)
    assert states(settled) == {"class_ratio": "stable", "oov": "stable"}


def test_messages_without_tokens_have_class_ratios_but_no_oov_test():
    track = Traffic()
    track.add([(label, 0, 0) for label, _, _ in traffic(2000)], 0)
    assert states(track) == {"class_ratio": "stable", "oov": "insufficient_data"}
    assert traffic_report(track)["oov"]["rate"] is None


def test_one_lasting_shift_gives_one_alarm_even_near_the_threshold(settled):
    random, began, scores = np.random.default_rng(0), set(), []
    for look in range(300):
        settled.add([("spam" if random.random() < 0.17 else "ham", 10, 0) for _ in range(100)], look)
        signal = settled.signals()["class_ratio"]
        if began or signal["since"] is not None:
            began.add(signal["since"])
            scores.append(signal["score"])
    assert len(began) == 1
    assert len(scores) > 280
    assert min(scores) < 1


def test_an_alarm_ends_when_the_traffic_returns(settled):
    settled.add(traffic(500, spam_in_ten=5), 1)
    assert settled.signals()["class_ratio"]["since"] == 1
    settled.add(traffic(500), 2)
    assert states(settled)["class_ratio"] == "stable"


def test_a_shift_does_not_seep_into_an_unfinished_reference():
    track = Traffic()
    track.add(traffic(1500) + traffic(10_000, spam_in_ten=5), 0)
    assert states(track)["class_ratio"] == "drift"
    assert track.reference.classes == {"ham": 1350, "spam": 150}


def test_the_report_names_the_classes_that_moved():
    track = Traffic()
    track.add([(label, 1, 0) for label in "abcdefghij" * 550 + "aacdefghij" * 50], 0)
    assert traffic_report(track)["class_ratio"]["moved"] == [
        {"label": "a", "ratio": 0.2, "reference": 0.1},
        {"label": "b", "ratio": 0.0, "reference": 0.1},
    ]


def test_with_many_classes_the_alarm_of_a_surge_that_is_over_ends_or_fades_and_blames_no_other():
    random, lingering = np.random.default_rng(0), []

    def draw(count, surge=0.0):
        classes = np.where(random.random(count) < surge, 0, random.integers(77, size=count))
        return [(str(label), 10, 0) for label in classes]

    for _ in range(40):
        track = Traffic()
        track.refer(draw(5000))
        for _ in range(15):
            track.add(draw(100, surge=0.3), 0)
        during = traffic_report(track)["class_ratio"]
        assert (during["state"], during["fading"], during["moved"][0]["label"]) == ("drift", False, "0")
        for _ in range(5):
            track.add(draw(100), 0)
        if (after := traffic_report(track)["class_ratio"])["state"] == "drift":
            lingering.append((after["fading"], after["moved"]))
    assert lingering in ([], [(True, [])])


def test_an_alarm_that_is_only_held_says_that_it_is_fading(settled):
    def spam(count):
        return [("spam" if index < count else "ham", 10, index % 2) for index in range(500)]

    settled.add(spam(85) * 3, 0)
    assert not settled.signals()["class_ratio"]["fading"]
    settled.add(spam(64), 0)
    report = traffic_report(settled)["class_ratio"]
    assert (report["state"], report["fading"], report["moved"]) == ("drift", True, [])


def test_a_frequent_new_word_stands_out_of_endless_rare_ones_and_then_fades(settled):
    for lot in range(50):
        settled.absorb(Lot(traffic(50), {"scam": 10, **{f"typo{lot}.{n}": 1 for n in range(150)}}, 50), 0)
    assert len(settled.new_words) <= KEPT_WORDS
    first = traffic_report(settled)["oov"]["new_words"][0]
    assert first == {"word": "scam", "share": pytest.approx(0.2, abs=0.01), "reference": 0}
    settled.absorb(Lot(traffic(500), {}, 500), 0)
    assert settled.new_words == {}


def verdicts(count, wrong_in_ten):
    return [("ham", "spam" if index % 10 < wrong_in_ten else "ham") for index in range(count)]


def test_a_young_models_mistakes_do_not_hide_a_later_fall():
    track = Feedback()
    track.add(verdicts(1000, 5) + verdicts(3000, 1) + verdicts(500, 3), 0)
    error = feedback_report(track)["error"]
    assert (error["state"], error["reference"]) == ("drift", 0.1)


def test_one_lucky_stretch_does_not_lower_the_error_reference():
    track = Feedback()
    track.add(verdicts(1000, 2) + verdicts(1000, 0) + verdicts(3000, 2), 0)
    error = feedback_report(track)["error"]
    assert (error["state"], error["reference"]) == ("stable", 0.2)


def test_errors_alarm_when_they_rise_and_not_when_they_fall():
    track = Feedback()
    track.add(verdicts(1500, 2) + verdicts(500, 0), 0)
    assert states(track) == {"error": "stable"}
    track.add(verdicts(500, 4), 0)
    error = feedback_report(track)["error"]
    assert (error["state"], error["rate"], error["reference"]) == ("drift", 0.4, 0.2)


def test_labelled_ratios_cover_the_last_window():
    track = Feedback(size=100)
    for counts in ({"old": 500}, {"a": 60}, {"b": 60}):
        track.absorb(Lot([], counts, sum(counts.values())), 0)
    assert feedback_report(track)["quality"]["labelled"] == {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize(
    ("kind", "name", "rest"),
    [
        (
            Traffic,
            "drift.traffic",
            b'"window":[["ham",4,1]],"referenced":40,"alarms":{"oov":{"since":7.5,"causes":["rise"],"rows":3}},'
            b'"reference":{"classes":{"ham":40},"tokens":90,"unknown":3,'
            b'"rates":{"count":40,"total":1.5,"squares":0.75}},"new_words":{"scam":0.5}}',
        ),
        (
            Feedback,
            "drift.feedback",
            b'"window":[["ham","spam"]],"referenced":40,"alarms":{},"reference_errors":2,'
            b'"trial":0,"trial_errors":0,"improving":false,"labelled":[{"spam":1}]}',
        ),
    ],
)
def test_notes_of_format_1_keep_their_names_and_fields(kind, name, rest):
    stored = b'{"format":1,"size":50,"baseline":null,"effect":0.15,"updated_at":9.5,' + rest
    assert name == kind.NOTE
    assert (
        msgspec.json.decode(stored).items()
        <= msgspec.json.decode(msgspec.json.encode(msgspec.json.decode(stored, type=kind))).items()
    )
