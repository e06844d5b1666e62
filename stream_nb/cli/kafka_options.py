"""The options of the commands that use Kafka."""

from collections.abc import Callable
from typing import Any

import click

from stream_nb.cli.command import Option
from stream_nb.cli.options import F, listen_address
from stream_nb.core.option_values import seconds


def option(heading: str, name: str, metavar: str | None, help: str, **attributes: Any) -> Callable[[F], F]:
    return click.option(name, cls=Option, heading=heading, metavar=metavar, help=help, **attributes)


def _choice(heading: str, name: str, choices: tuple[str, ...], help: str) -> Callable[[F], F]:
    kind = click.Choice(choices, case_sensitive=False)
    return option(heading, name, "|".join(choices), help, type=kind, default=choices[0], show_default=True)


def dead_letter_option(function: F) -> F:
    about = "Where rejected messages go.  [default: TOPIC.dlq]"
    declare: Callable[[F], F] = option("Kafka", "--dead-letter", "TOPIC", about)
    return declare(function)


def _wait(ctx: click.Context, param: click.Parameter, value: str | None) -> float | None:
    try:
        if value is None or seconds(value) <= 5:
            return None if value is None else seconds(value)
    except ValueError:
        pass
    raise click.BadParameter("It takes a duration of up to 5s, such as 20ms.")


def kafka_options(function: F) -> F:
    decorators: list[Callable[[F], F]] = [
        option("Kafka", "--brokers", "HOST:PORT", "One or more, separated by commas.", required=True),
        option("Kafka", "--topic", "NAME", "The topic that holds the records.", required=True),
        option(
            *("Kafka", "--kafka-option", "KEY=VALUE"),
            "A kafka-python setting, for SASL, TLS, compression and so on. Repeatable.",
            multiple=True,
        ),
    ]
    for decorator in reversed(decorators):
        function = decorator(function)
    return function


def worker_options(function: F) -> F:
    decorators: list[Callable[[F], F]] = [
        kafka_options,
        option("Kafka", "--group", "NAME", "The consumer group.  [default: stream-nb.ROLE.MODEL.TOPIC]"),
        dead_letter_option,
        option(
            *("Kafka", "--schema-registry", "URL"),
            "Read Avro and JSON that this registry describes: http[s]://[USER:PASSWORD@]HOST:PORT.",
        ),
        _choice("Kafka", "--start", ("earliest", "latest"), "Where to begin on a topic that was never read."),
        _choice(
            *("Kafka", "--on-lost-offsets", ("stop", "continue")),
            "What to do when unread messages or a tagger's offsets are gone, or the topic was re-created.",
        ),
        option(
            "Running",
            "--batch-size",
            "N",
            "The most messages in a batch.  [default: 50,000 to learn, 10,000 to tag]",
            type=click.IntRange(1),
        ),
        option(
            "Running",
            "--batch-wait",
            "DURATION",
            "How long a batch may take to fill.  [default: 10ms]",
            callback=_wait,
        ),
        option(
            *("Running", "--until-idle", "SECONDS"),
            "Exit once caught up and idle this long.",
            type=click.FloatRange(0),
        ),
        option(
            *("Running", "--metrics-listen", "HOST:PORT"),
            "Serve /metrics, /healthz and /readyz here.",
            callback=listen_address,
        ),
        _choice("Running", "--log-level", ("info", "debug", "warning", "error"), "How much to log."),
    ]
    for decorator in reversed(decorators):
        function = decorator(function)
    return function
