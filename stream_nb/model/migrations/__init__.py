"""All that knows of older formats. docs/formats.md says what changed from one to the next.

`documents` reads an older model's `meta` as today's, which is all that a reader needs. `runner` brings the
stored model up to date for a writer, through steps such as `ledger`. `pickles` opens older pickles.
"""
