"""Reading the `meta` document of any format as one of today's. Nothing here touches a store."""

from collections.abc import Callable
from typing import Any

from stream_nb.core.option_values import normalised

Document = dict[str, Any]

FORMAT = 3
_FORMER_REMEMBER = 1_000_000  # the default before format 3


def _to_format_3(meta: Document) -> None:
    settings = meta["settings"]
    settings["tokenizer_version"] = meta["tokenizer_version"]  # format 1 may lack it in the settings
    if settings["remember"] == _FORMER_REMEMBER:
        settings["remember"] = "all"
    meta["renames"] = list(dict(meta.get("aliases", {})).items())
    meta["migrating"] = ["ledger", "sample"]


# By the format that each leads to. Format 2 only added to format 1.
_UPGRADES: dict[int, Callable[[Document], None]] = {3: _to_format_3}


def upgraded(meta: Document) -> Document:
    """`format` stays as it is stored, and `migrating` names the steps that a writer must run first.

    Raises `ValueError` or `TypeError` if the document is malformed.
    """
    try:
        meta.setdefault("first_format", meta["format"])
        for later, upgrade in _UPGRADES.items():
            if meta["format"] < later:
                upgrade(meta)
    except KeyError as missing:
        raise ValueError(f"no {missing}") from None
    return meta


def was_stored_as(first_format: int, name: str, given: object, stored: object) -> bool:
    """Whether a model that began in this format has `stored` because it was given this setting.

    >>> was_stored_as(1, "prior", {"a": 0.125, "b": 0.375}, {"a": 0.25, "b": 0.75})
    True
    >>> was_stored_as(2, "remember", 1_000_000, "all"), was_stored_as(3, "remember", 1_000_000, "all")
    (True, False)
    """
    if name == "prior" and first_format < 3:  # format 1 scaled all shares to 1, and could turn to 2 later
        return isinstance(given, dict) and normalised(given) == stored
    return name == "remember" and first_format < 3 and (given, stored) == (_FORMER_REMEMBER, "all")
