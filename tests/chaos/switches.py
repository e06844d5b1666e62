"""The faults that take the model to bigrams and back, under a load that labels answers by id alone."""

import random
import signal
import sys
from collections.abc import Callable

from stream_nb.lifecycle.verify import verify
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from tests.chaos.feedback import LABELS
from tests.chaos.stage import FEEDBACK, MESSAGES, Stage
from tests.kafka.load import Load
from tests.services import Process

# Calls to the store at which a command is killed. At `switch` learners are paused, and `discard` follows it.
_IN_REBUILD = (("apply", 2), ("apply", 3), ("publish", 1))
_IN_SWITCH = (("apply", 1), ("apply", 2), ("switch", 1), ("discard", 1))


def switched_model(stage: Stage, feed: Callable[[], None], dice: random.Random) -> str:
    return _there_and_back(stage, feed, {})


def killed_switch(stage: Stage, feed: Callable[[], None], dice: random.Random) -> str:
    """Each command is killed part way, and then run again."""
    kills = dict(zip(("promote", "rollback"), dice.sample(_IN_SWITCH, 2), strict=True))
    kills = {"rebuild": dice.choice(_IN_REBUILD), **kills}
    where = ", ".join(f"{command} at {method} {nth}" for command, (method, nth) in kills.items())
    return f"killed {where}; {_there_and_back(stage, feed, kills)}"


def _there_and_back(stage: Stage, feed: Callable[[], None], kills: dict[str, tuple[str, int]]) -> str:
    rig = stage.rig
    model = ("--store", rig.store, "--model", rig.model)

    def run(command: str, *options: object, ngrams: int) -> None:
        method, nth = kills.get(command, (None, 0))
        arguments = [command, *options, *model]
        if method:
            program = [sys.executable, "-m", "tests.chaos.dying", method, nth]
            with Process([*program, *arguments]) as dying:
                assert dying.wait(600) == -signal.SIGKILL, dying.output
        process = rig.cli.start(*arguments)
        assert (process.wait(600) == 0) == (method != "discard"), process.output
        with open_store(rig.store, rig.model) as store:
            assert read_model(store).settings.ngrams == ngrams
        load.until_more_is_labelled()

    rig.cli.run("configure", "--await-labels", "1d", *model)
    with Load(
        rig, MESSAGES, "tagger-exactly-once", FEEDBACK, list(LABELS), f"load{len(stage.loads)}"
    ) as load:
        stage.loads.append(load)
        run("rebuild", "--ngrams", 2, ngrams=1)
        feed()
        run("promote", ngrams=2)
        run("rollback", ngrams=1)
    with open_store(rig.store, f"{rig.model}@candidate") as with_bigrams:
        assert verify(with_bigrams) == []
    stage.until_replicated()
    return f"under a load of {len(load.texts):,} messages"


SWITCHES = (switched_model, killed_switch)
