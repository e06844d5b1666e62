"""A request's body as records, within the limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from fastapi import Request
from starlette.requests import ClientDisconnect

from stream_nb.errors import InvalidRecord
from stream_nb.parsing import RecordParser
from stream_nb.records import Item, Options
from stream_nb.settings import Limits
from stream_nb.web import MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS
from stream_nb.web.replies import Refusal, detail_of

LISTED_ERRORS = 1_000

# Each element stays undecoded, so that the limits on a record apply to it and not to the array.
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])


@dataclass
class Body:
    objects: list[object]
    items: list[Item]
    single: bool

    def errors(self, rejects: Sequence[tuple[int, InvalidRecord]]) -> list[dict[str, Any]]:
        """The rejects as a reply lists them. Refuses the request if nothing else was in it."""
        errors = [
            {"index": index, "detail": detail_of(error), "reason": error.reason, "field": error.field}
            for index, error in rejects[:LISTED_ERRORS]
        ]
        if rejects and len(rejects) == len(self.items):
            raise Refusal.of(rejects[0][1], **({} if self.single else {"errors": errors}))
        return errors


class BodyReader:
    def __init__(self, options: Options) -> None:
        self._parser = RecordParser(limits=Limits.of(options))
        self._max_bytes = options.get("max_request_bytes") or MAX_REQUEST_BYTES
        self._max_records = options.get("max_request_records") or MAX_REQUEST_RECORDS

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
        objects = [self._parser.decode(bytes(part)) for part in ([raw] if single else self._split(raw))]
        return Body(objects, list(map(self._parser.parse, objects)), single)

    def _split(self, raw: bytes) -> list[msgspec.Raw]:
        try:
            parts = _ARRAY.decode(raw)
        except msgspec.DecodeError as error:
            raise Refusal(400, "invalid_json", f"Not valid JSON in UTF-8 ({error}).") from None
        except RecursionError:
            raise Refusal(422, "max_nesting", "The JSON is nested too deeply (--max-nesting).") from None
        if len(parts) > self._max_records:
            detail = (
                f"The request holds over {self._max_records:,} records (--max-request-records). Split it."
            )
            raise Refusal(413, "max_request_records", detail)
        return parts

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            detail = f"The request is larger than {self._max_bytes:,} bytes (--max-request-bytes). Split it."
            raise Refusal(413, "max_request_bytes", detail)
