"""What a generation is to its model. `NAME@ROLE` names any but the current one. See docs/life-cycle.md."""

import re
import secrets
from typing import Literal, cast, get_args

from stream_nb.core.errors import UnknownModel, WrongValue

Role = Literal["current", "candidate", "previous", "unfinished"]
ROLES: tuple[Role, ...] = get_args(Role)

_MISSING = {
    "candidate": ("candidate", "Make one with 'stream-nb rebuild'."),
    "previous": ("previous model", "There is one after 'stream-nb promote', until it is dropped."),
    "unfinished": ("unfinished rebuild", "Another rebuild, an erase or a drop may have ended it."),
}


def name_and_role(model: str) -> tuple[str, Role]:
    """
    >>> name_and_role("tickets"), name_and_role("tickets@previous")
    (('tickets', 'current'), ('tickets', 'previous'))
    """
    if not (found := re.fullmatch(rf"(\w[\w.\-]{{0,127}})(?:@({'|'.join(ROLES[1:])}))?", model)):
        expected = "up to 128 letters, digits, dots, dashes and underscores"
        roles = ", and then @candidate or @previous" if "@" in model else ""
        raise WrongValue("model", f"{expected}{roles}, not {model!r}")
    return found[1], cast(Role, found[2] or "current")


def missing(name: str, role: Role, url: str) -> UnknownModel:
    if role != "current":
        what, remedy = _MISSING[role]
        return UnknownModel(f"Model {name!r} has no {what} in {url}. {remedy}")
    return UnknownModel(
        f"There is no model {name!r} in {url}. "
        "Make it with 'stream-nb learn' or 'create', or list the models with 'stream-nb models'."
    )


def new_generation() -> str:
    return secrets.token_hex(6)
