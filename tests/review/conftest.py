from tests.lifecycle.conftest import connect, listed, nb, store

__all__ = ["connect", "listed", "nb", "store"]
