from tests.lifecycle.conftest import connect, nb, store

__all__ = ["connect", "nb", "store"]
