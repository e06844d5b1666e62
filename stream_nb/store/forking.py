"""Keeps connections and held locks from being inherited by a forked child."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

_T = TypeVar("_T")


class ForkAware:
    """An object that is told of every `os.fork` in its process. Call `watch_forks` once it is set up."""

    def watch_forks(self) -> None:
        with _lock:
            _watching.add(self)

    def before_fork(self) -> None:
        """Runs in the thread that forks, while other threads may still be at work."""

    def after_fork(self, in_child: bool) -> None:
        """Runs in both processes. The child has no other threads."""


class cached_property(functools.cached_property[_T]):
    """Without the lock that Python 3.11 shares between all instances, which a child could inherit held."""

    def __init__(self, func: Callable[[Any], _T]) -> None:
        super().__init__(func)
        self.lock = nullcontext()


_lock = threading.RLock()  # guards the two below, and is held from before a fork until after it
_watching: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_prepared: list[ForkAware] = []


def _before() -> None:
    _lock.acquire()
    for watcher in list(_watching):
        watcher.before_fork()
        _prepared.append(watcher)


def _after(in_child: bool) -> None:
    while _prepared:
        _prepared.pop().after_fork(in_child)
    _lock.release()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(
        before=_before, after_in_parent=lambda: _after(False), after_in_child=lambda: _after(True)
    )
