"""When a process counts as stuck, and how long to wait before starting another."""

import time

BEAT_SECONDS = 2.0
FROZEN = "stopped answering"


class Pulse:
    """Its owner pings a process at each beat, and says here when it has heard from it.

    Silence is counted in beats and not in seconds, so an owner that was itself frozen, or a
    machine that slept, accuses nobody. Patience can be long, for code that keeps Python's other
    threads waiting, because a process that a signal has stopped is known by one missed beat.
    """

    def __init__(self, pid: int | None, patience_seconds: float) -> None:
        self.due = time.monotonic() + BEAT_SECONDS
        self._pid = pid
        self._patience_seconds = patience_seconds
        self._unanswered = 0

    def heard(self) -> None:
        self._unanswered = 0

    def beat(self) -> bool:
        """Call it when `due`. Return whether the process still counts as alive."""
        missed = self._unanswered
        self._unanswered += 1
        self.due = time.monotonic() + BEAT_SECONDS
        if missed * BEAT_SECONDS >= self._patience_seconds:
            return False
        return not (missed and self._pid and _is_stopped(self._pid))


class Backoff:
    """Pauses that double while something keeps failing, and start again once it has lasted."""

    def __init__(self, first_seconds: float, longest_seconds: float) -> None:
        self._first_seconds = self._seconds = first_seconds
        self._longest_seconds = longest_seconds

    def next(self, lasted_seconds: float = 0.0) -> float:
        if lasted_seconds > self._longest_seconds:
            self.reset()
        seconds = self._seconds
        self._seconds = min(2 * seconds, self._longest_seconds)
        return seconds

    def reset(self) -> None:
        self._seconds = self._first_seconds


def process_fields(pid: int) -> list[bytes]:
    """Return what Linux tells of a process: its state, its parent and so on. Elsewhere nothing."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()
    except OSError:
        return []


def _is_stopped(pid: int) -> bool:
    return process_fields(pid)[:1] == [b"T"]
