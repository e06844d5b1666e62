"""Each shortcut in the workers' loops gives what the plain way gives."""

from hypothesis import given, seed
from hypothesis import strategies as st
from kafka.partitioner import murmur2

from stream_nb.kafka.client.producer import key_hashes


@seed(1)
@given(st.lists(st.tuples(st.none() | st.integers(0, 70), st.integers(1, 40)), max_size=5), st.randoms())
def test_key_hashes_equal_kafka_pythons(groups, dice):
    keys = [None if size is None else dice.randbytes(size) for size, count in groups for _ in range(count)]
    dice.shuffle(keys)
    assert key_hashes(keys) == [None if key is None else murmur2(key) & 0x7FFFFFFF for key in keys]
