from tests.models import connect, nb, store

__all__ = ["connect", "nb", "store"]
