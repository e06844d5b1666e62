"""Reading the requests of the routes that list, undo, erase and rebuild."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
from fastapi import Request

from stream_nb.core.errors import WrongValue, shown
from stream_nb.core.settings import FEATURE_OPTIONS, Choices
from stream_nb.model.creation import stop_word_languages
from stream_nb.web.body import BodyReader
from stream_nb.web.curation_schemas import Rebuild
from stream_nb.web.replies import Refusal

_T = TypeVar("_T", bound=msgspec.Struct)
_REPEATABLE = ("id", "where")


class RawCompare(msgspec.Struct, forbid_unknown_fields=True):
    """`Compare`, with its records left for the parser that holds them to the limits."""

    other: str | msgspec.UnsetType = msgspec.field(default=msgspec.UNSET, name="with")
    records: msgspec.Raw = msgspec.Raw()


def read_query(request: Request, kind: type[_T]) -> _T:
    values: dict[str, object] = {}
    for name in request.query_params:
        listed = request.query_params.getlist(name)
        if len(listed) > 1 and name not in _REPEATABLE:
            raise Refusal(422, "invalid_parameter", f"{shown(name)} can be given only once.", name)
        values[name] = listed if name in _REPEATABLE else listed[0]
    with _refusing(kind):
        return msgspec.convert(values, kind, strict=False)


async def read_body(request: Request, reader: BodyReader, kind: type[_T]) -> _T:
    """No body at all counts as `{}`."""
    # Passing over `?dry_run=true` would erase what the client only wanted to count.
    if name := next(iter(request.query_params), None):
        detail = f"This route takes no query parameters. Send {shown(name)} in the JSON body."
        raise Refusal(422, "invalid_parameter", detail, name)
    has_body = int(request.headers.get("content-length", 0)) or "transfer-encoding" in request.headers
    raw = await reader.receive(request) if has_body else b""
    with _refusing(kind):
        return msgspec.json.decode(raw.removeprefix(b"\xef\xbb\xbf") or b"{}", type=kind)


def given_in(request: msgspec.Struct) -> dict[str, Any]:
    return {
        name: value for name, value in msgspec.structs.asdict(request).items() if value is not msgspec.UNSET
    }


def features_of(request: Rebuild) -> Choices:
    """A client must not make the server read a file, or fetch and run a model."""
    features = Choices.of(given_in(request), FEATURE_OPTIONS)
    elsewhere = "with 'stream-nb rebuild' on the command line"
    if features.values.embeddings is not None:
        raise WrongValue("embeddings", f"only off over HTTP. Name a sentence model {elsewhere}")
    source, languages = features.values.stop_words, stop_word_languages()
    if source is not None and source.lower() not in languages:
        raise WrongValue("stop_words", f"off or a language, such as english. Name a file {elsewhere}")
    return features


@contextmanager
def _refusing(kind: type[msgspec.Struct]) -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        named = re.search(r"unknown field `(.*)`$|at `\$\.(\w+)", str(error))
        detail = f"{str(error)[:200]}. This route takes {', '.join(kind.__struct_encode_fields__)}."
        raise Refusal(422, "invalid_parameter", detail, named and (named[1] or named[2])) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refusal(400, "invalid_json", f"Not valid JSON in UTF-8 ({error}).") from None
    except RecursionError:
        raise Refusal(422, "max_nesting", "The JSON is nested too deeply (--max-nesting).") from None
