from tests.workers.conftest import rig, topics  # noqa: F401 - fixtures
