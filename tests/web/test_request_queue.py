import pytest

from stream_nb.core.errors import StoreUnavailable
from stream_nb.web.service import RequestQueue


def test_waiting_requests_share_a_failure_and_a_later_one_tries_again():
    queue, tried = RequestQueue(), []
    with pytest.raises(StoreUnavailable), queue.turn():
        waiting = [queue.turn() for _ in range(3)]
        raise StoreUnavailable("down")
    for turn in waiting:
        with pytest.raises(StoreUnavailable, match="down"), turn:
            tried.append("a request that waited")
    with queue.turn():
        tried.append("a later request")
    assert tried == ["a later request"]
