"""Each shortcut in the workers' loops gives what the plain way gives."""

import msgspec
from hypothesis import given, seed
from hypothesis import strategies as st
from kafka.partitioner import murmur2

from stream_nb.kafka.partitions import key_hashes
from stream_nb.records import Prediction
from stream_nb.workers.bodies import bodies

LABELS = st.text(max_size=3) | st.integers(-5, 2**63 - 1) | st.booleans()
SHARES = st.floats(0, 1)


@seed(1)
@given(st.lists(st.tuples(st.none() | st.integers(0, 70), st.integers(1, 40)), max_size=5), st.randoms())
def test_key_hashes_equal_kafka_pythons(groups, dice):
    keys = [None if size is None else dice.randbytes(size) for size, count in groups for _ in range(count)]
    dice.shuffle(keys)
    assert key_hashes(keys) == [None if key is None else murmur2(key) & 0x7FFFFFFF for key in keys]


@seed(1)
@given(
    st.lists(
        st.builds(
            Prediction,
            id=st.none() | st.text() | st.integers(0, 99),
            label=st.none() | LABELS,
            confidence=st.none() | SHARES,
            # No model has both 1 and "1": they are one label.
            probabilities=st.lists(st.tuples(LABELS, SHARES), unique_by=lambda p: str(p[0]).lower()).map(
                dict
            ),
            status=st.just("ok"),
            oov_rate=st.none() | SHARES,
            label_source=st.just("auto"),
            model=st.just("default"),
            version=st.integers(0, 99),
            error=st.none() | st.text(),
            explanation=st.none() | st.dictionaries(st.text(), SHARES, max_size=1),
        ),
        max_size=3,
    )
)
def test_bodies_equal_to_dict(predictions):
    assert bodies(predictions, None, None) == [msgspec.json.encode(p.to_dict()) for p in predictions]
