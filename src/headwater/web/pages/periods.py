"""The part of a list's query that picks a span of time."""

import time
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from headwater.model.times import to_datetime
from headwater.service.spans import instant
from headwater.web.zones import zone_named

PAGE_ROWS = 50


class Period(NamedTuple):
    since: datetime | None = None
    until: datetime | None = None


class PeriodQuery(Struct):
    last: str | None = None  # a duration, which moves on with the clock
    since: str | None = None
    until: str | None = None
    # A form's times name no zone. With this, an address means the same to every reader.
    zone: str | None = None
    cursor: str | None = None

    def period(self) -> Period:
        """What the form's two times say."""
        return Period(self._moment("since"), self._moment("until"))

    def span(self) -> tuple[str | None, str | None]:
        """The same with `last` applied, as the service takes it."""
        since, until = self.period()
        since = max(filter(None, (since, self._moment("last"))), default=None)
        return since.isoformat() if since else None, until.isoformat() if until else None

    def _moment(self, field: str) -> datetime | None:
        found = instant(getattr(self, field), field, time.time(), zone_named(self.zone))
        return None if found is None else to_datetime(found)
