import asyncio

from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.periodic import PeriodicChecks
from streamer.pipeline.supervisor import Supervisor
from streamer.protocol.messages import Problem


def test_checks_run_early_only_when_nearly_due_and_never_recursively(monkeypatch):
    monkeypatch.setattr("streamer.pipeline.periodic.MAX_INTERVAL_SECONDS", 600)

    async def run():
        calls, checks = [], PeriodicChecks(Supervisor())
        checks.add("check", lambda: calls.append(checks.run_if_due()))
        checks.start()
        for min_interval, expected_count in (600, 0), (0, 1):
            monkeypatch.setattr("streamer.pipeline.periodic.MIN_INTERVAL_SECONDS", min_interval)
            checks.run_if_due()
            assert len(calls) == expected_count

    asyncio.run(run())


def test_checks_run_on_a_timer_and_continue_after_a_crash(monkeypatch):
    monkeypatch.setattr("streamer.pipeline.periodic.MAX_INTERVAL_SECONDS", 0.01)

    async def run():
        calls, faults = asyncio.Queue(), ActiveFaults()
        checks = PeriodicChecks(Supervisor(faults))
        checks.add("first", lambda: 1 / 0)
        checks.add("second", lambda: calls.put_nowait(None))
        checks.start()
        for _ in range(3):
            await asyncio.wait_for(calls.get(), 10)
        return faults.problems

    assert asyncio.run(run()) == (Problem("crashed", {"parts": "first"}),)
