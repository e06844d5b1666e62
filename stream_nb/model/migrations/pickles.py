"""Opening older pickles. `import stream_nb` loads this, so it imports nothing heavy."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# The modules that those pickles name, and where their classes are now.
_MOVED = {
    "stream_nb.errors": "stream_nb.core.errors",
    "stream_nb.records": "stream_nb.core.records",
    "stream_nb.classifier": "stream_nb.python.classifier",
    "stream_nb.adapters": "stream_nb.python.estimators",
    "stream_nb.adapters.arguments": "stream_nb.python.estimators",
    "stream_nb.adapters.labels": "stream_nb.python.estimators",
    "stream_nb.adapters.model": "stream_nb.python.estimators",
}


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        # Tools that look through all modules must not set off an import.
        if not name[0].isupper():
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MOVED[self.__name__]), name)


def stand_in_for_moved_modules() -> None:
    sys.modules.update({name: _StandIn(name) for name in _MOVED})


def upgraded_state(state: dict[str, Any]) -> dict[str, Any]:
    """What a `Classifier` of any release pickled, as today's would. Its snapshots migrate on import."""
    if "format" in state:
        return state
    options = dict(state["options"])
    for kind in ("stored", "scoring"):
        values, names = options[kind]["values"], options[kind]["names"]
        options[kind] = {"values": {name: values[name] for name in names}, "names": names}
    options["fields"] = options["fields"] | {"id_field": [options["fields"]["id_field"]]}
    return state | {"options": options}
