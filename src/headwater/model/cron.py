"""A cron expression in a zone, and its ticks."""

from datetime import datetime
from functools import lru_cache

from msgspec import Struct

from headwater.model.errors import UsageError, suggest
from headwater.model.times import NEVER, zone

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CLOCK_CHANGE_SECONDS = 3 * 3600


class Cron(Struct, frozen=True, tag="cron"):
    expression: str
    tz: str = "UTC"

    @classmethod
    def parse(cls, expression: str, tz: str = "UTC") -> "Cron":
        """Validate five fields or an alias such as `@hourly`."""
        zone(tz)
        return cls(_validated(" ".join(expression.split())), tz)

    def after(self, time: float) -> float:
        """Return the first tick strictly after `time`."""
        return _tick(self.expression, self.tz, time, False)

    def before(self, time: float) -> float:
        """Return the last tick at or before `time`."""
        return _tick(self.expression, self.tz, time, True)

    def __str__(self) -> str:
        return self.expression if self.tz == "UTC" else f"{self.expression} ({self.tz})"


@lru_cache(maxsize=1024)
def _validated(text: str) -> str:
    from cronsim import CronSim, CronSimError

    expression = _ALIASES.get(text.lower(), text)
    fix = "Write five fields (minute hour day month weekday) such as '0 8 * * *', or '@hourly'."
    if len(expression.split()) != 5:
        raise UsageError(f"{text!r} is not a cron expression. {fix}{suggest(text, _ALIASES)}")
    try:
        next(CronSim(expression, datetime(2000, 1, 1)))
    except (CronSimError, StopIteration) as error:
        problem = str(error) or "It never fires"
        raise UsageError(f"{text!r} is not a cron expression. {problem}. {fix}") from None
    return expression


@lru_cache(maxsize=4096)
def _tick(expression: str, tz: str, time: float, backwards: bool) -> float:
    from cronsim import CronSim

    def local(instant: float) -> datetime:
        return datetime.fromtimestamp(instant, zone(tz))

    # Started inside a repeated hour, cronsim can give a tick on the wrong side of its start. So
    # near a clock change start further away, and always compare instants.
    earlier, later = local(time - _CLOCK_CHANGE_SECONDS), local(time + _CLOCK_CHANGE_SECONDS)
    if earlier.utcoffset() != later.utcoffset():
        start = later if backwards else earlier
    else:
        start = local(int(time) + 1 if backwards else int(time))
    for moment in CronSim(expression, start, reverse=backwards):
        tick = moment.timestamp()
        if (tick <= time) == backwards:
            return tick
    return -NEVER if backwards else NEVER
