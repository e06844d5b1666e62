"""Debezium's connector for PostgreSQL, in a Kafka Connect of its own."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tests.services import maven
from tests.services.postgres import USER, Postgres
from tests.services.process import Process, free_port

POM = Path(__file__).with_name("debezium.xml")
_JSON = "org.apache.kafka.connect.json.JsonConverter"

Properties = Mapping[str, object]


@contextmanager
def debezium_service(
    brokers: str, database: Postgres, connectors: Mapping[str, Properties]
) -> Iterator[Process]:
    """Gives Kafka Connect once all connectors have taken their snapshots, and follow the database.

    Each connector's name is also the prefix of its topics.
    """
    with tempfile.TemporaryDirectory(prefix="connect-") as name:
        directory = Path(name)
        worker = {
            "bootstrap.servers": brokers,
            "listeners": f"http://127.0.0.1:{free_port()}",
            "key.converter": _JSON,
            "value.converter": _JSON,
            "offset.storage.file.filename": directory / "offsets",
            "offset.flush.interval.ms": 200,
            "plugin.discovery": "service_load",  # scanning every jar takes longer than all the rest
        }
        files = [_written(directory / "worker", worker)]
        for prefix, settings in connectors.items():
            own = {
                **dict.fromkeys(("name", "topic.prefix", "slot.name", "publication.name"), prefix),
                **dict.fromkeys(("database.user", "database.dbname"), USER),
                "database.hostname": "127.0.0.1",
                "database.port": database.port,
                "poll.interval.ms": 50,
                "topic.creation.default.partitions": 2,
                "topic.creation.default.replication.factor": 1,
            }
            files.append(_written(directory / prefix, {**settings, **own}))
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        with Process([*maven.java(), "-cp", f"{maven.fetched(POM)}/*", main, *files]) as connect:
            streaming = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
            connect.wait_for(lambda: int(database.run(streaming)) == len(connectors), "the connectors", 300)
            yield connect


def until_all_is_sent(connect: Process, database: Postgres) -> None:
    """A connector confirms a place in the log once Kafka has all before it, and a later change has come."""
    place = database.run("CREATE TABLE ticks (n int); SELECT pg_current_wal_lsn();").strip()
    ask = f"SELECT bool_and(confirmed_flush_lsn >= '{place}') FROM pg_replication_slots;"
    connect.wait_for(lambda: database.run(f"INSERT INTO ticks DEFAULT VALUES; {ask}") == "t\n", "events", 300)


def _written(path: Path, properties: Properties) -> Path:
    path = path.with_suffix(".properties")
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path
