"""The four ways into the product behind one interface, so that one table of cases can run through all."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest

from stream_nb import Classifier, InvalidRecord, SettingsMismatch
from stream_nb.core.errors import flag
from stream_nb.web.schemas import FieldsQuery
from tests.cli.conftest import nb as shell
from tests.kafka.rig import Rig
from tests.services.topics import Topics
from tests.web.conftest import serve

__all__ = ["serve", "shell"]

OUTCOMES = ("learned", "corrected", "retracted", "duplicates", "rejected")


class Learned(NamedTuple):
    tally: dict
    reasons: list
    said: str  # all that the entrance told its user


class Contradicted(Exception):
    """The entrance refused options that contradict the model."""


def flags(options):
    return [
        part
        for name, value in options.items()
        for part in ([flag(name), value] if value is not True else [flag(name)])
    ]


class Files:
    def __init__(self, request, url, model):
        self.shell, self.where = request.getfixturevalue("shell"), ["--store", url, "--model", model]

    def learn(self, records, **options):
        path, rejects = self.shell.write("in.jsonl", *records), self.shell.write("rejects.jsonl")
        arguments = ["learn", path, "--again", "--json", "--rejects", rejects, *self.where, *flags(options)]
        try:
            result = self.shell(*arguments, code=None)
        except AssertionError as failure:
            raise Contradicted(str(failure)) from None
        reasons = [json.loads(line)["reason"] for line in Path(rejects).read_text().splitlines()]
        return Learned(json.loads(result.stdout), reasons, result.stderr)

    def tag(self, records, **options):
        path = self.shell.write("in.jsonl", *records)
        return self.shell.lines("tag", path, *self.where, *flags(options), code=None)


class Python:
    def __init__(self, request, url, model):
        self.where, self.log = (url, model), request.getfixturevalue("caplog")

    def learn(self, records, **options):
        tally, errors = dict.fromkeys(OUTCOMES, 0), []
        try:
            classifier = Classifier(*self.where, **options)
        except SettingsMismatch as error:
            raise Contradicted(str(error)) from None
        with classifier:
            for record in records:
                try:
                    counts = classifier.learn(record)
                except InvalidRecord as error:
                    counts = {"rejected": 1}
                    errors.append(error)
                tally = {name: tally.get(name, 0) + counts.get(name, 0) for name in tally | counts}
        return Learned(
            tally, [error.reason for error in errors], " ".join([*map(str, errors), self.log.text])
        )

    def tag(self, records, **options):
        with Classifier(*self.where, **options) as classifier:
            return [prediction.to_dict() for prediction in classifier.tag_many(records)]


class HTTP:
    def __init__(self, request, url, model):
        self.serve, self.url = request.getfixturevalue("serve"), url
        self.path, self.route = ("/v1", {"model": model}) if "{" in model else (f"/v1/models/{model}", {})

    def learn(self, records, **options):
        reply = self._post("learn", records, options)
        if reply.status_code == 409:
            raise Contradicted(reply.text)
        body = reply.raise_for_status().json()
        reasons = [error["reason"] for error in body.get("errors", ())]
        return Learned(
            {name: body[name] for name in (*OUTCOMES, "skipped") if name in body}, reasons, reply.text
        )

    def tag(self, records, **options):
        return self._post("tag", records, options).raise_for_status().json()

    def _post(self, route, records, options):
        query = {name: options.pop(name) for name in FieldsQuery.__struct_fields__ if name in options}
        server = self.serve(self.url, **self.route, **options)
        return server.post(f"{self.path}/{route}", json=records, params=query)


class Kafka:
    def __init__(self, request, url, model):
        self.topics = request.getfixturevalue("topics")
        self.rig = Rig(request.getfixturevalue("cli"), self.topics, url, model)

    def learn(self, records, **options):
        self.topics.send(topic := self.topics.create(), records)
        try:
            log = self.rig.drain("learn", topic, *flags(options))
        except AssertionError as failure:
            raise Contradicted(str(failure)) from None
        counts = log.rpartition("Stopped: ")[2].strip(".\n").split(", ")
        tally = {name: int(count) for count, name in map(str.split, counts)}
        letters = [headers for _, headers in self.rig.dead_letters(topic)]
        said = " ".join([log, *(headers["stream_nb.error"].decode() for headers in letters)])
        return Learned(tally, [headers["stream_nb.reason"].decode() for headers in letters], said)

    def tag(self, records, **options):
        self.topics.send(topic := self.topics.create(), records)
        self.rig.drain("tag", topic, *flags(options))
        return self.topics.values(f"{topic}.out")


@pytest.fixture(scope="session")
def topics(brokers):
    with Topics(brokers) as made:
        yield made


@pytest.fixture(
    params=[Files, Python, HTTP, pytest.param(Kafka, marks=pytest.mark.slow)], ids=lambda kind: kind.__name__
)
def entrance(request, store_url, model_name):
    return request.param(request, store_url, model_name)
