"""Watches the scheduler's loop from another thread, and tells the ledger whether it is alive."""

import logging
import os
import threading
import time
from collections.abc import Callable

from headwater.model.errors import UsageError
from headwater.model.times import format_duration, parse_duration

STALL_SECONDS = 10.0
DEFAULT_LONGEST_PASS = "5m"
_EVERY_SECONDS = 0.9
_LONGEST_GAP_SECONDS = 3.0  # any more, and this thread was frozen too
_WORKING_SHARE = 0.02  # of a core; polling a locked file takes less

log = logging.getLogger("headwater")


def longest_pass_seconds() -> float:
    try:
        text = os.environ.get("HEADWATER_LONGEST_PASS", "").strip()
        return max(parse_duration(text or DEFAULT_LONGEST_PASS), _EVERY_SECONDS)
    except UsageError as error:
        raise UsageError(f"HEADWATER_LONGEST_PASS: {error}") from None


class Heartbeat:
    """Make it on the loop's thread. Another calls `tick`, and wakes the loop, every second or two.

    A loop is alive while it ends passes or computes, so a long pass is not taken for a stuck one.
    Only a limit can tell a long pass from an endless one, and past it the process ends.
    """

    def __init__(self, passes: Callable[[], int], tell: Callable[[bool], None]) -> None:
        self._passes = passes
        self._tell = tell
        self._limit_seconds = longest_pass_seconds()
        self._cpu_clock = (
            time.pthread_getcpuclockid(threading.get_ident())
            if hasattr(time, "pthread_getcpuclockid")
            else time.CLOCK_PROCESS_CPUTIME_ID
        )
        self._ticked = time.monotonic() - _EVERY_SECONDS
        self._seen = -1, 0.0  # passes and CPU seconds, at the last tick
        self._pass_seconds = self._stalled_seconds = 0.0

    def tick(self) -> None:
        now = time.monotonic()
        if (gap := min(now - self._ticked, _LONGEST_GAP_SECONDS)) < _EVERY_SECONDS:
            return
        passes, cpu_seconds = self._passes(), time.clock_gettime(self._cpu_clock)
        if passes != self._seen[0]:
            self._pass_seconds = self._stalled_seconds = 0.0
        else:
            working = cpu_seconds - self._seen[1] > _WORKING_SHARE * gap
            self._pass_seconds += gap
            self._stalled_seconds = 0.0 if working else self._stalled_seconds + gap
        self._ticked, self._seen = now, (passes, cpu_seconds)
        if self._pass_seconds > self._limit_seconds:
            self._give_up()
        self._tell(self._stalled_seconds < STALL_SECONDS)

    def _give_up(self) -> None:
        """Nothing can unwind a stuck thread. An exit frees the lock, and kills the workers."""
        threading.Timer(1.0, os._exit, [1]).start()  # the log may be what the loop is stuck on
        log.error(
            "The scheduler has not ended a pass for %s, and exits so that another can take over. "
            "Nothing that was stored is lost. HEADWATER_LONGEST_PASS allows longer.",
            format_duration(self._limit_seconds),
        )
        os._exit(1)
