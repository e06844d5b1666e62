"""A merged commit as WATCH, MULTI and EXEC, which holds Redis a third as long as the same writes from Lua.

It is only ever a shortcut. Whenever it does not go through for an unknown reason, the commit is sent again as
one script, which finds out why: the user may lack these commands, or the commit may have been applied.
"""

from collections.abc import Sequence
from typing import Any

import hiredis
import redis
from redis import exceptions

from stream_nb.store.redis.server import Meanwhile, RedisServer

Command = tuple[Any, ...]


class Transactions:
    def __init__(self, server: RedisServer) -> None:
        self._server, self._is_denied = server, False

    def attempt(
        self,
        watched: Sequence[str],
        lookups: Sequence[Command],
        check: Command,
        writes: Sequence[Command],
        meanwhile: Meanwhile,
    ) -> bytes | None:
        """Runs `writes` as one, if `lookups` find nothing and `check` answers 'ready'.

        Gives b"done", or b"overtaken" if `check` answered that, or else None.
        """
        with self._server.client() as client:
            if self._is_denied or not isinstance(client, redis.Redis):  # a Cluster client picks connections
                return None
            pool: Any = client.connection_pool
            connection, replies = pool.get_connection(), None
            verdict = None
            try:
                # The writes wait for the answer to MULTI. If that were refused, each would run by itself.
                _send(connection, [("WATCH", *watched), *lookups, check, ("MULTI",)])
                _, *found, verdict, _ = [connection.read_response() for _ in range(len(lookups) + 3)]
                if verdict == b"ready" and all(values.count(None) == len(values) for values in found):
                    _send(connection, [*writes, ("EXEC",)])
                    if meanwhile:
                        meanwhile()
                    replies = [connection.read_response() for _ in range(len(writes) + 1)][-1]
            except (exceptions.ResponseError, exceptions.ConnectionError) as error:
                self._is_denied = isinstance(error, exceptions.NoPermissionError) or "unknown command" in str(
                    error
                )
            finally:
                if replies is None:
                    connection.disconnect()  # which also ends the watch and the transaction
                pool.release(connection)
            for reply in replies or ():  # only on a damaged model can a write fail after the check
                if isinstance(reply, exceptions.ResponseError):
                    raise reply
            if replies is not None:
                return b"done"
            return b"overtaken" if verdict == b"overtaken" else None


def _send(connection: Any, commands: Sequence[Command]) -> None:
    # redis-py's own packing looks at each argument in Python first.
    connection.send_packed_command(map(hiredis.pack_command, commands))
