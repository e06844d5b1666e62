"""The HTTP API and its page."""

MAX_REQUEST_BYTES = 16 * 2**20
# The byte limit alone would admit five million empty records, and an answer is far larger than "{}".
MAX_REQUEST_RECORDS = 200_000
