"""`dead-letters list` and `dead-letters replay`."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, get_args

import click
from click.core import ParameterSource

from stream_nb.cli.command import command
from stream_nb.cli.console import count, notice, print_json, progress, say
from stream_nb.cli.exits import SOME_REJECTED
from stream_nb.cli.kafka_options import dead_letter_option, kafka_options
from stream_nb.cli.options import json_option, switch
from stream_nb.core.errors import Reason
from stream_nb.core.settings import RawOptions

if TYPE_CHECKING:
    from stream_nb.kafka.replay import DeadLetterTopic, Letter

_reason_option = click.option(
    "--reason",
    type=click.Choice([reason for reason in get_args(Reason) if reason != "skipped"]),
    multiple=True,
    metavar="CODE",
    help="Only those with this reason, such as label_not_allowed. Repeatable.",
)


@click.group()
def dead_letters() -> None:
    """Show the messages that workers rejected, or send them back."""


@contextmanager
def _opened(options: RawOptions) -> Iterator["tuple[DeadLetterTopic, Callable[[Letter], bool]]"]:
    """The dead letters of --topic, and which of them the options choose."""
    from stream_nb.kafka.client.cluster import Cluster
    from stream_nb.kafka.replay import DeadLetterTopic
    from stream_nb.kafka.settings import check_topics

    topic, name = options["topic"], options["dead_letter"] or f"{options['topic']}.dlq"
    check_topics({"topic": topic, "dead_letter": name})
    any_model = click.get_current_context().get_parameter_source("model") is ParameterSource.DEFAULT

    def wanted(letter: "Letter") -> bool:
        has_reason = not options["reason"] or letter.reason in options["reason"]
        return has_reason and (any_model or letter.model in (None, options["model"]))

    with closing(Cluster(options["brokers"], options["kafka_option"])) as cluster:
        yield DeadLetterTopic(cluster, topic, name), wanted


@command("list", examples="stream-nb dead-letters list --brokers localhost:9092 --topic feedback --limit 10")
@_reason_option
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the first N.")
@switch("--all", "replayed_too", help="Also list those that have been replayed.")
@kafka_options
@dead_letter_option
def _list(limit: int | None, replayed_too: bool, **options: Any) -> None:
    """Print each rejected message of a topic as a line of JSON, with the reason.

    Without --model, it lists those of every model.
    """
    listed = 0
    with _opened(options) as (topic, wanted):
        for letter in islice(topic.letters(wanted, replayed_too), limit):
            print_json(letter.as_dict())
            listed += 1
    if not listed:
        notice(f"Found no such dead letter of topic {options['topic']}.")


@command(
    "replay",
    examples="stream-nb dead-letters replay --brokers localhost:9092 --topic feedback --reason unknown_id",
)
@_reason_option
@switch("--again", help="Also send those that have been replayed before.")
@json_option
@kafka_options
@dead_letter_option
def _replay(again: bool, json: bool, **options: Any) -> None:
    """Send rejected messages back to their topic, under their own keys, once the cause is mended.

    Each is sent once, however often this runs, and only the workers that rejected it read it again.
    """
    with _opened(options) as (topic, wanted), progress("Replaying") as advance:
        counts = topic.replay(wanted, again, advance)
    if json:
        print_json(counts)
    else:
        say(f"Sent {count(counts['replayed'], 'message')} back to {options['topic']}.")
    if counts["too_large"]:
        notice(f"Left {count(counts['too_large'], 'dead letter')}: too large to be kept or sent whole.")
        raise click.exceptions.Exit(SOME_REJECTED)


dead_letters.add_command(_list)
dead_letters.add_command(_replay)
