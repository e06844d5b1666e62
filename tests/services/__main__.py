"""`make services`: run Redis and Kafka in the foreground, for trying things by hand."""

import contextlib
import signal
import sys

import pytest

from tests.services import kafka_service, redis_service


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Redis and Kafka...", file=sys.stderr)
    try:
        with contextlib.suppress(KeyboardInterrupt), redis_service() as store, kafka_service() as brokers:
            print(f"export STREAM_NB_STORE={store}\nexport STREAM_NB_BROKERS={brokers}", flush=True)
            print(
                "Paste those lines into another shell. Ctrl-C stops both and deletes their data.",
                file=sys.stderr,
            )
            signal.pause()
    except (pytest.skip.Exception, pytest.fail.Exception) as missing:
        sys.exit(missing.msg)


if __name__ == "__main__":
    main()
