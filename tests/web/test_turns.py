import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_nb.errors import StoreUnavailable
from stream_nb.web.turns import Turns
from tests.services import wait_until


def test_waiting_requests_share_a_failure_and_a_later_one_tries_again():
    turns, tried = Turns(), []

    def request():
        with turns.take():
            tried.append(threading.get_ident())

    def queued():
        frames = sys._current_frames().values()
        return sum(f.f_code.co_name == "take" and "on_arrival" in f.f_locals for f in frames)

    with ThreadPoolExecutor(3) as pool, pytest.raises(StoreUnavailable), turns.take():
        waiting = [pool.submit(request) for _ in range(3)]
        wait_until(lambda: queued() == 3, "the requests to queue")
        raise StoreUnavailable("down")
    assert [str(future.exception()) for future in waiting] == ["down"] * 3
    assert tried == []
    request()
    assert len(tried) == 1
