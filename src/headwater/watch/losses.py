"""What a watcher has missed for good, and how long that counts as going on.

The record is stored in the cursor, together with the position that passed over the change, so a
crash cannot lose the alert.
"""

from collections.abc import Iterable, Mapping

import msgspec

ENTRY = "headwater:missed"  # in the cursor; watchers are not shown it
SKIPPED = "skipped"
# After one loss, the next update shows that it is over. Losses that keep coming between good
# updates would alert each time, so those are over only after a quiet spell.
QUIET_SECONDS = 3600.0
REMEMBERED_SECONDS = 86400.0


class _Loss(msgspec.Struct, frozen=True):
    latest: str
    time: float
    count: int
    recurring: bool
    going_on: bool = True

    def describe(self, cause: str) -> str:
        if cause == SKIPPED:
            return f"Skipped {self.count:,} with no valid partition. Last: {self.latest}"
        return self.latest + (f" There were {self.count - 1:,} more such." * (self.count > 1))


class Losses:
    def __init__(self, stored: str | None = None) -> None:
        self._by_cause = msgspec.json.decode(stored or "{}", type=dict[str, _Loss])

    @property
    def stored(self) -> str | None:
        return msgspec.json.encode(self._by_cause).decode() if self._by_cause else None

    @property
    def going_on(self) -> dict[str, str]:
        losses = self._by_cause.items()
        return {cause: loss.describe(cause) for cause, loss in losses if loss.going_on}

    @property
    def notes(self) -> list[str]:
        return [loss.describe(cause) for cause, loss in self._by_cause.items()]

    def age(self, now: float, updated: bool, reported: Mapping[str, str]) -> None:
        """End those that are over. None ends before it has been reported."""
        for cause, loss in list(self._by_cause.items()):
            quiet = now - loss.time
            if not loss.going_on:
                if quiet >= REMEMBERED_SECONDS:
                    del self._by_cause[cause]
            elif cause in reported and (quiet >= QUIET_SECONDS or (updated and not loss.recurring)):
                self._by_cause[cause] = msgspec.structs.replace(loss, going_on=False)

    def add(self, now: float, missed: Iterable[tuple[str, str]]) -> None:
        earlier = set(self._by_cause)
        for cause, text in missed:
            count = self._by_cause[cause].count if cause in self._by_cause else 0
            self._by_cause[cause] = _Loss(text, now, count + 1, recurring=cause in earlier)
