"""A request's body as records, within the limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import msgspec
from fastapi import Request
from starlette.requests import ClientDisconnect

from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, Skipped
from stream_nb.core.records import Rejects
from stream_nb.core.settings import InputFields
from stream_nb.formats.json_shape import array_length
from stream_nb.formats.parsing import RecordParser
from stream_nb.web.options import ServerOptions
from stream_nb.web.query import FieldsQuery
from stream_nb.web.replies import Refusal, server_option
from stream_nb.web.schemas import ListedError

LISTED_ERRORS = 1_000

# Each element stays undecoded, so that the limits on a record apply to it and not to the array.
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])


@dataclass
class Body:
    objects: list[object]
    items: Batch
    single: bool

    def inputs(self) -> Iterator[object]:
        """Each record as it was sent, or UNSET where it could not be decoded."""
        return (msgspec.UNSET if isinstance(obj, InvalidRecord) else obj for obj in self.objects)

    def errors(self, rejects: Rejects) -> list[ListedError]:
        """The rejects as a reply lists them. Refuses the request if nothing else was in it."""
        rejects = [reject for reject in rejects if not isinstance(reject[1], Skipped)]
        errors = [
            ListedError(index, error.detail(server_option), error.reason, error.field)
            for index, error in rejects[:LISTED_ERRORS]
        ]
        if rejects and len(rejects) == len(self.items):
            raise Refusal.of(rejects[0][1], **({} if self.single else {"errors": errors}))
        return errors


class BodyReader:
    def __init__(self, options: ServerOptions, query: bytes = b"", *, feedback: bool) -> None:
        named = options.model.fields
        own = {"weight_field": named.weight_field, "meta_field": named.meta_field}
        self.fields = fields = InputFields.of({**FieldsQuery.options(query), **own})
        # The reader for a request's query string. Clients send the same few over and over.
        self.under = lru_cache(maxsize=64)(lambda query: BodyReader(options, query, feedback=feedback))
        self._parser = RecordParser(fields, options.model.limits, feedback=feedback)
        self._max_bytes, self._max_records = options.max_request_bytes, options.max_request_records

    async def receive(self, request: Request) -> bytes:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        # A page cannot send this type to another site without a preflight, which is never granted.
        if media_type != "application/json":
            detail = "Send JSON, with the header `Content-Type: application/json`."
            raise Refusal(415, "unsupported_media_type", detail, "Content-Type")
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async for chunk in request.stream():
                self._check_size(len(body) + len(chunk))
                body += chunk
        except ClientDisconnect:
            raise Refusal(400, "invalid_json", "The body was cut short.") from None
        return bytes(body)

    def parse(self, raw: bytes) -> Body:
        raw = raw.removeprefix(b"\xef\xbb\xbf").lstrip()
        single = not raw.startswith(b"[")
        objects = self._parser.decode_many([raw] if single else list(map(bytes, self._split(raw))))
        return Body(objects, self._parser.parse_many(objects), single)

    def _split(self, raw: bytes) -> list[msgspec.Raw]:
        # Counted first, because millions of tiny elements would take far more memory than their bytes.
        if raw.count(b",") >= self._max_records < array_length(raw):
            detail = (
                f"The request holds over {self._max_records:,} records (--max-request-records). Split it."
            )
            raise Refusal(413, "max_request_records", detail)
        try:
            return _ARRAY.decode(raw)
        except msgspec.DecodeError as error:
            raise Refusal(400, "invalid_json", f"Not valid JSON in UTF-8 ({error}).") from None
        except RecursionError:
            raise Refusal(422, "max_nesting", "The JSON is nested too deeply (--max-nesting).") from None

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            detail = f"The request is larger than {self._max_bytes:,} bytes (--max-request-bytes). Split it."
            raise Refusal(413, "max_request_bytes", detail)
