"""Wall-clock time and a steady clock that both continue across restarts, without an RTC."""

from dataclasses import dataclass

from streamer.system.clocks import SystemClocks

_MIN_PLAUSIBLE_TIME = 1_735_689_600  # 2025. A Pi with no time source starts in 1970.
_MAX_SLEW_SECONDS = 86_400
_TOLERANCE_SECONDS = 2
_MAX_AUDIO_LAG_SECONDS = 2.5  # Audio that is at most this late is still timed by its own length.


@dataclass(frozen=True)
class ClockSnapshot:
    """Simultaneous readings of all clocks, from which the next process computes its downtime."""

    boot: str
    uptime: float
    time: float
    elapsed: float


class Clock:
    """Use `now` for timestamps, `elapsed` for durations, and `get_wall_time` for the time of day.

    `now` follows forward steps of the system time but not backward ones, so that the history stays
    ordered. After a backward step it runs at half speed until the system time catches up. A step
    back of more than a day to a plausible date is treated as a correction, and followed.
    """

    is_downtime_unknown = False

    def __init__(
        self, previous: ClockSnapshot | None = None, system: SystemClocks | None = None
    ) -> None:
        self._system = system or SystemClocks()
        self._boot_id, uptime = self._system.get_boot_id(), self._system.get_uptime()
        downtime = 0.0
        if previous:
            if previous.boot and previous.boot == self._boot_id and uptime >= previous.uptime:
                downtime = uptime - previous.uptime
            else:
                downtime = self._system.get_time() - previous.time
                self.is_downtime_unknown = downtime < -_TOLERANCE_SECONDS
        self._uptime_offset = (previous.elapsed if previous else 0) + max(downtime, 0) - uptime
        self._last_reading = (previous.time if previous else 0.0, self.elapsed())

    def elapsed(self) -> float:
        return self._system.get_uptime() + self._uptime_offset

    def now(self) -> float:
        """Return Unix time, rounded to the millisecond precision of messages."""
        last_time, last_elapsed = self._last_reading
        system_time, elapsed = self._system.get_time(), self.elapsed()
        slewed_time = last_time + (elapsed - last_elapsed) / 2
        is_correction = _MIN_PLAUSIBLE_TIME < system_time < slewed_time - _MAX_SLEW_SECONDS
        now = system_time if is_correction else max(system_time, slewed_time)
        self._last_reading = now, elapsed
        return round(now, 3)

    def get_wall_time(self) -> float:
        """Return the system's Unix time, even while `now` is ahead of it, unless it is unset."""
        system_time = self._system.get_time()
        return round(system_time, 3) if system_time > _MIN_PLAUSIBLE_TIME else self.now()

    @property
    def is_wall_time_set(self) -> bool:
        return self._system.get_time() > _MIN_PLAUSIBLE_TIME and self._system.is_time_trusted()

    def is_continuous_since(self, elapsed: float) -> bool:
        """Whether the time since the stored reading `elapsed` is known.

        It is not if a process in between could not read the history and restarted the count.
        """
        return not self.is_downtime_unknown and self.elapsed() >= elapsed - _TOLERANCE_SECONDS

    def take_snapshot(self) -> ClockSnapshot:
        elapsed = self.elapsed()
        return ClockSnapshot(self._boot_id, elapsed - self._uptime_offset, self.now(), elapsed)


class RecordingClock(Clock):
    """The clock of a recording, whose time is its `offset` from the Unix epoch."""

    is_wall_time_set = False

    def __init__(self) -> None:
        self.offset = 0.0

    def elapsed(self) -> float:
        return self.offset

    def now(self) -> float:
        return round(self.offset, 3)

    def get_wall_time(self) -> float:
        return self.offset

    def take_snapshot(self) -> ClockSnapshot:
        return ClockSnapshot("", self.offset, self.offset, self.offset)


class AudioTimer:
    """Measures time in seconds of audio, so that a fast sender gets the same alerts as a file.

    While no audio arrives, as in a pause or a fault, it follows the steady clock.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._offset, self._last_audio_at, self._idle_seconds = 0.0, clock.elapsed(), 0.0

    @property
    def counted_until(self) -> float:
        """The steady-clock reading up to which time has been reported."""
        return self._last_audio_at + self._idle_seconds

    @property
    def seconds_since_audio(self) -> float:
        return self._clock.elapsed() - self._last_audio_at

    def advance_to(self, offset: float) -> tuple[float, float]:
        """Return the seconds since the previous estimate, and the part not yet consumed as idle."""
        now, seconds = self._clock.elapsed(), offset - self._offset
        if now - self._last_audio_at > seconds + _MAX_AUDIO_LAG_SECONDS:
            seconds = now - self._last_audio_at
        uncounted_seconds = max(seconds - self._idle_seconds, 0)
        self._offset, self._last_audio_at, self._idle_seconds = offset, now, 0.0
        return seconds, uncounted_seconds

    def consume_idle_seconds(self) -> float:
        """Return the seconds without audio since the previous call."""
        seconds = max(self._clock.elapsed() - _MAX_AUDIO_LAG_SECONDS - self.counted_until, 0)
        self._idle_seconds += seconds
        return seconds
