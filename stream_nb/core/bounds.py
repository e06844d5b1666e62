"""How much work is done at a time. A cell is one row, or one record, for one class.

Any input within the limits then fits in bounded memory and holds Redis briefly, however wide the model is.
"""

CELLS_PER_STEP = 2_000_000  # in one array of floats that is 16 MB, and a step holds up to ten such arrays
CELLS_IN_CACHE = 8_000_000  # a scorer keeps two floats for each, so 128 MB
CHARACTERS_PER_STEP = 4_000_000  # of text that is tokenized and indexed together
MAIL_BYTES = 64 * 2**20  # of a whole mail with its attachments: more than mail servers pass on
LAYER_RECORDS = 50_000  # that a refit learns from, besides those that fill up rare classes
LAYER_CELLS = 3_000_000  # weights that a layer keeps, and as many counts: about 60 MB in all at most
PAIRED_RECORDS_PER_STEP = 2000  # learned or unlearned under --field-pairs, each with up to 1,488 more rows

# The store. store/costs.py estimates the time for which a commit holds Redis.
COMMIT_MICROSECONDS = 42_000  # the most that a commit of several records may cost
CURATION_MICROSECONDS = 12_000  # likewise for `revert`, `erase` and `rebuild`, which run beside live traffic
INCREMENT_MICROSECONDS = 5_000  # a commit that would cost more as changes has its rows merged in the client
TURN_MICROSECONDS = 200_000  # for which a merged commit can keep others out, even if its writer freezes
MERGE_SECONDS = 0.05  # the aim for merging rows while small commits wait; writing them takes as long again
PATIENCE_SECONDS = 0.16  # for which a small commit waits for turns to end, before it goes ahead
STEP_KEYS = 10_000  # rows, log entries or counters that a script reads, at about a microsecond each
STEP_BYTES = 4 * 2**20  # of values that a script gathers for a mirror, an export or expiry
MIRROR_BYTES = 64 * 2**20  # of rows that a connection keeps for merged commits: 400,000 narrow ones

_MOST_RECORDS = 20_000  # beyond this, a larger step is no faster
_MOST_ROWS_READ = 20_000  # Redis looks up about a thousand rows a millisecond


def records_per_step(classes: int) -> int:
    """
    >>> records_per_step(4), records_per_step(1000)
    (20000, 500)
    """
    # Each probability may become a Python object, which takes far more room than a float.
    return min(_MOST_RECORDS, rows_per_step(4 * classes))


def rows_per_step(classes: int) -> int:
    """How many rows may be held as one dense array."""
    return max(1, CELLS_PER_STEP // max(classes, 1))


def rows_per_read(classes: int) -> int:
    """How many rows one request may ask the store for."""
    return min(_MOST_ROWS_READ, rows_per_step(classes))


def sample_bytes(classes: int) -> int:
    """How much of the ledger's text tuning works on. Its time grows with this times the classes.

    >>> sample_bytes(20), sample_bytes(1000)
    (20000000, 1000000)
    """
    return min(20_000_000, 1_000_000_000 // max(classes, 1))
