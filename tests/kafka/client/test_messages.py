from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.kafka.client.messages import Fetched


@settings(derandomize=True)
@given(st.dictionaries(st.integers(0, 9), st.sets(st.integers(0, 30)), max_size=4), st.data())
def test_the_ends_of_a_part_follow_its_last_message_in_each_partition(offsets, data):
    messages = [SimpleNamespace(partition=p, offset=at) for p, some in offsets.items() for at in sorted(some)]
    batch = Fetched(messages, dict.fromkeys(offsets, 99))
    stop = data.draw(st.integers(0, len(messages)))
    start = data.draw(st.integers(0, stop))
    plain = {message.partition: message.offset + 1 for message in messages[start:stop]}
    assert batch.ends_of(start, stop) == (batch.ends if stop == len(messages) else plain)
