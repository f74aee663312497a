"""The operating system's clocks, behind a class that tests can replace."""

import ctypes
import time
from functools import cached_property
from pathlib import Path

_UPTIME_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_MODEL_PATH = Path("/sys/firmware/devicetree/base/model")
_RTC_TIME_PATH = Path("/sys/class/rtc/rtc0/since_epoch")
_MAX_RTC_DIFFERENCE_SECONDS = 300
_TIMEX_BYTES = 512  # More than `struct timex` has on any architecture.
_ADJTIMEX_FAILED, _TIME_ERROR = -1, 5


class SystemClocks:
    _was_time_verified = False

    def get_boot_id(self) -> str:
        """Return an empty string on a system that has no boot id."""
        try:
            return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        except OSError:
            return ""

    def get_uptime(self) -> float:
        """Return monotonic seconds, including those spent suspended."""
        return time.clock_gettime(_UPTIME_CLOCK)

    def get_time(self) -> float:
        return time.time()

    def is_time_trusted(self) -> bool:
        """A Raspberry Pi boots with the time of its last shutdown, until NTP or an RTC sets it.

        A verified clock stays trusted, although the kernel's flag expires after hours without NTP.
        """
        if self._is_raspberry_pi and not self._was_time_verified:
            self._was_time_verified = _is_kernel_synchronized() or self._matches_rtc()
        return self._was_time_verified or not self._is_raspberry_pi

    @cached_property
    def _is_raspberry_pi(self) -> bool:
        try:
            return _MODEL_PATH.read_bytes().startswith(b"Raspberry Pi")
        except OSError:
            return False

    def _matches_rtc(self) -> bool:
        """A Pi 5 has an RTC even without a battery, which restarts from 1970 after a power cut."""
        try:
            rtc_time = int(_RTC_TIME_PATH.read_text())
        except OSError:
            return False
        return abs(rtc_time - self.get_time()) <= _MAX_RTC_DIFFERENCE_SECONDS


def _is_kernel_synchronized() -> bool:
    """With a zeroed `struct timex`, adjtimex(2) only reads the clock's state."""
    state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    return state not in (_ADJTIMEX_FAILED, _TIME_ERROR)
