import time

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamer.audio.ring import RingBuffer


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 50)), max_size=30))
def test_every_frame_is_read_in_order_or_counted_as_skipped(steps):
    ring, written, position = RingBuffer(rate=10), 0, 0
    for write, read in steps:
        ring.write(np.arange(written, written + write, dtype=np.float32)[:, None])
        written += write
        overrun = written - position > 40
        block, skipped = ring.read(read, 60)
        assert block[:, 0].tolist() == list(range(position, position + len(block)))
        assert bool(skipped) == (overrun and read > 0)
        position += len(block) + skipped
        assert ring.unread_frames == written - position


def test_stale_audio_is_skipped_up_to_the_present():
    ring = RingBuffer(rate=100)
    ring.write(np.ones((30, 1), np.float32))
    time.sleep(0.05)
    block, skipped = ring.read(10, max_age_seconds=0.01)
    assert (len(block), skipped, ring.unread_frames) == (0, 30, 0)


def test_bytes_are_read_as_frames_across_the_wraparound():
    ring, frames = RingBuffer(10, 2, "<i2"), np.arange(120, dtype="<i2").reshape(2, 30, 2)
    for block in frames:
        ring.write(block.tobytes())
        assert np.array_equal(ring.read(100, 60)[0], block)
