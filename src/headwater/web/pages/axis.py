"""A stretch of time from left to right, as the forecast and the timetable draw it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from math import gcd
from typing import NamedTuple

from headwater.web import zones

_STEP_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440)
_MOST_TICKS = 7
_GRAIN = 1000  # of the width. Spans closer than one part are drawn as one


class Axis(NamedTuple):
    start: datetime
    end: datetime

    def share(self, moment: datetime) -> float:
        seconds = (self.end - self.start).total_seconds() or 1.0
        return min(max((moment - self.start).total_seconds() / seconds, 0.0), 1.0)

    def ticks(self) -> list[tuple[float, str]]:
        """Round times in the reader's zone, so this is for a template to call."""
        minutes = (self.end - self.start).total_seconds() / 60
        step = next((each for each in _STEP_MINUTES if minutes / each <= _MOST_TICKS), 1440)
        # It walks in real time, as the reader's clock may skip an hour or show one twice. Zones
        # differ by quarters of an hour.
        stride = timedelta(minutes=gcd(step, 15))
        moment = self.start.replace(minute=0, second=0, microsecond=0)
        found = []
        while (moment := moment + stride) < self.end:
            local = zones.local(moment)
            if moment > self.start and (60 * local.hour + local.minute) % step == 0:
                words = f"{local:%H:%M}" if local.hour or local.minute else f"{local:%a %d}"
                found.append((self.share(moment), words))
        return found

    def bars(self, spans: Iterable[tuple[datetime, datetime]]) -> str:
        """SVG path data, 1000 wide and 1 high. Of sorted spans, none too thin to see."""
        merged: list[list[int]] = []
        for start, end in spans:
            left = min(int(self.share(start) * _GRAIN), _GRAIN - 2)
            right = max(round(self.share(end) * _GRAIN), left + 2)
            if merged and left <= merged[-1][1]:
                merged[-1][1] = max(right, merged[-1][1])
            else:
                merged.append([left, right])
        return "".join(f"M{left} 0H{right}V1H{left}z" for left, right in merged)
