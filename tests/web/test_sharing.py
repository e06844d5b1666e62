import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_nb import Classifier
from stream_nb.core.errors import StoreUnavailable
from stream_nb.core.records import Giver
from stream_nb.core.services import ServerOptions
from stream_nb.store import open_store
from stream_nb.web.learning import Learning
from stream_nb.web.replies import Refusal
from stream_nb.web.schemas import ABSENT, LearnQuery, TagQuery
from stream_nb.web.service import Service
from stream_nb.web.sharing import MOST_SHARING, SharedCalls
from stream_nb.web.tagging import Tagging
from tests.models import seeded, stored_counts


class Gate:
    """Holds up the first thread that passes it."""

    def __init__(self):
        self._reached, self.opened = threading.Event(), threading.Event()

    def pass_through(self):
        if not self._reached.is_set():
            self._reached.set()
            assert self.opened.wait(30)

    async def reached(self):
        assert await asyncio.to_thread(self._reached.wait, 30)


def behind_a_first_call(answer, questions):
    """The calls and the results, when `questions` arrive while the call for "first" is under way."""
    gate, calls = Gate(), []

    def call(model, kind, asked):
        calls.append(asked)
        gate.pass_through()
        return list(map(answer, asked))

    async def run(threads):
        shared = SharedCalls(call, threads)
        first = shared.ask("m", "plain", "first")
        await gate.reached()
        waiting = [shared.ask("m", kind, question) for kind, question in questions]
        gate.opened.set()
        results = await asyncio.gather(first, *waiting, return_exceptions=True)
        return [*results, await shared.ask("m", "plain", "later")]

    with ThreadPoolExecutor() as threads:
        return calls, asyncio.run(run(threads))


def test_requests_of_one_kind_share_the_next_call():
    calls, results = behind_a_first_call(str.upper, [("plain", "a"), ("top", "b"), ("plain", "c")])
    assert calls == [["first"], ["a", "c"], ["b"], ["later"]]
    assert results == ["FIRST", "A", "B", "C", "LATER"]


def test_a_call_is_shared_by_a_bounded_number():
    calls, _ = behind_a_first_call(str.upper, [("plain", "a")] * (MOST_SHARING + 1))
    assert list(map(len, calls)) == [1, MOST_SHARING, 1, 1]


def test_waiting_requests_share_an_outage_and_a_later_one_tries_again():
    def answer(question):
        if question == "first":
            raise StoreUnavailable("down")
        return question

    calls, results = behind_a_first_call(answer, [("plain", "a"), ("top", "b")])
    assert calls == [["first"], ["later"]]
    assert list(map(type, results)) == [StoreUnavailable] * 3 + [str]


def test_a_fault_fails_only_the_request_that_meets_it():
    known = {"first": 1, "good": 2, "later": 3}
    _, (_, bad, good, _) = behind_a_first_call(known.__getitem__, [("plain", "bad"), ("plain", "good")])
    assert (type(bad), good) == (KeyError, 2)


@pytest.fixture
def service(tmp_path, mail):
    url = f"sqlite:///{tmp_path}/m.db"
    with Classifier(url, "m", likelihood="multinomial") as teacher, open_store(url, "m") as store:
        teacher.learn_many(mail)
        made = Service(store, ServerOptions())  # not entered, so that only requests read the store
        made.teacher = teacher
        yield made
        made.threads.shutdown()


def test_requests_see_a_commit_made_after_an_earlier_read_began_and_share_one_read(service, monkeypatch):
    monkeypatch.setattr("stream_nb.engine.engine._FIELDS_SECONDS", 3600)  # so that only tagging reads
    tagging, gate, reads = Tagging(service), Gate(), []

    async def status():
        return json.loads((await tagging.reply("m", TagQuery(), b'{"text": "jackpot"}')).body)["status"]

    async def run():
        await status()
        with service.model("m") as served:
            read = served.engine.store.read

        def held_read(*arguments, **keywords):
            reads.append(reading := read(*arguments, **keywords))
            gate.pass_through()
            return reading

        monkeypatch.setattr(served.engine.store, "read", held_read)
        early = asyncio.create_task(status())
        await gate.reached()
        service.teacher.learn_many([{"text": "jackpot", "label": "垃圾"}])
        late = [asyncio.create_task(status()) for _ in range(7)]
        await asyncio.sleep(0)
        gate.opened.set()
        return await asyncio.gather(early, *late)

    assert asyncio.run(run()) == ["no_evidence"] + ["ok"] * 7
    assert len(reads) == 2


RECORDS = st.sampled_from(
    [{"text": "优惠"}, {"id": 7, "text": "会议 new"}, {"tokens": ["项目"]}, {"id": "x", "text": 1}, {}, None]
)
QUERIES = st.builds(TagQuery, st.sampled_from([ABSENT, 1]), st.booleans(), keep_input=st.booleans())


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(QUERIES, st.lists(RECORDS | st.lists(RECORDS, max_size=4), max_size=6))
def test_a_shared_answer_equals_the_answer_alone(service, query, bodies):
    tagging = Tagging(service)

    async def answer(body, padding):
        try:
            reply = await tagging.reply("m", query, b" " * padding + json.dumps(body).encode())
        except Refusal as refusal:
            return refusal.status, refusal.body
        return json.loads(reply.body, parse_float=lambda text: round(float(text), 9))

    async def answers(padding):
        return await asyncio.gather(*(answer(body, padding) for body in bodies))

    assert asyncio.run(answers(0)) == asyncio.run(answers(20_000))


def taught_together(service, bodies, padding=0):
    """Each request's counts, or its status. With `padding`, they are too large to share, and go in turn."""
    learning = Learning(service)

    async def answer(body):
        try:
            raw = b" " * padding + json.dumps(body).encode()
            return msgspec.to_builtins(await learning.tally("m", LearnQuery(), raw, Giver("ann")))
        except Refusal as refusal:
            return refusal.status

    async def answers():
        return (
            [await answer(body) for body in bodies] if padding else await asyncio.gather(*map(answer, bodies))
        )

    return asyncio.run(answers())


def test_new_records_that_arrive_together_share_one_commit(service):
    before, label = service.teacher.info(), service.teacher.classes[0]
    bodies = [{"text": f"word{n}", "label": label} for n in range(7)] + [[{"text": "a", "label": label}] * 2]
    assert [one["learned"] for one in taught_together(service, bodies)] == [1] * 7 + [2]
    after = service.teacher.info()
    assert (after["version"] - before["version"], after["records"] - before["records"]) == (1, 9)
    assert len(list(service.teacher.records(by="ann"))) == 9


LESSONS = st.fixed_dictionaries(
    {},
    optional={"id": st.integers(1, 3), "text": st.sampled_from(["x", "y"]), "label": st.sampled_from("ab")},
) | st.builds(lambda label: {"text": "z", "label": label}, st.sampled_from("ab"))


@seeded(40)
@given(st.lists(LESSONS | st.lists(LESSONS, max_size=2), max_size=5))
def test_shared_lessons_are_answered_and_learned_as_they_are_in_turn(bodies):
    def results(padding):
        with open_store(None, "m") as store:
            service = Service(store, ServerOptions())
            service.learn("m", [{"text": "first", "label": "a"}], LearnQuery())
            answers = taught_together(service, bodies, padding)
            service.threads.shutdown()
            return answers, stored_counts(store)

    assert results(0) == results(20_000)
