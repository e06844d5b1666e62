"""One small protocol with two backends."""

from stream_nb.core.errors import InvalidSetting
from stream_nb.store.protocol import Store

_REDIS_SCHEMES = (
    "redis",
    "rediss",
    "unix",
    "redis+sentinel",
    "rediss+sentinel",
    "redis+cluster",
    "rediss+cluster",
)


def open_store(url: str | None, model: str = "default") -> Store:
    """The store at a URL, or one in memory. Nothing is contacted or created until it is used."""
    scheme, found, rest = (url or "sqlite:///:memory:").strip().partition("://")
    if found and scheme.lower() in _REDIS_SCHEMES:
        from stream_nb.store.redis.server import RedisServer
        from stream_nb.store.redis.store import RedisStore

        return RedisStore(RedisServer(scheme.lower(), rest), model)
    if scheme.lower() == "sqlite" and rest.startswith("/") and rest != "/":
        from stream_nb.store.sqlite.file import SQLiteFile
        from stream_nb.store.sqlite.store import SQLiteStore

        return SQLiteStore(SQLiteFile(rest[1:]), model)
    # The URL is not repeated, because a mistyped one may hold a password anywhere.
    raise InvalidSetting(
        "--store takes sqlite:///FILE (four slashes for an absolute path), redis://HOST:PORT, rediss://, "
        "unix://, redis+sentinel://HOST:PORT,HOST:PORT/SERVICE or redis+cluster://HOST:PORT."
    )
