import asyncio
import socket
from contextlib import ExitStack

import pytest

from streamer.pipeline import selector


@pytest.mark.parametrize(("min_sockets", "is_batched"), [(100, False), (1, True)])
def test_only_many_sockets_are_polled_in_batches(monkeypatch, min_sockets, is_batched):
    monkeypatch.setattr(selector, "MIN_SOCKETS", min_sockets)
    monkeypatch.setattr(selector, "SECONDS_PER_SOCKET", 1)
    monkeypatch.setattr(selector, "MAX_INTERVAL_SECONDS", 0.1)
    reads = []

    async def write_bytes(reader, writer):
        asyncio.get_running_loop().add_reader(reader, lambda: reads.append(reader.recv(99)))
        for _ in range(20):  # Timers must not wait for a poll.
            writer.send(b"x")
            await asyncio.sleep(0.002)
        await asyncio.sleep(0.25)

    with ExitStack() as stack:
        reader, writer = map(stack.enter_context, socket.socketpair())
        loop = asyncio.SelectorEventLoop(selector.BatchingSelector())
        asyncio.run(write_bytes(reader, writer), loop_factory=lambda: loop)
    assert b"".join(reads) == b"x" * 20
    assert (len(reads) < 20) == is_batched
