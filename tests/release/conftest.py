import functools

import pytest

from tests.services import Cli, released_python
from tests.services.forked import ForkServer
from tests.services.installations import RELEASES


@functools.cache
def _fork_server(release):
    return ForkServer(released_python(release))


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def released(release, tmp_path):
    """Like `cli`, and in the same directory, but each released version in turn."""
    server = _fork_server(release)
    with Cli(tmp_path, server.python, server.launch) as runner:
        yield runner
