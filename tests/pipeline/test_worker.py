import asyncio
import threading
import time

import numpy as np
import pytest

from streamer.analysis import Analyzer
from streamer.audio.sources import NetworkSource
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.feed import MAX_HOPS_PER_READ, Feed
from streamer.pipeline.supervisor import ANALYSIS, Supervisor
from streamer.pipeline.worker import InferenceWorker
from tests.support.sounds import RATE, create_noise, synthesize_speech, to_pcm

HOP_SAMPLES = 5120


@pytest.fixture(autouse=True)
def disable_timeouts(monkeypatch):
    monkeypatch.setattr("streamer.pipeline.feed.MAX_LAG_SECONDS", 600)
    monkeypatch.setattr(NetworkSource, "stall_timeout_seconds", 600)
    monkeypatch.setattr("streamer.pipeline.supervisor.RESTART_SECONDS", 0.01)


class WorkerHarness:
    """Construct it on the event loop. The worker thread runs inside the `with` block."""

    def __init__(self, model, feed_count):
        names = map(str, range(feed_count))
        self.feeds = {name: Feed(name, NetworkSource(), model) for name in names}
        self.rings = {name: feed.source.connect(RATE) for name, feed in self.feeds.items()}
        self.results, self.faults = [], ActiveFaults()
        self.worker = InferenceWorker(self.results.extend)

    def __enter__(self):
        self._thread = Supervisor(self.faults).start_thread(ANALYSIS, self.worker.run)
        return self

    def __exit__(self, *_):
        self.worker.stop()
        self._thread.join()

    def write_samples(self, name, samples):
        self.rings[name].write(to_pcm(samples))
        self.worker.notify(self.feeds[name])

    def get_estimates(self, name):
        return [e for result in self.results if result.feed.bed == name for e in result.estimates]

    async def wait_until(self, predicate):
        async with asyncio.timeout(30):
            while not predicate():
                await asyncio.sleep(0.002)


def create_intermittent_speech(seed):
    generator, parts = np.random.default_rng(seed), [create_noise(5, seed=seed)]
    for _ in range(5):
        parts += [
            synthesize_speech()[4000 : generator.integers(6000, 14_000)],
            create_noise(generator.uniform(1.5, 3)),
        ]
    return to_pcm(np.concatenate(parts))


def test_estimates_keep_their_order_and_values_for_any_block_sizes(model, monkeypatch):
    """Nothing polls while audio is sent, so a lost notification would leave a hop unanalysed."""
    audio = {str(seed): create_intermittent_speech(seed) for seed in range(3)}
    expected = {name: Analyzer(model).feed(samples) for name, samples in audio.items()}
    thread_names, feed_analyzer = set(), Analyzer.feed

    def record_thread(*arguments):
        thread_names.add(threading.current_thread().name)
        return feed_analyzer(*arguments)

    monkeypatch.setattr(Analyzer, "feed", record_thread)

    def send_audio(harness, name):
        generator, samples = np.random.default_rng(0), audio[name]
        boundaries = np.sort(generator.integers(len(samples), size=len(samples) // 3000))
        for block in np.split(samples, boundaries):
            while harness.rings[name].unread_frames > RATE // 2:
                time.sleep(0.001)
            harness.rings[name].write(block)
            harness.worker.notify(harness.feeds[name])
            time.sleep(generator.uniform(0, 0.003))

    async def run():
        with WorkerHarness(model, len(audio)) as harness:
            harness.worker.poll(harness.feeds.values())
            await asyncio.gather(*(asyncio.to_thread(send_audio, harness, name) for name in audio))
            await harness.wait_until(
                lambda: all(len(harness.get_estimates(n)) >= len(expected[n]) for n in audio)
            )
        return {name: harness.get_estimates(name) for name in audio}

    assert asyncio.run(run()) == expected
    assert thread_names == {ANALYSIS}


def test_feeds_are_analysed_round_robin(model):
    async def run():
        harness = WorkerHarness(model, 3)
        for name in harness.feeds:
            harness.write_samples(name, create_noise(0.32 * 9))
            harness.worker.notify(harness.feeds[name])
        with harness:
            await harness.wait_until(lambda: len(harness.results) >= 9)
        return [(result.feed.bed, len(result.estimates)) for result in harness.results]

    assert asyncio.run(run()) == [(name, count) for count in (4, 4, 1) for name in "012"]


def test_a_crash_in_one_feed_keeps_the_results_of_the_others(model):
    async def run():
        harness = WorkerHarness(model, 2)
        harness.feeds["1"].analyze = lambda: 1 / 0
        for name in harness.feeds:
            harness.write_samples(name, create_noise(0.32))
        with pytest.raises(ZeroDivisionError):
            harness.worker.run()
        await asyncio.sleep(0)
        return [(result.feed.bed, len(result.estimates)) for result in harness.results]

    assert asyncio.run(run()) == [("0", 1)]


def test_a_crash_is_a_fault_and_the_feed_recovers(model, monkeypatch):
    async def run():
        with WorkerHarness(model, 1) as harness:
            with monkeypatch.context() as patch:
                patch.setattr(Analyzer, "feed", lambda *_: 1 / 0)
                harness.write_samples("0", create_noise(0.32))
                await harness.wait_until(lambda: harness.faults.problems)
            # The first read after a crash is skipped.
            harness.write_samples("0", synthesize_speech()[: (MAX_HOPS_PER_READ + 7) * HOP_SAMPLES])
            await harness.wait_until(lambda: len(harness.get_estimates("0")) >= 7)
        assert [problem.code for problem in harness.faults.problems] == ["analysis_crashed"]
        assert harness.get_estimates("0")[6].sound == "speech"

    asyncio.run(run())


def test_a_notification_after_the_event_loop_has_closed_is_ignored(model):
    async def run():
        with WorkerHarness(model, 1) as harness:
            return harness

    harness = asyncio.run(run())
    harness.write_samples("0", create_noise(0.32))
    assert harness.results == []


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
def test_a_stereo_feed_is_ready_with_the_frame_that_completes_a_hop(model, rate):
    feed, reference = Feed("a", NetworkSource(), model), Analyzer(model, rate)
    ring, generator = feed.source.connect(rate, 2), np.random.default_rng(0)
    for _ in range(80):
        frame = generator.integers(-30, 30, (generator.integers(1, rate // 10), 2), np.int16)
        ring.write(frame)
        assert (feed.analyze().estimates if feed.is_ready else []) == reference.feed(frame)


def test_a_stall_between_two_polls_is_detected_on_time(model, monkeypatch):
    monkeypatch.setattr(NetworkSource, "stall_timeout_seconds", 0.2)

    async def run():
        with WorkerHarness(model, 1) as harness:
            harness.feeds["0"].analyze()
            harness.worker.poll(harness.feeds.values())
            await harness.wait_until(lambda: harness.results)
        return harness.results[0].fault

    assert asyncio.run(run()) == NetworkSource.stall_reason
