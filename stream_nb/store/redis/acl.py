"""The Redis commands that each script runs, and a check that the user may run them.

Redis keeps a failed script's earlier writes, so a commit must not meet a denied command halfway. Redis 7.0
also does not say which command it denied. docs/storage.md gives the whole ACL.
"""

_PUT_MANY = ("HSET", "HDEL", "ZADD", "ZREM")  # what `put_many` in common.lua runs
_COMMIT = ("GET", "TIME", "HGET", "HMGET", "HSTRLEN", "HINCRBY", "HRANDFIELD", *_PUT_MANY)
_COMMANDS = {
    "read": ("GET", "TIME", "HGET", "HMGET", "HGETALL", "HLEN"),
    "follow": ("GET", "HGET", "HMGET", "HGETALL", "HLEN"),
    "counters": ("GET", "HGET", "HMGET", "HSCAN"),
    "mirror": ("GET", "TIME", "EXISTS", "HGET", "HMGET", "HSET"),
    "queue": ("GET", "HMGET", "ZRANGE"),
    "indexes": ("GET", "HLEN", "ZCARD"),
    "commit": _COMMIT,
    "commit_merged": _COMMIT,
    "put": ("SISMEMBER", "HMGET", *_PUT_MANY),
    "switch": ("GET", "SET", "DEL", "EXISTS", "UNLINK", "RENAME", "HGET", "HMGET", "HSET", "HDEL"),
    "hold": ("GET", "SISMEMBER", "HGET", "HSTRLEN", "ZRANGE", *_PUT_MANY),
    "generation": ("GET", "SET", "DEL", "EXISTS", "UNLINK", "SADD", "SREM", "SISMEMBER", "HDEL"),
}
# The check takes a well-formed call. These commands need other than one argument.
_ARGUMENTS = {
    "TIME": 0,
    **dict.fromkeys(
        ("SET", "RENAME", "HGET", "HMGET", "HSCAN", "HSTRLEN", "HDEL", "SADD", "SREM", "SISMEMBER", "ZREM"), 2
    ),
    **dict.fromkeys(("HSET", "HINCRBY", "ZADD", "ZRANGE"), 3),
}


def permission_checks(script: str) -> list[str]:
    """Lua lines that end the script with Redis's own kind of error if one of its commands is denied."""
    lines = []
    for command in _COMMANDS[script]:
        second = "KEY.current" if command == "RENAME" else "'0'"  # a key must fit the user's pattern too
        call = ", ".join([f"'{command}'", "KEY.current", second, "'0'"][: 1 + _ARGUMENTS.get(command, 1)])
        refusal = f"NOPERM this user has no permissions to run the '{command.lower()}' command"
        lines.append(f'if not redis.acl_check_cmd({call}) then return redis.error_reply("{refusal}") end')
    return lines
