"""The wall clock, which is believed about a leap ahead only once that has lasted a while.

Otherwise a wrong reading of a few seconds would build partitions whose data does not exist yet.
"""

import time
from collections.abc import Callable

from headwater.model.times import format_duration
from headwater.plan.memory.durations import JUMP_SECONDS

DOUBT_SECONDS = 30.0


class SteadyClock:
    """`tell` is given a message when a leap that it ignored is over."""

    def __init__(
        self,
        tell: Callable[[str], None],
        wall: Callable[[], float] = time.time,
        steady: Callable[[], float] = time.monotonic,
    ) -> None:
        self._tell, self._wall, self._steady = tell, wall, steady
        self._offset = wall() - steady()
        self._doubt: tuple[float, float] | None = None  # since when, and about how long a leap

    def __call__(self) -> float:
        wall, steady = self._wall(), self._steady()
        if (leap := wall - steady - self._offset) > JUMP_SECONDS:
            self._doubt = self._doubt or (steady, leap)
            if steady < self._doubt[0] + DOUBT_SECONDS:
                return steady + self._offset
        elif self._doubt is not None:
            self._tell(
                f"The clock read {format_duration(round(self._doubt[1]))} ahead for some seconds, "
                "and came back. Schedules ignored that. Check this machine's clock."
            )
        self._offset, self._doubt = wall - steady, None
        return wall
