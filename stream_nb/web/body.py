"""A request's body, within the limits, and the records in it."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, Self

import msgspec
from starlette.requests import ClientDisconnect, Request

from stream_nb.core.bounds import MAIL_BYTES
from stream_nb.core.errors import InvalidRecord, Skipped
from stream_nb.core.options import given
from stream_nb.core.records import Rejects, Tally
from stream_nb.core.settings import INPUT_OPTIONS, InputFields
from stream_nb.formats.json_shape import array_length
from stream_nb.formats.mail import mail_object
from stream_nb.formats.parsing import RecordParser
from stream_nb.web.replies import JSON, Refusal, server_option
from stream_nb.web.schemas import ListedError, given_in

LISTED_ERRORS = 1_000
MAIL = "message/rfc822"


_STATUSES = {"invalid_json": 400, "not_allowed": 403, "outdated": 409, "max_record_bytes": 413}


class RawMail(bytes):
    """The body of a request that is one whole mail."""


async def receive(request: Request, max_bytes: int, takes_mail: bool = False) -> bytes:
    # A page cannot send these types to another site without a preflight, which is never granted.
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if is_mail := takes_mail and kind == MAIL:
        max_bytes = max(max_bytes, MAIL_BYTES)
    elif kind != JSON:
        detail = (
            f"Send JSON, with the header `Content-Type: {JSON}`" + f", or a mail as `{MAIL}`" * takes_mail
        )
        raise Refusal(415, "unsupported_media_type", f"{detail}.", "Content-Type")
    _check_size(int(request.headers.get("content-length", 0)), max_bytes)
    body = bytearray()
    try:
        async for chunk in request.stream():
            _check_size(len(body) + len(chunk), max_bytes)
            body += chunk
    except ClientDisconnect:
        raise Refusal(400, "invalid_json", "The body was cut short.") from None
    return RawMail(body) if is_mail else bytes(body).removeprefix(b"\xef\xbb\xbf")


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        detail = f"The request is larger than {max_bytes:,} bytes (--max-request-bytes). Split it."
        raise Refusal(413, "max_request_bytes", detail)


def decode(raw: bytes, kind: Any) -> Any:
    """Raises `msgspec.ValidationError` for JSON of another type."""
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refusal(400, "invalid_json", f"Not valid JSON in UTF-8 ({error}).") from None
    except RecursionError:
        raise Refusal(422, "max_nesting", "The JSON is nested too deeply (--max-nesting).") from None


class Body(NamedTuple):
    """One record or an array, decoded. Which of their fields count is for the model's parser to say."""

    objects: list[object]
    single: bool

    @classmethod
    def of(cls, raw: bytes, decoder: RecordParser, max_records: int) -> Self:
        if isinstance(raw, RawMail):
            return cls([mail_object(raw, decoder.fields)], single=True)
        if not (raw := raw.lstrip()).startswith(b"["):
            return cls(decoder.decode_many([raw]), single=True)
        # Counted first, because millions of tiny elements would take far more memory than their bytes.
        if raw.count(b",") >= max_records < array_length(raw):
            detail = f"The request holds over {max_records:,} records (--max-request-records). Split it."
            raise Refusal(413, "max_request_records", detail)
        # Each element is decoded by itself, so that the limits on a record apply to it and not to the array.
        return cls(decoder.decode_many(list(map(bytes, decode(raw, list[msgspec.Raw])))), single=False)

    def inputs(self) -> Iterator[object]:
        """Each record as it was sent, or UNSET where it could not be decoded."""
        return (msgspec.UNSET if isinstance(obj, InvalidRecord) else obj for obj in self.objects)

    def errors(self, rejects: Rejects, tally: Tally | None = None) -> list[ListedError]:
        """The rejects as a reply lists them. Refuses the request if nothing else was in it."""
        rejects = [reject for reject in rejects if not isinstance(reject[1], Skipped)]
        errors = [
            ListedError(index, error.detail(server_option), error.reason, error.field)
            for index, error in rejects[:LISTED_ERRORS]
        ]
        # With targets, one answer of a record may be refused while another is learned.
        has_effect = tally and sum(tally.to_dict().values()) > tally.rejected
        if rejects and len(dict(rejects)) == len(self.objects) and not has_effect:
            first, listed = errors[0], {} if self.single else {"errors": errors}
            status = _STATUSES.get(first.reason, 422)
            raise Refusal(status, first.reason, first.detail, first.field, **listed)
        return errors


@lru_cache(maxsize=64)
def parser_under(query: msgspec.Struct, usual: RecordParser, *, feedback: bool) -> RecordParser:
    """A model's `usual` parser, or one that also reads the fields that a request's query names."""
    if not (named := given(given_in(query), INPUT_OPTIONS)):
        return usual
    own = usual.fields
    named |= {"weight_field": own.weight_field, "meta_field": own.meta_field}
    fields = InputFields.of(named, optional=own.optional).with_those_of(own)
    return RecordParser(fields, usual.limits, feedback=feedback)
